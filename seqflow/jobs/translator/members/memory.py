"""A translation memory: the pairs themselves. A sentence that was translated before is not translated again."""

import difflib
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from seqflow.base.settings import Settings
from seqflow.core.member import FitContext, Fitted, Member
from seqflow.jobs.translator.prepared import Prepared
from seqflow.jobs.translator.protection import Protection, paired, replaced
from seqflow.jobs.translator.spans import NAMES, UNSPACED
from seqflow.jobs.translator.tokens import tidy
from seqflow.jobs.translator.translating import Request, with_edges_of

CLOSE = 0.6
"""The least similarity of a match worth showing."""
_CANDIDATES, _MOST_POSTINGS = 12, 3000
_WORD = re.compile(rf"[{UNSPACED}]|\w+")


@dataclass
class Memory(Member):
    name = "memory"

    pairs: pd.DataFrame
    """`source`, `target` and `context` as they were written, the usual translation of a source first; `key`, the source
    with its spans masked; and `is_trained`, which is false for a held-out pair.
    """
    protection: Protection

    @classmethod
    def fit(cls, data: Prepared, settings: Settings, context: FitContext) -> Fitted:
        rows = data.written_pairs()[::-1]  # of equally usual translations, the later is the better
        counts = rows.groupby(["source", "target"])["target"].transform("size")
        rows = rows.loc[counts.sort_values(ascending=False, kind="stable").index]
        own = data.protection
        protection = Protection([kind for kind in own.kinds if kind not in (*NAMES, "acronym")], own.separators)
        keys = [_key(protection, source) for source in rows["source"]]
        pairs = rows.assign(key=keys).drop_duplicates(["source", "target", "context"]).reset_index(drop=True)
        return Fitted(cls(pairs, protection), {"pairs": [len(pairs)]}, {"pairs": len(pairs)})  # type: ignore[dict-item]

    @cached_property
    def _columns(self) -> dict[str, list[Any]]:
        return {str(name): column.tolist() for name, column in self.pairs.items()}

    @cached_property
    def _rows_by_key(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for row, key in enumerate(self._columns["key"]):
            found[key].append(row)
        return found

    def has(self, source: str, trained_only: bool = False) -> bool:
        sources, is_trained = self._columns["source"], self._columns["is_trained"]
        rows = self._rows_by_key.get(_key(self.protection, source), [])
        return any(tidy(sources[row]) == tidy(source) for row in rows if is_trained[row] or not trained_only)

    def recall(self, source: str, context: str = "", for_scoring: bool = False) -> str | None:
        """Its translation, or that of one which differs only in its spans. A score may use only such trained pairs."""
        sources, targets, contexts, is_trained = map(
            self._columns.__getitem__, ("source", "target", "context", "is_trained")
        )
        rows, plain = self._rows_by_key.get(_key(self.protection, source), []), tidy(source)
        if for_scoring:
            rows = [row for row in rows if is_trained[row] and tidy(sources[row]) != plain]
        for row in sorted(
            rows,
            key=lambda row: (sources[row].split() != source.split(), contexts[row] != context, sources[row] != source),
        ):
            if sources[row] == source:
                return str(targets[row])
            if adapted := self._adapted(sources[row], targets[row], source):
                return with_edges_of(source, adapted)
        return None

    def _adapted(self, old: str, target: str, source: str) -> str | None:
        before, after = (self.protection.mask(text.strip()).spans for text in (old, source))
        places = {span: (place, place + length) for span, place, length in paired(before, target)}
        changes = [(own, new) for own, new in zip(before, after, strict=True) if own.text != new.text]
        # One file is not five files, and a span that its translator changed says nothing of another.
        if changes and not any(map(str.isalpha, self.protection.mask(source).text)):
            return None
        if any(own not in places or (own.kind == "digits" and "1" in (own.text, new.text)) for own, new in changes):
            return None
        return replaced(target, sorted((*places[own], new.text) for own, new in changes))

    @cached_property
    def _rows_by_word(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for row, source in enumerate(self._columns["source"]):
            for word in set(_WORD.findall(source.lower())):
                found[word].append(row)
        return found

    def matches(
        self, source: str, count: int, least: float = CLOSE, trained_only: bool = False
    ) -> list[dict[str, Any]]:
        """The closest pairs, from among those that share the most of its rarer words."""
        words, shared, columns = _WORD.findall(source.lower())[:500], Counter[int](), self._columns
        for rows in sorted((self._rows_by_word.get(word, []) for word in dict.fromkeys(words)), key=len):
            if shared.total() < _MOST_POSTINGS:
                shared.update(row for row in rows[:_MOST_POSTINGS] if columns["is_trained"][row] or not trained_only)
        found = []
        for row in sorted(shared, key=lambda row: -shared[row] / (len(source) + len(columns["source"][row])))[
            :_CANDIDATES
        ]:
            other = _WORD.findall(columns["source"][row].lower())
            similarity = round(difflib.SequenceMatcher(None, words, other, autojunk=False).ratio(), 2)
            found.append(
                {"source": columns["source"][row], "translation": columns["target"][row], "similarity": similarity}
            )
        return sorted((one for one in found if one["similarity"] >= least), key=lambda one: -one["similarity"])[:count]

    def predict(self, inputs: Request) -> list[dict[str, Any]]:
        """By itself, as it is scored: the translation of the closest other sentence that was trained on."""
        found = []
        for source in inputs.sentences:
            others = (one["translation"] for one in self.matches(source, 3, 0, True) if one["source"] != source)
            found.append({"translation": self.recall(source, for_scoring=True) or next(others, "")})
        return found

    def save(self, folder: Path) -> None:
        self.pairs.to_parquet(folder / "pairs.parquet", compression="zstd", index=False)
        self.protection.save(folder)

    @classmethod
    def load(cls, folder: Path, device: str) -> Self:
        return cls(pd.read_parquet(folder / "pairs.parquet"), Protection.load(folder))


def _key(protection: Protection, source: str) -> str:
    masked = protection.mask(source.strip())
    return " ".join([masked.text, *(span.hint for span in masked.spans)])

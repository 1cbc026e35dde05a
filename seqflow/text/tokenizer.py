"""Text to ids and back. Training and prediction both go through here."""

import math
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seqflow.base.files import read_json, write_json
from seqflow.text.byte_pair import Subwords, learn_merges
from seqflow.text.config import Cleaning, Tokenizing, TokenKind
from seqflow.text.segmentation import Positions, segment, spans, substrings
from seqflow.text.spacing import Spacing
from seqflow.text.vocabulary import EOS, MARKS, UNK, Ids, Vocabulary

_ANY_CHARACTER_NATS = math.log(sys.maxunicode + 1)


class Measured(NamedTuple):
    """A text's ids, with what is needed to turn their probabilities into bits per character."""

    ids: Ids
    characters: NDArray[np.int64]
    """How many characters each token covers."""
    extra_nats: NDArray[np.float64]
    """The cost of what the id does not encode: an unknown token's spelling, and the space before a word."""


@dataclass
class Tokenizer:
    kind: TokenKind
    cleaning: Cleaning
    vocabulary: Vocabulary
    subwords: Subwords | None = None
    spacing: Spacing | None = None

    @classmethod
    def learn(cls, counts: pa.Table, sample: str, cleaning: Cleaning, settings: Tokenizing) -> Self:
        """counts: each `token` that `segment` finds in the training text, and its `count`."""
        kind, subwords, spacing, line_ends = settings.tokens or "word", None, None, 0
        min_frequency, max_size = settings.min_frequency or 1, settings.max_vocabulary
        if cleaning.lines:
            is_end = pc.equal(counts["token"], "\n")
            line_ends = sum(counts.filter(is_end)["count"].to_pylist())
            counts = counts.filter(pc.invert(is_end))
        if kind == "bpe":
            subwords, counts = _learn_subwords(counts, settings)
            min_frequency = 0  # a subword that training always merged away can still occur in new text
        elif kind != "char":
            spacing = Spacing.learn(*_tokens_and_gaps(sample, kind, cleaning.lines))
        vocabulary = Vocabulary.build(counts, min_frequency, max_size, settings.reserved, line_ends)
        return cls(kind, cleaning, vocabulary, subwords, spacing)

    def encode(self, cleaned: str) -> Ids:
        return self.ids_of(segment(cleaned, self.kind, self.cleaning.lines))

    def ids_of(self, segments: pa.DictionaryArray) -> Ids:
        return self.vocabulary.ids_of(self._split(segments), self.cleaning.lines)

    def decode(self, ids: Sequence[int], after: str = "") -> str:
        """The text of `ids`, spaced so that it can follow the text `after`."""
        tokens = ["\n" if id_ == EOS else self.vocabulary.tokens[id_] for id_ in ids]
        if self.spacing is None:
            return "".join(tokens)
        return self.spacing.join([after[-1], *tokens])[1:] if after[-1:].strip() else self.spacing.join(tokens)

    def measure(self, cleaned: str) -> Measured:
        return self.measure_each([cleaned], "")[0]

    def measure_each(self, cleaned: Sequence[str], ending: str) -> tuple[Measured, Positions]:
        """Separate texts, end to end, and how many tokens each has. `ending` is added to each."""
        lines, parting = self.cleaning.lines, ending or "\n"
        text = parting.join(cleaned) + ending
        sizes = np.fromiter(map(len, cleaned), np.intp, len(cleaned)) + len(ending)
        firsts = (sizes + (not ending)).cumsum() - sizes - (not ending)
        starts, ends = spans(text, self.kind, lines)
        if not ending and len(cleaned) > 1:  # the line break between two texts is no token
            is_own = ~np.isin(starts, (firsts + sizes)[:-1], kind="table")
            starts, ends = starts[is_own], ends[is_own]
        tokens = self._split(substrings(text, starts, ends).dictionary_encode())
        ids, places = self.vocabulary.ids_of(tokens, lines), tokens.indices.to_numpy()
        extra_nats, unknown = np.zeros(len(ids)), np.flatnonzero(ids == UNK)
        kinds, which = np.unique(places[unknown], return_inverse=True)
        extra_nats[unknown] = np.array(list(map(self._spelling_nats, tokens.dictionary.take(kinds).to_pylist())))[which]
        if not self.spacing:
            characters = pc.utf8_length(tokens.dictionary).to_numpy().astype(np.int64).take(places)
            counts = np.diff(characters.cumsum().searchsorted(sizes.cumsum(), "right"), prepend=0)
            return Measured(ids, characters, extra_nats), counts
        # A token covers the gap before it. A text's first also covers what follows the last, and pays for no gap.
        counts = np.diff(starts.searchsorted(firsts), append=len(starts))
        characters, leading = np.diff(ends, prepend=0), (counts.cumsum() - counts)[counts > 0]
        characters[leading] = sizes[counts > 0] - (ends[leading + counts[counts > 0] - 1] - ends[leading])
        gaps = np.append(0, self.spacing.nats(text, starts, ends))[: len(ids)]
        gaps[leading] = 0
        return Measured(ids, characters, extra_nats + gaps), counts

    @cached_property
    def start(self) -> int:
        """The context for a text's first token: EOS, or else a line break, full stop or space in the vocabulary."""
        if self.cleaning.lines:
            return EOS
        breaks: list[int] = self.vocabulary.to_ids(["\n", ".", "。", " "])
        return next((id_ for id_ in breaks if id_ != UNK), int(self.vocabulary.counts.argmax()))

    def _split(self, segments: pa.DictionaryArray) -> pa.DictionaryArray:
        if self.subwords is None:
            return segments
        words = segments.dictionary.to_pylist()
        by_word = pa.array([self.subwords.split(word) for word in words], pa.list_(pa.string()))
        distinct = by_word.flatten().dictionary_encode()
        indices = pa.ListArray.from_arrays(by_word.offsets, distinct.indices).take(segments.indices).flatten()
        return pa.DictionaryArray.from_arrays(indices, distinct.dictionary)

    def _spelling_nats(self, token: str) -> float:
        """The cost of an unknown word and its end, under the character frequencies of the vocabulary."""
        if self.spacing is None:
            return _ANY_CHARACTER_NATS * len(token)
        letters, total = self._letters
        known = (math.log(letters[letter]) if letter in letters else -_ANY_CHARACTER_NATS for letter in token + " ")
        return (len(token) + 1) * math.log(total + 1) - sum(known)

    @cached_property
    def _letters(self) -> tuple[Counter[str], int]:
        letters = Counter(" ".join(self.vocabulary.tokens[len(MARKS) :]) + " ")
        return letters, letters.total()

    def save(self, folder: Path) -> None:
        self.vocabulary.save(folder / "vocabulary.parquet")
        rules = {
            "kind": self.kind,
            "cleaning": self.cleaning.model_dump(),
            "merges": self.subwords.merges if self.subwords else None,
            "spacing": self.spacing.counts if self.spacing else None,
        }
        write_json(folder / "tokenizer.json", rules)

    @classmethod
    def load(cls, folder: Path) -> Self:
        rules = read_json(folder / "tokenizer.json")
        return cls(
            rules["kind"],
            Cleaning(**rules["cleaning"]),
            Vocabulary.load(folder / "vocabulary.parquet"),
            None if rules["merges"] is None else Subwords([(left, right) for left, right in rules["merges"]]),
            None if rules["spacing"] is None else Spacing(rules["spacing"]),
        )


def _tokens_and_gaps(text: str, kind: TokenKind, lines: bool) -> tuple[list[str], list[str]]:
    starts, ends = spans(text, kind, lines)
    return substrings(text, starts, ends).to_pylist(), substrings(text, ends[:-1], starts[1:]).to_pylist()


def _learn_subwords(counts: pa.Table, settings: Tokenizing) -> tuple[Subwords, pa.Table]:
    words: dict[str, int] = dict(zip(counts["token"].to_pylist(), counts["count"].to_pylist(), strict=True))
    alphabet = set("".join(words))
    if settings.max_vocabulary:
        max_merges = settings.max_vocabulary - len(MARKS) - len(settings.reserved) - len(alphabet)
    else:
        # A subword needs many examples to be learnt well, so a small corpus gets few.
        max_merges = min(8000, 4 * math.isqrt(sum(len(word) * count for word, count in words.items())))
    subwords = Subwords(learn_merges(words, max_merges))
    totals = dict.fromkeys([*alphabet, *map("".join, subwords.merges)], 0)
    for word, count in words.items():
        for subword in subwords.split(word):
            totals[subword] += count
    return subwords, pa.table({"token": list(totals), "count": list(totals.values())})

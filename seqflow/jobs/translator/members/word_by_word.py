"""The baseline: each word is replaced by its likeliest translation."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqflow.base.files import read_json, write_json
from seqflow.base.settings import Settings
from seqflow.core.member import FitContext, Fitted, Member
from seqflow.jobs.translator.prepared import Prepared, Request
from seqflow.text.segmentation import segment, spans, substrings
from seqflow.text.spacing import Spacing

_MOST_LINKS = 3_000_000
_ROUNDS = 5
_DIAGONAL = 4.0
"""How strongly a word is expected to stand about where its translation does."""


@dataclass
class WordByWord(Member):
    name = "word_by_word"
    stage = "baseline"
    is_baseline = True

    words: dict[str, str]
    spacing: Spacing

    @classmethod
    def fit(cls, data: Prepared, settings: Settings, context: FitContext) -> Fitted:
        return data.validated(cls.aligned(data.texts["source"].tolist(), data.texts["target"].tolist()))

    @classmethod
    def aligned(cls, sources: list[str], targets: list[str]) -> Self:
        """IBM Model 1 (Brown et al. 1993), with the pull to the diagonal of Dyer, Chahuneau and Smith (2013)."""
        (source_words, source_ids, source_ends), (target_words, target_ids, target_ends) = (
            _words([sentence.lower() for sentence in sources]),
            _words(targets),
        )
        target_ids = _in_usual_case(target_words, target_ids, target_ends)
        source_lengths, target_lengths = (np.diff(ends, prepend=-1) - 1 for ends in (source_ends, target_ends))
        links = source_lengths * target_lengths
        pairs = np.arange(0, len(links), int(links.sum()) // _MOST_LINKS + 1)
        # A link joins one word of a source with one word of its target.
        pair = np.repeat(pairs, links[pairs])
        within = np.arange(len(pair)) - np.repeat(links[pairs].cumsum() - links[pairs], links[pairs])
        target_at, source_at = np.divmod(within, source_lengths[pair])
        nearness = np.exp(
            -_DIAGONAL * np.abs((source_at + 0.5) / source_lengths[pair] - (target_at + 0.5) / target_lengths[pair])
        )
        target_at += (target_ends - target_lengths)[pair]
        source_at += (source_ends - source_lengths)[pair]
        kinds = pa.array(source_ids[source_at] * len(target_words) + target_ids[target_at]).dictionary_encode()
        kind, (source_of, target_of) = (
            kinds.indices.to_numpy(),
            np.divmod(kinds.dictionary.to_numpy(), len(target_words)),
        )

        chances = np.ones(len(source_of))
        for _ in range(_ROUNDS):
            shares = chances[kind] * nearness
            counts = np.bincount(kind, shares / np.bincount(target_at, shares)[target_at])
            # The 1 keeps a rare word from claiming every word that it was ever seen beside.
            chances = counts / (np.bincount(source_of, counts)[source_of] + 1)
        best = np.lexsort((chances, source_of))
        best = best[np.diff(source_of[best], append=-1) != 0]
        sample = " ".join(targets[:: len(targets) // 3000 + 1])
        starts, ends = spans(sample, "word")
        spacing = Spacing.learn(
            substrings(sample, starts, ends).to_pylist(), substrings(sample, ends[:-1], starts[1:]).to_pylist()
        )
        return cls({source_words[source_of[at]]: target_words[target_of[at]] for at in best.tolist()}, spacing)

    def predict(self, inputs: Request) -> list[dict[str, Any]]:
        return [{"translation": self.translate(sentence)} for sentence in inputs.sentences]

    def translate(self, sentence: str) -> str:
        """A word that it never saw is copied."""
        words = [self.words.get(word.lower(), word) for word in segment(sentence, "word").to_pylist()]
        text = self.spacing.join(words) if words else ""
        return text[:1].upper() + text[1:] if sentence[:1].isupper() else text

    def differs_from(self, other: "WordByWord") -> bool:
        """Whether the words that both know have other translations. With few such words, nothing can be said."""
        both = [word for word in self.words.keys() & other.words.keys() if word.isalpha()]
        alike = sum(self.words[word].lower() == other.words[word].lower() for word in both)
        return len(both) >= 20 and alike < 0.15 * len(both)

    def save(self, folder: Path) -> None:
        write_json(folder / "words.json", {"words": self.words, "spacing": self.spacing.counts})

    @classmethod
    def load(cls, folder: Path, device: str) -> Self:
        saved = read_json(folder / "words.json")
        return cls(saved["words"], Spacing(saved["spacing"]))


def _words(sentences: list[str]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The distinct words, the text as their indices, and where each sentence's line end is."""
    tokens = segment("".join(f"{sentence}\n" for sentence in sentences), "word", lines=True)
    ids = tokens.indices.to_numpy().astype(np.int64)
    return tokens.dictionary.to_pylist(), ids, np.flatnonzero(ids == pc.index(tokens.dictionary, "\n").as_py())


def _in_usual_case(words: list[str], ids: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Each word as it is most often spelt where it does not start a sentence."""
    inside = np.bincount(np.delete(ids, np.append(0, ends[:-1] + 1)), minlength=len(words))
    usual = {words[index].lower(): index for index in np.argsort(inside, kind="stable").tolist()}
    return np.array([usual[word.lower()] for word in words]).take(ids)

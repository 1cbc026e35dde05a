"""The baseline: each word is replaced by its likeliest translation."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from seqflow.base.files import read_json, write_json
from seqflow.base.settings import Settings
from seqflow.core.member import FitContext, Fitted, Member
from seqflow.jobs.translator.alignment import likeliest_words
from seqflow.jobs.translator.prepared import Prepared
from seqflow.jobs.translator.protection import without_hints
from seqflow.jobs.translator.tokens import SLOTS
from seqflow.jobs.translator.translating import Request
from seqflow.text.segmentation import segment, spans, substrings
from seqflow.text.spacing import Spacing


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
        words = likeliest_words(list(map(without_hints, sources)), targets)
        sample = " ".join(targets[:: len(targets) // 3000 + 1])
        starts, ends = spans(sample, "word")
        spacing = Spacing.learn(
            substrings(sample, starts, ends).to_pylist(), substrings(sample, ends[:-1], starts[1:]).to_pylist()
        )
        return cls({word: own for word, own in words.items() if word not in SLOTS and own not in SLOTS}, spacing)

    def predict(self, inputs: Request) -> list[dict[str, Any]]:
        return [{"translation": self.translate(sentence)} for sentence in inputs.sentences]

    def translate(self, sentence: str) -> str:
        """A word that it never saw is copied."""
        words = [self.words.get(word.lower(), word) for word in segment(without_hints(sentence), "word").to_pylist()]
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

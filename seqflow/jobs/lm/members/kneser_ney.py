"""Interpolated modified Kneser-Ney, from the counts of the statistics stage."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from seqflow.base.settings import Settings
from seqflow.core.member import FitContext, Fitted, Member
from seqflow.jobs.lm.prepared import Prepared
from seqflow.jobs.lm.streams import Predictions, Streams
from seqflow.text.kneser_ney import UNSEEN, KneserNey, Rows


@dataclass
class Ngrams(Member):
    name = "kneser_ney"
    stage = "baseline"
    is_baseline = True
    inputs = ("statistics",)

    model: KneserNey

    @classmethod
    def fit(cls, data: Prepared, settings: Settings, context: FitContext) -> Fitted:
        counts = data.folders["statistics"]
        order = len(list(counts.glob("*-grams.parquet")))
        return data.validated(cls(KneserNey.fit(counts, len(data.tokenizer.vocabulary), order)))

    def predict(self, inputs: Streams) -> Predictions:
        contexts = self.model.contexts(inputs.inputs, inputs.is_first)
        return Predictions.single(self.model.probabilities(contexts, inputs.targets), _features(self.model, contexts))

    def reader(self, prompt: Sequence[int], others: dict[str, Any]) -> "_Reader":
        return _Reader(self.model, list(prompt))

    def save(self, folder: Path) -> None:
        self.model.save(folder / "tables")

    @classmethod
    def load(cls, folder: Path, device: str) -> Self:
        return cls(KneserNey.load(folder / "tables"))


@dataclass
class _Reader:
    model: KneserNey
    ids: list[int]

    def read(self, token: int) -> None:
        self.ids.append(token)

    def next(self) -> Predictions:
        recent = np.array(self.ids[-self.model.order :], np.int32)
        contexts = self.model.contexts(recent, np.arange(len(recent)) == 0)[:, -1:]
        return Predictions.single(self.model.distribution(contexts), _features(self.model, contexts))


def _features(model: KneserNey, contexts: Rows) -> NDArray[np.float32]:
    """How much each order leaves to the next, and whether it has seen the context. contexts: (order - 1, positions)"""
    return np.concatenate([np.log(model.backoffs(contexts)), contexts != UNSEEN], dtype=np.float32).T

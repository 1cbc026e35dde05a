"""Interpolated modified Kneser-Ney, from the counts of the statistics stage."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from seqflow.base.errors import InputError
from seqflow.core.member import FitContext, Fitted, Member
from seqflow.jobs.lm.config import Pruning
from seqflow.jobs.lm.prepared import Prepared
from seqflow.jobs.lm.streams import Distributions, Predictions, Streams
from seqflow.text.kneser_ney import UNSEEN, KneserNey, Rows


@dataclass
class Ngrams(Member):
    name = "kneser_ney"
    stage = "baseline"
    is_baseline = True
    inputs = ("statistics",)
    settings = Pruning

    model: KneserNey

    @classmethod
    def fit(cls, data: Prepared, settings: Pruning, context: FitContext) -> Fitted:
        counts, size = data.folders["statistics"], len(data.tokenizer.vocabulary)
        order, sizes = len(list(counts.glob("*-grams.parquet"))), []
        if len(settings.prune) > order:
            raise InputError(
                f"--prune has {len(settings.prune)} counts, and the order is {order}. Give one for each order at most."
            )
        for thresholds in dict.fromkeys([(), settings.prune if any(settings.prune) else ()]):
            fitted = data.validated(member := cls(KneserNey.fit(counts, size, order, thresholds)))
            loss = -np.log(fitted.held_out["probabilities"][: len(data.valid.ids)]).mean()
            sizes.append(
                {"ngrams": [len(level.key) for level in member.model.levels], "perplexity": float(np.exp(loss))}
            )
            sizes[-1]["bytes"] = sum(column.nbytes for level in member.model.levels for column in level)
        return fitted._replace(
            metadata={"for_result": {"pruning": {"before": sizes[0], "after": sizes[1]}}} if sizes[1:] else {}
        )

    def predict(self, inputs: Streams) -> Predictions:
        contexts, probabilities = self.model.follow(inputs.inputs, inputs.is_first, inputs.targets)
        return Predictions.single(probabilities, _features(self.model, contexts))

    def probabilities(self, inputs: Streams) -> NDArray[np.float64]:
        """All that is needed if it answers alone."""
        return self.model.follow(inputs.inputs, inputs.is_first, inputs.targets)[1]

    def reader(self, prompts: Sequence[Sequence[int]], others: dict[str, Any]) -> "_Reader":
        recent = [np.array(prompt[-self.model.order :], np.int32) for prompt in prompts]
        lengths, ids = np.array([len(own) for own in recent]), np.concatenate(recent)
        is_first = np.isin(np.arange(len(ids)), lengths.cumsum() - lengths)
        return _Reader(self.model, self.model.follow(ids, is_first, np.roll(ids, -1))[0][:, lengths.cumsum() - 1])

    def save(self, folder: Path) -> None:
        self.model.save(folder / "tables")

    @classmethod
    def load(cls, folder: Path, device: str) -> Self:
        return cls(KneserNey.load(folder / "tables"))


@dataclass
class _Reader:
    model: KneserNey
    contexts: Rows
    components: int = 1

    def read(self, tokens: Rows, rows: Rows | None) -> None:
        self.contexts = self.model.extended(self.contexts if rows is None else self.contexts[:, rows], tokens)

    def look(self) -> Predictions:
        return Predictions.single(np.empty(0), _features(self.model, self.contexts))

    def add(self, shares: Distributions, total: Distributions) -> None:
        total += self.model.distributions(self.contexts, shares[:, 0])


def _features(model: KneserNey, contexts: Rows) -> NDArray[np.float32]:
    """How much each order leaves to the next, and whether it has seen the context. contexts: (order - 1, positions)"""
    return np.concatenate([np.log(model.backoffs(contexts)), contexts != UNSEEN], dtype=np.float32).T

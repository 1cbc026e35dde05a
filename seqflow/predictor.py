"""A loaded model as users meet it, whatever its job."""

from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass
from typing import Any

from seqflow.contract import Model
from seqflow.jobs import JOBS
from seqflow.scores import verdict
from seqflow.sources.frames import texts_of


@dataclass
class Predictor:
    model: Model

    def predict(self, inputs: Any = "", **options: Any) -> list[dict[str, Any]]:
        """A row for each input, as `seqflow predict --json` prints them.

        inputs: a text, several texts, or a DataFrame with one column of text.
        """
        return list(self.stream(texts_of(inputs), **options))

    def stream(self, inputs: Iterable[Any], **options: Any) -> Iterator[dict[str, Any]]:
        """`predict` for more inputs than fit in memory."""
        return self.model.answers(inputs, JOBS[self.model.job].options.parse(options))


def assess(model: Model, data: Sized, metric: str | None = None, asked_for: bool = False) -> dict[str, Any]:
    """Scores on `data`, how much of it the model has seen, and, given a metric, the verdict on it."""
    evaluation = model.evaluate(data)
    findings = evaluation.summary() | {
        "uses": model.uses,
        "seen_share": 1 - len(model.unseen(data)) / len(data),
    }
    return findings | ({"verdict": verdict(evaluation, metric, model.uses, asked_for)} if metric else {})

"""What a job provides, so that training, evaluating, publishing, reporting and serving are written once.

A model's data (a text, a table, some series) is opaque here: it has a length, and only its own job
looks inside.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import torch

from seqflow.base.settings import Settings, Training
from seqflow.core.scores import Evaluation
from seqflow.nn.training import Objective
from seqflow.sources.tables import Table
from seqflow.text.columns import texts_in


class Inputs(NamedTuple):
    values: Iterable[Any]
    table: Table | None = None
    """The table that they came from, or its first part."""
    next_row: Callable[[], list[Any]] = list
    """The cells of the row that was answered last, to write the answer beside. Rows pile up unless this is called."""

    @classmethod
    def of_parts(cls, first: Table, rest: Iterable[Table], places: list[int]) -> "Inputs":
        """The texts in those columns."""
        waiting, width = deque[list[Any]](), len(first.names)

        def texts() -> Iterator[str]:
            for part in itertools.chain([first], rest):
                waiting.extend(part.rows)
                yield from texts_in(part, places)[0]

        def fitted(row: list[Any]) -> list[Any]:
            if len(row) > width:  # cells that the first part has no column for
                return [*row[: width - 1], first.separator.join(row[width - 1 :]).rstrip(first.separator)]
            return row + [""] * (width - len(row))

        return cls(texts(), first, lambda: fitted(waiting.popleft()))


@dataclass(frozen=True)
class Lineage:
    """Where a model came from. One that has learnt all its data cannot be scored on it again, so this competes."""

    recipe: dict[str, Any]
    """The settings that would make it again."""
    data: str
    inputs: str
    split: str
    """Digests: of what it predicts, of what else it is given, and of what was held out."""
    newest: int
    """The number of its last time."""
    costs: dict[str, float]
    """By metric, on validation data, from before it learnt that."""
    points: int = 0


def shrinkage(now: int, before: int, unit: str) -> Iterator[str]:
    """The concern, if an export has been cut short."""
    if now < 0.7 * before:
        yield f"the data has {now:,} {unit}, and the champion learnt from {before:,}"


class Model(Protocol):
    """Raw input in, readable output out."""

    job: ClassVar[str]

    @property
    def uses(self) -> str:
        """baseline, network or blend."""

    def answers(self, inputs: Iterable[Any], options: Any) -> Iterator[dict[str, Any]]:
        """A row for each input, in order."""

    def inputs(self, data: Any, reading: Any) -> Inputs:
        """What to answer, from files (a list of paths) or from what was passed in Python."""

    def read(self, files: list[Path], reading: Any) -> Any:
        """Users' files as data to evaluate on, prepared as the training data was."""

    def evaluate(self, data: Any) -> Evaluation: ...

    def unseen(self, data: Any) -> Any:
        """The part of `data` that this model was not trained on."""

    def incompatibility(self, champion: Any, metric: str) -> str | None:
        """Why its score on `metric` cannot be compared with that of `champion`, a model of the same job."""

    def save(self, folder: Path) -> None: ...


class Job(Protocol):
    """Its arguments named `examples`, `encoded` and `statistics` are the folders that those stages wrote."""

    options: ClassVar[type[Settings]]
    """What its models' `answers` can be asked."""
    answer: ClassVar[dict[str, type]]
    """The fields that every answer has."""
    reading: ClassVar[type[Settings]]
    """What its models can be told about the files that they read."""
    example: ClassVar[Any]
    """An input that any of its models answers."""

    def fit_baseline(self, encoded: Path, statistics: Path) -> Model: ...

    def objective(self, encoded: Path, settings: Any, training: Training, device: torch.device) -> Objective: ...

    def trained_model(self, encoded: Path, objective: Any) -> tuple[Model, dict[str, Any]]:
        """The trained network as a model, and metadata about it."""

    def combine(self, baseline: Any, network: Any | None, examples: Path, choice: Any) -> Model:
        """The model to publish, chosen on validation data."""

    def held_out(self, examples: Path, split: str) -> Any: ...

    def showcase(self, model: Any, examples: Path, on_test: Evaluation) -> dict[str, Any]:
        """What the report shows of the model at work."""

    def data_concerns(self, model: Any, champion: Any, examples: Path, scores: dict[str, float]) -> Iterator[str]:
        """Signs that the data is a faulty export, from comparing it with what `champion` learnt and `scores`."""

    def load(self, folder: Path, device: torch.device) -> Model: ...


@runtime_checkable
class Refits(Protocol):
    """A job whose published model goes on to learn the data that it was validated and tested on."""

    def refits(self, objective: Any, epochs: float) -> Iterator[Objective]:
        """What to train next, in turn, given the trained objective and the passes that its kept weights had made."""

    def published(self, model: Any) -> Model:
        """The model less what only scoring it needed."""

"""What a job's model provides, so that evaluating, publishing and serving are written once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

from seqflow import __version__
from seqflow.base.files import write_json
from seqflow.base.settings import Choice
from seqflow.core.combiner import Weights
from seqflow.core.contest import Decision, judge, no_comparison
from seqflow.core.inputs import Inputs
from seqflow.core.member import HeldOut, Member
from seqflow.core.scores import FEWEST_BLOCKS, Evaluation

FORMAT = 3
"""Raised whenever a change means that an earlier release could misread a model folder."""
MANIFEST = "seqflow.json"


class PreparedData(Protocol):
    """What a job's stages leave for its members."""

    stages: ClassVar[tuple[str, ...]]

    @classmethod
    def load(cls, folders: Mapping[str, Path]) -> Self:
        """folders: by stage, those of `stages` and of the member's own `inputs`."""

    def held_out(self, split: str) -> Any:
        """The "valid" or "test" examples, as `Model.read` would give them. They have a length."""


@dataclass(kw_only=True)
class Model(ABC):
    """Raw input in, readable output out."""

    job: ClassVar[str]
    data: ClassVar[type[PreparedData]]
    answer: ClassVar[dict[str, type]]
    """The fields that every answer has."""
    example: ClassVar[Any] = ["The"]
    """An input that it can answer."""
    requirements: ClassVar[tuple[str, ...]] = ()
    """What an exported model needs installed, whatever its members."""
    always_kept: ClassVar[tuple[str, ...]] = ("network",)
    """Members that are saved even without weight, as the baseline is. `evaluate` always shows the network."""
    combining_stages: ClassVar[tuple[str, ...]] = ()
    """Stages that `combine` reads and no member does, so that a change to one fits nothing again."""

    members: dict[str, Member]
    weights: Weights
    """Of the members that answer."""
    baseline: str | None
    """The member that it is scored beside."""

    @classmethod
    @abstractmethod
    def combine(cls, data: Any, members: dict[str, Any], held_out: dict[str, HeldOut], choice: Any) -> Self: ...

    @abstractmethod
    def inputs(self, data: Any, reading: Any) -> Inputs:
        """What to answer, from files (a list of paths) or from what was passed in Python."""

    @abstractmethod
    def answers(self, inputs: Iterable[Any], options: Any) -> Iterator[dict[str, Any]]:
        """A row for each input, in order."""

    @abstractmethod
    def read(self, files: list[Path], reading: Any) -> Any:
        """Users' files as examples to score on, prepared as the training data was."""

    @abstractmethod
    def score(self, examples: Any) -> Evaluation:
        """Of each member, and of the whole as "model"."""

    @abstractmethod
    def save_own(self, folder: Path) -> None:
        """All but its members."""

    @classmethod
    @abstractmethod
    def load_own(cls, folder: Path) -> dict[str, Any]:
        """The fields that `save_own` saved."""

    @classmethod
    def answer_of(cls, folder: Path) -> dict[str, Any]:
        """The fields that every answer of the model saved there has."""
        return cls.answer

    @property
    def uses(self) -> str:
        """The word "baseline" or "blend", or else the name of the one member that answers."""
        name, *others = self.weights
        return "blend" if others else "baseline" if name == self.baseline else name

    @property
    def exports(self) -> dict[str, Callable[[Path], None]]:
        """By suffix, what writes it in another program's format."""
        return {}

    def evaluate(self, examples: Any) -> Evaluation:
        evaluation = self.score(examples)
        if self.baseline:
            evaluation.totals["baseline"] = evaluation.totals[self.baseline]
        return evaluation

    def test_examples(self, data: Any, held_out: dict[str, HeldOut]) -> Any:
        return data.held_out("test")

    def unseen(self, examples: Any) -> Any:
        """Those that it was not trained on."""
        return examples

    def validation_cost(self, data: Any, choice: Choice) -> float:
        return self.evaluate(data.held_out("valid")).cost(choice.score)

    def incompatibility(self, champion: Self, metric: str) -> str | None:
        """Why its score on `metric` cannot be compared with the champion's."""
        return None

    def data_concerns(self, champion: Self, data: Any, scores: dict[str, float]) -> Iterator[str]:
        """Signs that the data is a faulty export, from comparing it with what the champion learnt, and its `scores`."""
        return iter(())

    def settings_to_retrain(self, champion: Self) -> dict[str, Any] | None:
        """The champion's settings, if they must be trained on this model's data before the two can compete."""
        return None

    @property
    def answering(self) -> dict[str, Any]:
        """The settings that change how it answers, and no score."""
        return {}

    def gain_over(self, champion: Self) -> str:
        """What it can do that the champion cannot, in words. Too few rows may show that for any score to."""
        return ""

    def contest(self, champion: Self, valid: Any, metric: str) -> Decision:
        """Compare the two on the validation examples that neither was fitted to."""
        fair = champion.unseen(self.unseen(valid))
        if not len(fair) or (new := self.evaluate(fair)).blocks < FEWEST_BLOCKS:
            return no_comparison("the two were trained on nearly all the validation data")
        answering = (champion.answering, self.answering)
        return judge(new, champion.evaluate(fair), metric, answering, self.gain_over(champion))

    def save(self, folder: Path) -> None:
        kept = {*self.weights, self.baseline, *self.always_kept}
        kept |= {needed for name in self.weights for needed in self.members[name].needs}
        names = [name for name in self.members if name in kept]
        for name in names:
            (folder / "members" / name).mkdir(parents=True)
            self.members[name].save(folder / "members" / name)
        about = {"format": FORMAT, "job": self.job, "made_by": f"seqflow {__version__}", "members": names}
        write_json(folder / MANIFEST, about | {"weights": self.weights, "baseline": self.baseline})
        self.save_own(folder)

    def review(self, data: Any, held_out: dict[str, HeldOut], on_test: Evaluation, folder: Path) -> dict[str, Any]:
        """Details for the report, about the data itself. Files that it writes in a new `folder` go beside that."""
        return {}

    def assess(self, examples: Any, evaluation: Evaluation) -> dict[str, Any]:
        """The scores on `examples`, and how many of them it has seen."""
        members = {
            name: {"weight": self.weights.get(name, 0.0), "scores": evaluation.scores(name)} for name in self.members
        }
        seen_share = 1 - len(self.unseen(examples)) / len(examples)
        return evaluation.summary() | {"members": members, "uses": self.uses, "seen_share": seen_share}

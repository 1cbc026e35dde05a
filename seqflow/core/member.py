"""A member is one way to answer. A job's members are fitted apart, and its combiner weighs them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from numpy.typing import NDArray

from seqflow.base.settings import Settings
from seqflow.base.workspace import Workspace

HeldOut = Mapping[str, NDArray[Any]]
"""A member's predictions for data that it had not learnt. Each job says which arrays those are."""


class Skipped(Exception):
    """Why a member takes no part, as the end of a sentence."""

    def __init__(self, reason: str, is_expected: bool = False) -> None:
        super().__init__(reason)
        self.is_expected = is_expected
        """Whether the user chose it, or loses nothing by it, so that it needs no note."""


class Situation(NamedTuple):
    device: str
    workspace: Workspace
    load_data: Callable[[], Any]
    fitted: Mapping[str, Mapping[str, Any]]
    """The metadata of the members that it comes `after`, and of those before them."""
    is_required: bool
    """Whether it was asked for by name."""
    stages: Mapping[str, Mapping[str, Any]] = {}
    """The metadata of the stages that it reads."""


@dataclass(frozen=True)
class FitContext:
    device: str
    checkpoint: Path
    """Survives a failure, for the next fit with the same settings to go on from."""
    members: dict[str, "Member"] = field(default_factory=dict)
    """Those that it `needs`."""
    workspace: Workspace = field(default_factory=Workspace.at)


class Fitted(NamedTuple):
    member: "Member"
    held_out: HeldOut
    metadata: Mapping[str, Any] = {}
    """For MLflow and the report. What is under "for_result" joins the run's result."""


class Member(Protocol):
    name: ClassVar[str]
    is_baseline: ClassVar[bool] = False
    settings: ClassVar[type[Settings]] = Settings
    """The part of the job's settings that `fit` gets. A change to any other does not fit it again."""
    inputs: ClassVar[tuple[str, ...]] = ()
    """Stages whose folders it reads, besides those that all the job's members do."""
    needs: ClassVar[tuple[str, ...]] = ()
    """Members that it builds on."""
    after: ClassVar[tuple[str, ...]] = ()
    """Members whose results its `plan` looks at, if they take part."""
    requirements: ClassVar[tuple[str, ...]] = ()
    """What an exported model needs installed for it."""
    uses_gpu: ClassVar[bool] = False
    stage: ClassVar[str] = ""
    """What its stage is called, if not by its name."""

    @classmethod
    def is_asked_for(cls, config: Any) -> bool:
        """Whether a setting of its own names it, as `--use` can. Its failure is then the run's."""
        return False

    @classmethod
    def plan(cls, settings: Any, situation: Situation) -> Settings:
        """What `fit` gets, with all settled that its cached result depends on. It may raise `Skipped`."""
        planned: Settings = settings
        return planned

    @classmethod
    def fit(cls, data: Any, settings: Any, context: FitContext) -> Fitted: ...

    def predict(self, inputs: Any) -> Any:
        """Logits, forecasts, token probabilities or translations. No input's depends on the others."""

    def save(self, folder: Path) -> None: ...

    def complete_export(self, folder: Path) -> None:
        """Add to its saved folder whatever it shares with the workspace's other models."""
        return

    @classmethod
    def load(cls, folder: Path, device: str) -> Self: ...


class NetworkMember(Member):
    """A job's recurrent network."""

    name = "network"
    stage = "train"
    requirements = ("torch",)
    uses_gpu = True

"""A member is one way to answer. A job's members are fitted apart, and its combiner weighs them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from numpy.typing import NDArray

from seqflow.base.settings import Settings

HeldOut = Mapping[str, NDArray[Any]]
"""A member's predictions for data that it had not learnt. Each job says which arrays those are."""


@dataclass(frozen=True)
class FitContext:
    device: str
    checkpoint: Path
    """Survives a failure, for the next fit with the same settings to go on from."""
    members: dict[str, "Member"] = field(default_factory=dict)
    """Those that it `needs`."""


class Fitted(NamedTuple):
    member: "Member"
    held_out: HeldOut
    metadata: Mapping[str, Any] = {}
    """For MLflow and the report."""


class Member(Protocol):
    name: ClassVar[str]
    is_baseline: ClassVar[bool] = False
    settings: ClassVar[type[Settings]] = Settings
    """The part of the job's settings that `fit` gets. A change to any other does not fit it again."""
    inputs: ClassVar[tuple[str, ...]] = ()
    """Stages whose folders it reads, besides those that all the job's members do."""
    needs: ClassVar[tuple[str, ...]] = ()
    """Members that it builds on."""
    requirements: ClassVar[tuple[str, ...]] = ()
    """What an exported model needs installed for it."""
    uses_gpu: ClassVar[bool] = False
    stage: ClassVar[str] = ""
    """What its stage is called, if not by its name."""

    @classmethod
    def fit(cls, data: Any, settings: Any, context: FitContext) -> Fitted: ...

    def predict(self, inputs: Any) -> Any:
        """Logits, forecasts, token probabilities or translations. No input's depends on the others."""

    def save(self, folder: Path) -> None: ...

    @classmethod
    def load(cls, folder: Path, device: str) -> Self: ...


class NetworkMember(Member):
    """A job's recurrent network."""

    name = "network"
    stage = "train"
    requirements = ("torch",)
    uses_gpu = True

"""What a language model's members are asked, and how they answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from seqflow.core.member import Member
from seqflow.text.vocabulary import Ids

ROW_TOKENS, CACHE_TOKENS = 1024, 2048
STRETCH_TOKENS = 64 * ROW_TOKENS

Distributions = NDArray[np.float32]


@dataclass(frozen=True)
class Streams:
    """Separate texts, laid end to end. Position i is shown `inputs[i]` and must predict `targets[i]`."""

    inputs: Ids
    targets: Ids
    begins: NDArray[np.intp]
    """For each position, where its own text begins."""
    states: dict[str, Any] = field(default_factory=dict)
    """By member, what it leaves for those that need it."""

    @classmethod
    def of(cls, texts: Sequence[Ids], start: int) -> Self:
        return cls.of_lengths(np.concatenate(texts), np.array([len(text) for text in texts]), start)

    @classmethod
    def of_lengths(cls, targets: Ids, lengths: NDArray[np.intp], start: int) -> Self:
        begins = np.repeat(lengths.cumsum() - lengths, lengths)
        inputs = np.roll(targets, 1)
        inputs[begins] = start
        return cls(inputs, targets, begins)

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def is_first(self) -> NDArray[np.bool_]:
        return np.asarray(self.begins == np.arange(len(self)))

    def stretch(self, start: int, end: int) -> "Streams":
        return Streams(self.inputs[start:end], self.targets[start:end], (self.begins[start:end] - start).clip(0))


class Predictions(NamedTuple):
    """A member may have several components, each a distribution of its own."""

    probabilities: NDArray[np.float64]
    """(positions, components), of each position's target. From a `Reader` it is empty."""
    features: NDArray[np.float32]
    """(positions, features): how sure it is, from the context alone."""
    has_opinion: NDArray[np.bool_]
    """(positions, components)"""

    @classmethod
    def single(cls, probabilities: Any, features: Any) -> Self:
        return cls(np.asarray(probabilities, np.float64)[:, None], features, np.ones((len(features), 1), bool))

    def take(self, positions: NDArray[np.bool_] | slice) -> "Predictions":
        return Predictions(*(part[positions] for part in self))  # type: ignore[arg-type]


class Reader(Protocol):
    """Follows texts as they grow. A member makes one with `reader(prompts, earlier members' readers)`."""

    components: int

    def read(self, tokens: NDArray[np.intp], rows: NDArray[np.intp] | None) -> None:
        """A token for each text, or for each of `rows`, which are then the texts."""

    def look(self) -> Predictions:
        """How sure it is of each text's next token."""

    def add(self, shares: Distributions, total: Distributions) -> None:
        """Add what it last looked at. shares: (texts, components); total: (texts, vocabulary)"""


def predict(members: Mapping[str, Member], streams: Streams) -> dict[str, Predictions]:
    """A long text is worked through in bounded memory. Stretches overlap, so that each starts with a full cache."""
    found = {name: list[Predictions]() for name in members}
    for start in range(0, len(streams), STRETCH_TOKENS):
        lead = min(CACHE_TOKENS + ROW_TOKENS, start - int(streams.begins[start]))
        stretch = streams.stretch(start - lead, start + STRETCH_TOKENS)
        for name, member in members.items():
            found[name].append(member.predict(stretch).take(slice(lead, None)))
    return {name: Predictions(*map(np.concatenate, zip(*parts, strict=True))) for name, parts in found.items()}

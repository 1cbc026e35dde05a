"""Writing text a token at a time. Each token costs the same, however long the text has grown."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqflow.base.progress import check_wanted
from seqflow.core.combiner import Weights
from seqflow.jobs.lm.combiner import mixed
from seqflow.jobs.lm.config import Generation
from seqflow.jobs.lm.gate import Gate
from seqflow.jobs.lm.streams import CACHE_TOKENS, Reader
from seqflow.text.vocabulary import BOS, EOS, PAD, UNK

Distribution = NDArray[np.float64]


class Continuation:
    """Follows one text as it grows, and gives the model's distribution of its next token."""

    def __init__(self, members: Mapping[str, Any], weights: Weights, gate: Gate | None, prompt: Sequence[int]) -> None:
        self.weights, self.gate, self.readers = weights, gate, dict[str, Reader]()
        for name in weights:
            self.readers[name] = members[name].reader(prompt[-(CACHE_TOKENS + 1) :], self.readers)

    def read(self, token: int) -> None:
        for reader in self.readers.values():
            reader.read(token)

    def distribution(self) -> Distribution:
        return mixed({name: reader.next() for name, reader in self.readers.items()}, self.weights, self.gate)


def narrowed(distribution: Distribution, options: Generation) -> Distribution:
    """Apply temperature, then top-k, then top-p."""
    top_k = options.top_k if options.temperature else 1
    weights = (distribution / distribution.max()) ** (1 / (options.temperature or 1))
    if top_k or options.top_p < 1:
        # Sorting the weights alone is ten times faster than sorting the tokens by them.
        falling = np.sort(weights)[::-1][: top_k or None]
        reached = falling.cumsum()
        kept = min(int(reached.searchsorted(options.top_p * reached[-1])) + 1, len(falling))
        weights[weights < falling[kept - 1]] = 0
        ties = np.flatnonzero(weights == falling[kept - 1])
        weights[ties[len(ties) - (np.count_nonzero(weights >= falling[kept - 1]) - kept) :]] = 0
    return np.asarray(weights / weights.sum())


def generate(reader: Continuation, options: Generation, lines: bool, random: np.random.Generator) -> list[int]:
    """Draw tokens to follow what `reader` has read. No mark is written; with `lines`, the end mark stops it."""
    never = [PAD, UNK, BOS] if lines else [PAD, UNK, BOS, EOS]
    written: list[int] = []
    while len(written) < options.length:
        check_wanted()
        distribution = reader.distribution()
        distribution[never] = 0
        token = int(narrowed(distribution, options).cumsum().searchsorted(random.random() * (1 - 1e-9), "right"))
        if token == EOS:
            break
        written.append(token)
        reader.read(token)
    return written

"""Writing texts side by side, a token at a time. Each token costs the same, however long the texts have grown."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqflow.base.progress import check_wanted
from seqflow.core.combiner import Weights
from seqflow.jobs.lm.combiner import shares
from seqflow.jobs.lm.config import Generation
from seqflow.jobs.lm.gate import Gate
from seqflow.jobs.lm.streams import CACHE_TOKENS, Distributions, Reader
from seqflow.text.sentences import Rows
from seqflow.text.vocabulary import BOS, EOS, PAD, UNK

_BLOCK = 64


class Continuations:
    """Follows texts as they grow, and gives the model's distribution of each one's next token."""

    def __init__(
        self,
        members: Mapping[str, Any],
        weights: Weights,
        gate: Gate | None,
        prompts: Sequence[Sequence[int]],
        size: int,
    ) -> None:
        """`size` is the vocabulary's."""
        self.weights, self.gate, self.readers = weights, gate, dict[str, Reader]()
        self.shape = len(prompts), -(-size // _BLOCK) * _BLOCK
        self.size, prompts = size, [prompt[-(CACHE_TOKENS + 1) :] for prompt in prompts]
        for name in weights:
            self.readers[name] = members[name].reader(prompts, self.readers)

    def read(self, tokens: Rows, rows: Rows | None = None) -> None:
        """Go on with only `rows`, any of which may be there several times."""
        self.shape = len(tokens), self.shape[1]
        for reader in self.readers.values():
            reader.read(tokens, rows)

    def distributions(self) -> Distributions:
        """(texts, vocabulary), and then zeros up to a whole block."""
        found = shares({name: reader.look() for name, reader in self.readers.items()}, self.weights, self.gate)
        total, first = np.zeros(self.shape, np.float32), 0
        for reader in self.readers.values():
            reader.add(found[:, first : (first := first + reader.components)].astype(np.float32), total[:, : self.size])
        return total


def _reaching(weights: Distributions, shares: NDArray[Any] | float, side: Any) -> Rows:
    """In each row, where the running sum reaches that share of the whole. Summing by blocks first is far faster."""
    rows, blocks = np.arange(len(weights)), weights.reshape(len(weights), -1, _BLOCK)
    reached = (blocks @ np.ones(_BLOCK, np.float32)).cumsum(1, dtype=float)
    wanted = (shares * reached[:, -1])[:, None]
    block = side(reached, wanted).sum(1)
    within = blocks[rows, block].cumsum(1, dtype=float)
    # Rounding must not lead past the block's last weight.
    left = np.minimum(wanted - np.where(block > 0, reached[rows, block - 1], 0)[:, None], within[:, -1:] * (1 - 1e-12))
    return np.asarray(block * _BLOCK + side(within, left).sum(1))


def narrowed(weights: Distributions, options: Generation) -> Distributions:
    """Apply temperature, then top-k, then top-p, in place. Of equally likely tokens, the earlier stay."""
    if not options.temperature or options.top_k == 1:
        return np.asarray(np.arange(weights.shape[1]) == weights.argmax(1)[:, None], np.float32)
    if options.temperature != 1:
        weights *= 1 / weights.max(1, keepdims=True)
        with np.errstate(divide="ignore"):
            np.exp(np.multiply(np.log(weights, out=weights), 1 / options.temperature, out=weights), out=weights)
    if options.top_k or options.top_p < 1:
        # Sorting the weights alone is ten times faster than sorting the tokens by them.
        falling, rows = np.negative(weights), np.arange(len(weights))
        falling.sort(1)
        np.negative(falling, out=falling)[:, options.top_k or falling.shape[1] :] = 0
        last = _reaching(falling, options.top_p, np.less)
        least = falling[rows, last]
        weights *= weights >= least[:, None]
        is_cut = (falling[rows, np.minimum(last + 1, falling.shape[1] - 1)] == least) | (last + 1 == options.top_k)
        for row in np.flatnonzero(is_cut):
            ties = np.flatnonzero(weights[row] == least[row])
            weights[row, ties[len(ties) - (np.count_nonzero(weights[row]) - last[row] - 1) :]] = 0
    return weights


def generate(texts: Continuations, options: Generation, lines: bool, random: np.random.Generator) -> list[list[int]]:
    """Draw tokens to follow each text. No mark is written; with `lines`, the end mark stops a text."""
    never = [PAD, UNK, BOS] if lines else [PAD, UNK, BOS, EOS]
    draws, going = random.random((texts.shape[0], options.length)) * (1 - 1e-9), np.arange(texts.shape[0])
    written = np.full(draws.shape, EOS)
    for step in range(options.length):
        check_wanted()
        distributions = texts.distributions()
        distributions[:, never] = 0
        written[going, step] = tokens = _reaching(narrowed(distributions, options), draws[going, step], np.less_equal)
        rows = np.flatnonzero(tokens != EOS)
        if not len(going := going[rows]):
            break
        texts.read(tokens[rows], None if len(rows) == len(tokens) else rows)
    return [own[own != EOS].tolist() for own in written]

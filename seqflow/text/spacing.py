"""A model of the whitespace between word tokens, which tokenizing discards.

It joins generated words as the corpus does, in any language. It also adds the cost of whitespace to a word
model's bits per character, which makes that score comparable with a character model's.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from seqflow.text.segmentation import IDEOGRAPH, LETTER, MARK, UNSPACED, character_classes

_PLACEHOLDERS = {LETTER: "a", MARK: "a", IDEOGRAPH: "字", UNSPACED: "字"}
_WHITESPACE_ALPHABET_SIZE = 32


def _contexts(tokens: Sequence[str]) -> Iterator[str]:
    """The two characters on either side of each gap, with each letter replaced by a placeholder."""
    edges = "".join(token[0] + token[-1] for token in tokens)[1:-1]
    classes = character_classes(edges).tolist()
    shapes = [_PLACEHOLDERS.get(kind, edge) for edge, kind in zip(edges, classes, strict=True)]
    return (left + right for left, right in zip(shapes[::2], shapes[1::2], strict=True))


class Spacing:
    """Counts of each gap by its context. n tokens have n - 1 gaps."""

    def __init__(self, counts: dict[str, dict[str, int]]) -> None:
        self.counts = counts
        self._totals: Counter[str] = Counter()
        for gaps in counts.values():
            self._totals.update(gaps)

    @classmethod
    def learn(cls, tokens: Sequence[str], gaps: Sequence[str]) -> Self:
        counts: dict[str, dict[str, int]] = {}
        for (context, gap), count in Counter(zip(_contexts(tokens), gaps, strict=True)).items():
            counts.setdefault(context, {})[gap] = count
        return cls(counts)

    def nats(self, tokens: Sequence[str], gaps: Sequence[str]) -> list[float]:
        cases = list(zip(_contexts(tokens), gaps, strict=True))
        costs = {case: self._nats(*case) for case in set(cases)}
        return [costs[case] for case in cases]

    def _nats(self, context: str, gap: str) -> float:
        log_probability = -(len(gap) + 1) * math.log(_WHITESPACE_ALPHABET_SIZE)
        for counts in (self._totals, self.counts.get(context, {})):
            if gap in counts:
                log_probability = float(np.logaddexp(log_probability, math.log(counts[gap])))
            log_probability -= math.log(sum(counts.values()) + 1)
        return -log_probability

    def join(self, tokens: Sequence[str]) -> str:
        """The tokens with the likeliest gap between each two."""
        gaps = ["", *map(self._likeliest, _contexts(tokens))]
        return "".join(gap + token for gap, token in zip(gaps, tokens, strict=False))

    def _likeliest(self, context: str) -> str:
        counts = self.counts.get(context, {" ": 1})
        return max(counts, key=counts.__getitem__)

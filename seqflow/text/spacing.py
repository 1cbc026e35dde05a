"""A model of the whitespace between word tokens, which tokenizing discards.

It joins generated words as the corpus does, in any language. It also adds the cost of whitespace to a word
model's bits per character, which makes that score comparable with a character model's.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from seqflow.text.segmentation import (
    IDEOGRAPH,
    LETTER,
    MARK,
    SYMBOL,
    UNSPACED,
    Positions,
    character_classes,
    code_points,
    substrings,
)

_PLACEHOLDERS = {LETTER: "a", MARK: "a", IDEOGRAPH: "字", UNSPACED: "字"}
_PLACEHOLDER_POINTS = np.array([ord(_PLACEHOLDERS.get(kind, "\0")) for kind in range(SYMBOL + 1)], np.uint32)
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

    def nats(self, text: str, starts: Positions, ends: Positions) -> NDArray[np.float64]:
        """Of each gap between the tokens at those spans. Each distinct gap and context is worked out once."""
        points, classes = code_points(text), character_classes(text)
        shapes = np.where((marks := _PLACEHOLDER_POINTS.take(classes)) > 0, marks, points)
        left, right, widths = shapes.take(ends[:-1] - 1), shapes.take(starts[1:]), starts[1:] - ends[:-1]
        # Most gaps are one space between two letters.
        found = np.full(len(widths), self._nats("aa", " "))
        others = np.flatnonzero(
            (left != ord("a")) | (right != ord("a")) | (widths != 1) | (points.take(ends[:-1]) != 32)
        )
        gaps = substrings(text, ends[others], starts[others + 1]).dictionary_encode()
        keys = gaps.indices.to_numpy().astype(np.int64) << 42 | left[others].astype(np.int64) << 21 | right[others]
        cases, spellings = pa.array(keys).dictionary_encode(), gaps.dictionary.to_pylist()
        costs = [
            self._nats(chr(key >> 21 & 0x1FFFFF) + chr(key & 0x1FFFFF), spellings[key >> 42])
            for key in cases.dictionary.to_pylist()
        ]
        found[others] = np.array(costs).take(cases.indices.to_numpy())
        return found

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

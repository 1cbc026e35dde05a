"""Interpolated modified Kneser-Ney (Chen and Goodman 1999), estimated as KenLM does.

The model is a trie held in sorted arrays. An n-gram's key is `context * vocabulary_size + token`, where
`context` is the row of its first n - 1 tokens one level down. Looking it up is a binary search.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from seqflow.text.ngrams import Keys, read_ngrams
from seqflow.text.pieces import map_pieces
from seqflow.text.vocabulary import BOS, EOS, PAD, Ids

Rows = NDArray[np.intp]
UNSEEN = -1
_SLICE_ROWS = 1_000_000
FIXED_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)


class Level(NamedTuple):
    """The n-grams of one order."""

    key: Keys
    probability: NDArray[np.float32]
    """Of the last token given the others, already interpolated with the lower orders."""
    backoff: NDArray[np.float32]
    """The backoff weight of the n-gram as a context."""


def discounts(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """The discounts for counts of 0, 1, 2 and 3 or more, estimated from the counts of counts."""
    with_count = np.array([0, *(np.count_nonzero(counts == k) for k in range(1, 5))])
    if with_count[1:5].all():
        scale = with_count[1] / (with_count[1] + 2 * with_count[2])
        estimates = np.array([0, *(k - (k + 1) * scale * with_count[k + 1] / with_count[k] for k in (1, 2, 3))])
        if (estimates[1:] > 0).all():
            return estimates
    return np.array(FIXED_DISCOUNTS)


@dataclass
class KneserNey:
    levels: list[Level]

    @property
    def order(self) -> int:
        return len(self.levels)

    @property
    def vocabulary_size(self) -> int:
        return len(self.levels[0].key)

    @classmethod
    def fit(cls, tables: Path, vocabulary_size: int, order: int) -> Self:
        keys, counts, suffixes = _adjusted_counts(tables, vocabulary_size, order)
        uniform = np.ones(vocabulary_size)
        uniform[[PAD, BOS]] = 0
        lower = uniform / uniform.sum()
        levels: list[Level] = []
        for key, count, suffix in zip(keys, counts, suffixes, strict=True):
            context, contexts = key // vocabulary_size, len(levels[-1].key) if levels else 1
            discount = discounts(count)
            total = np.bincount(context, count, contexts)
            discount_mass = np.bincount(context, discount.take(count, mode="clip"), contexts)
            backoff = np.divide(discount_mass, total, out=np.ones(contexts), where=total > 0)
            lower = _in_slices(partial(_interpolated, discount, total, backoff, lower), float, count, context, suffix)
            if levels:
                levels[-1].backoff[:] = backoff
            levels.append(Level(key, lower.astype(np.float32), np.ones(len(key), np.float32)))
        return cls(levels)

    def contexts(self, ids: Ids, is_first: NDArray[np.bool_]) -> Rows:
        """The rows of the n-grams that end at each position, or UNSEEN. No n-gram starts before an `is_first`.

        ids, is_first: (positions,); returns (order - 1, positions)
        """
        rows = np.empty((self.order - 1, len(ids)), np.intp)
        rows[:1] = ids
        for n in range(1, self.order - 1):
            rows[n] = self._find(n, np.where(is_first, UNSEEN, np.roll(rows[n - 1], 1)), ids)
        return rows

    def backoffs(self, contexts: Rows) -> NDArray[np.float32]:
        """Each context's backoff weight, which is 1 for an unseen one."""
        weights = np.ones(contexts.shape, np.float32)
        for level, rows, weight in zip(self.levels, contexts, weights, strict=False):
            weight[rows != UNSEEN] = level.backoff[rows[rows != UNSEEN]]
        return weights

    def probabilities(self, contexts: Rows, tokens: Ids) -> NDArray[np.float64]:
        """P(token | context). contexts: (order - 1, positions); tokens: (positions,)"""
        probability = self.levels[0].probability.take(tokens).astype(np.float64)
        for n, (context, backoff) in enumerate(zip(contexts, self.backoffs(contexts), strict=True), start=1):
            rows = self._find(n, context, tokens)
            probability *= backoff
            probability[rows != UNSEEN] = self.levels[n].probability[rows[rows != UNSEEN]]
        return probability

    def distribution(self, context: Rows) -> NDArray[np.float64]:
        """P(token | context) for every token. context: (order - 1, 1). A context's n-grams are adjacent rows."""
        probability, size = self.levels[0].probability.astype(np.float64), self.vocabulary_size
        for level, row, backoff in zip(self.levels[1:], context[:, 0], self.backoffs(context)[:, 0], strict=True):
            seen = slice(*level.key.searchsorted([row * size, (row + 1) * size]))
            probability *= backoff
            probability[level.key[seen] % size] = level.probability[seen]
        return probability

    def _find(self, level: int, contexts: Rows, tokens: Ids) -> Rows:
        keys, wanted = self.levels[level].key, contexts * self.vocabulary_size + tokens
        if not len(keys):
            return np.full(len(wanted), UNSEEN)
        rows = keys.searchsorted(wanted).clip(max=len(keys) - 1)
        return np.where(keys[rows] == wanted, rows, UNSEEN)

    def save(self, folder: Path) -> None:
        folder.mkdir()

        def write(n: int) -> None:
            pq.write_table(
                pa.table(self.levels[n - 1]._asdict()),
                folder / f"order-{n}.parquet",
                compression="lz4",
                use_dictionary=False,
                column_encoding={"key": "DELTA_BINARY_PACKED"},
                write_statistics=False,
            )

        list(map_pieces(write, range(self.order, 0, -1)))

    @classmethod
    def load(cls, folder: Path) -> Self:
        tables = (pq.ParquetFile(path).read() for path in sorted(folder.glob("order-*.parquet")))
        return cls([Level(*(table[name].to_numpy() for name in Level._fields)) for table in tables])


def _adjusted_counts(tables: Path, size: int, order: int) -> tuple[list[Keys], list[Keys], list[Rows]]:
    """By order: each n-gram's key, its count, and the row of its last n - 1 tokens one level down.

    Below the top order, it is the continuation count: the number of distinct tokens seen before the n-gram.
    """
    unigrams = read_ngrams(tables, 1)
    keys, suffixes = [np.arange(size, dtype=np.int64)], [np.arange(size)]
    counts = [np.bincount(unigrams.columns[0], unigrams.counts, size).astype(np.int64)]
    starts_line = np.zeros(size, bool)
    for n in range(2, order + 1):
        columns, count = read_ngrams(tables, n)
        context = _in_slices(partial(_context_rows, keys, size), np.intp, *columns[:-1])
        suffix = (
            columns[-1].astype(np.intp)
            if n == 2
            else _in_slices(partial(_suffix_rows, keys[-1], suffixes[-1], size), np.intp, context, columns[-1])
        )
        # Nothing comes before the start of a line, so an n-gram that begins there keeps its own count.
        counts[-1] = np.where(starts_line, counts[-1], np.bincount(suffix, minlength=len(keys[-1])))
        starts_line = columns[0] == EOS
        context *= size
        keys.append(np.add(context, columns[-1], out=context))
        counts.append(count)
        suffixes.append(suffix)
    return keys, counts, suffixes


def _in_slices(work: Callable[..., NDArray[Any]], dtype: type, *columns: NDArray[Any]) -> NDArray[Any]:
    """Apply `work` to slices of the columns, in parallel."""
    result: NDArray[Any] = np.empty(len(columns[0]), dtype)

    def fill(rows: slice) -> None:
        result[rows] = work(*(column[rows] for column in columns))

    list(map_pieces(fill, (slice(start, start + _SLICE_ROWS) for start in range(0, len(result), _SLICE_ROWS))))
    return result


def _context_rows(keys: list[Keys], size: int, first: Ids, *others: Ids) -> Rows:
    """Walk down the trie. The n-grams are sorted, so only a short range of each level need be searched."""
    rows = first.astype(np.intp)
    for column, level in zip(others, keys[1:], strict=True):
        wanted = rows * size + column
        low, high = level.searchsorted(wanted[[0, -1]])
        rows = low + level[low : high + 1].searchsorted(wanted)
    return rows


def _suffix_rows(keys: Keys, lower_suffixes: Rows, size: int, context: Rows, last: Ids) -> Rows:
    """Binary searches in random order miss the cache at every step, so they are made in sorted order."""
    wanted = lower_suffixes.take(context) * size + last
    # Nearly sorted is enough, and a plain sort of leading bits and place is twice as fast as an argsort.
    bits, rows = len(wanted).bit_length(), np.empty(len(wanted), np.intp)
    dropped_bits = max(int(keys[-1]).bit_length() + bits - 63, 0)
    order = np.sort(wanted >> dropped_bits << bits | np.arange(len(wanted))) & ((1 << bits) - 1)
    rows[order] = keys.searchsorted(wanted.take(order))
    return rows


def _interpolated(
    discount: NDArray[Any],
    total: NDArray[Any],
    backoff: NDArray[Any],
    lower: NDArray[Any],
    count: Keys,
    context: Rows,
    suffix: Rows,
) -> NDArray[Any]:
    discounted = (count - discount.take(count, mode="clip")) / total.take(context).clip(min=1)
    return np.asarray(discounted + backoff.take(context) * lower.take(suffix))

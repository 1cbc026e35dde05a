"""Columns that are known in advance, as numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seqflow.base.errors import InputError
from seqflow.sources.columnar import Columnar
from seqflow.sources.numbers import NO_VALUE, Decimal, read_numbers, share_of_numbers

MAX_INPUTS = 40
_MOST_KINDS = 8
_OFF, _ON = (*NO_VALUE, "0", "no", "n", "false", "f", "off"), ("1", "yes", "y", "true", "t", "on", "x")

Kinds = list[str] | None
"""A column's commonest words, each of which gets a flag; None for a column of numbers."""


def kinds_of(cells: pa.ChunkedArray) -> Kinds:
    if share_of_numbers(cells, []) > 0.7:
        return None
    counts = [(-found["counts"], found["values"]) for found in pc.value_counts(pc.utf8_lower(cells)).to_pylist()]
    return sorted([word for _, word in sorted(counts) if word not in (*_OFF, *_ON)][:_MOST_KINDS])


def read_inputs(table: Columnar, places: list[int], kinds: list[Kinds], decimal: Decimal) -> NDArray[np.float32]:
    """(rows, inputs). Words get one flag for "anything", so that a holiday never seen before is still a holiday."""
    columns = []
    for place, words in zip(places, kinds, strict=True):
        lower = pc.utf8_lower(table.columns[place])
        if words is None:
            numbers = read_numbers(table, place, [], "auto", decimal)
            is_on, is_off = (np.asarray(pc.is_in(lower, pa.array(marks))) for marks in (_ON, _OFF))
            for row in np.flatnonzero(numbers.unreadable & ~is_on & ~is_off)[:1]:
                raise InputError(f"{table.quote(place, row)}, which is no number. Correct it, or leave it empty.")
            columns.append(np.where(numbers.unreadable, is_on, numbers.values))
        else:
            flags = [pc.invert(pc.is_in(lower, pa.array(_OFF))), *(pc.equal(lower, word) for word in words)]
            columns += map(np.asarray, flags)
    if len(columns) > MAX_INPUTS:
        raise InputError(f"The --known columns make {len(columns)} inputs; the limit is {MAX_INPUTS}. Name fewer.")
    return np.array(columns, np.float32).reshape(len(columns), len(table)).T

"""A table as columns of text, for jobs whose tables have millions of short rows."""

from bisect import bisect
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seqflow.base.settings import TableReading
from seqflow.sources.table_files import joined, read_parts
from seqflow.sources.table_formats import Asked
from seqflow.sources.tables import Table, as_text

HEAD_BYTES = 200_000


@dataclass
class Columnar:
    head: Table
    """Its names, and at least its first rows."""
    columns: list[pa.ChunkedArray]
    """Without the spaces around each cell. An empty one is ""."""
    place: Callable[[int], str]

    @classmethod
    def of(cls, table: Table) -> Self:
        columns = [pa.chunked_array([table.column(place)], pa.string()) for place in range(len(table.names))]
        return cls(table, list(map(_trimmed, columns)), table.places.__getitem__)

    @classmethod
    def of_arrow(cls, source: str, table: pa.Table) -> Self:
        head = Table.of_records(source, [], names=table.column_names)
        return cls(head, [_trimmed(as_texts(column)) for column in table.columns], lambda row: f"row {row + 1}")

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def keep(self, wanted: NDArray[np.bool_]) -> None:
        """In place, a column at a time, so that there are never two copies of the table."""
        for index, column in enumerate(self.columns):
            self.columns[index] = column.filter(wanted)
        place = self.place
        self.place = lambda row: place(int(np.flatnonzero(wanted)[row]))

    def blank(self, column: int) -> NDArray[np.bool_]:
        return np.asarray(pc.equal(self.columns[column], ""))

    def codes(self, places: list[int]) -> NDArray[np.int64]:
        """A number for each row, the same where all these columns are."""
        codes = np.zeros(len(self), np.int64)
        for column in (self.columns[place].dictionary_encode().combine_chunks() for place in places):
            codes *= len(column.dictionary)
            codes += column.indices.to_numpy()
        return codes

    def distinct(self, places: list[int]) -> int:
        codes = self.codes(places)
        codes.sort()
        return 1 + int(np.count_nonzero(codes[1:] != codes[:-1]))

    def quote(self, column: int, row: int) -> str:
        """A cell and where it is, for a message."""
        cell = self.columns[column][row].as_py()
        return f'{self.head.source}, {self.place(row)}, has "{cell[:40]}" in column "{self.head.titles[column][:40]}"'


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim_whitespace(column.fill_null(""))


def matches(column: pa.ChunkedArray, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(column, pattern))


def stacked(columns: Iterable[pa.ChunkedArray]) -> pa.ChunkedArray:
    return pa.chunked_array([chunk for cells in columns for chunk in cells.chunks], pa.string())


def filled_down(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.fill_null_forward(pc.if_else(pc.equal(column, ""), None, column)).fill_null("")


def cells_at(column: pa.ChunkedArray, rows: Iterable[int]) -> pa.ChunkedArray:
    """For a few rows. Arrow's `take` would first copy the whole column."""
    return pa.chunked_array([[column[int(row)].as_py() for row in rows]], pa.string())


def as_texts(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_timestamp(column.type):  # Arrow writes times slowly, and a panel repeats each of them
        encoded = column.combine_chunks().dictionary_encode()
        return pa.chunked_array([encoded.dictionary.cast(pa.string()).take(encoded.indices)])
    try:
        return column.cast(pa.string())
    except pa.ArrowException:
        return pa.chunked_array([list(map(as_text, column.to_pylist()))], pa.string())


def read_columns(files: list[Path], reading: TableReading, expected: Collection[str]) -> Columnar:
    heads, parts, places, starts = list[Table](), [], [], [0]
    for table, place, columns in read_parts(files, Asked(reading, expected, size=HEAD_BYTES, arrow=True)):
        parts.append([_trimmed(as_texts(cells)) for cells in columns] if columns else Columnar.of(table).columns)
        heads.append(replace(table, rows=[], places=[]) if heads else table)
        places.append(place)
        starts.append(starts[-1] + (len(columns[0]) if columns else len(table.rows)))
    head = joined(heads, files)
    for part, count in zip(parts, np.diff(starts), strict=True):
        part += [pa.chunked_array([pa.repeat("", count)]) for _ in head.names[len(part) :]]
    whole = [stacked(column) for column in zip(*parts, strict=True)]
    return Columnar(head, whole, lambda row: places[(index := bisect(starts, row) - 1)](row - starts[index]))

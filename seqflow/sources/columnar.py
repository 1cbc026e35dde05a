"""A table as columns of text, for jobs whose tables have millions of short rows."""

import codecs
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from numpy.typing import NDArray

from seqflow.settings import TableReading
from seqflow.sources.table_files import MAX_TABLE_BYTES, read_bytes, read_table
from seqflow.sources.tables import Table, as_text, limit_columns
from seqflow.sources.text import ARCHIVES, Document, documents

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
        limit_columns(source, table.num_columns)
        head = Table(source, table.column_names, [], [], table.num_columns, skipped=Counter())
        return cls(head, [_trimmed(as_texts(column)) for column in table.columns], lambda row: f"row {row + 1}")

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def keep(self, wanted: NDArray[np.bool_]) -> None:
        """In place, a column at a time, so that there are never two copies of the table."""
        for index, column in enumerate(self.columns):
            self.columns[index] = column.filter(wanted)
        place = self.place
        self.place = lambda row: place(int(np.flatnonzero(wanted)[row]))

    def quote(self, column: int, row: int) -> str:
        """A cell and where it is, for a message."""
        cell = self.columns[column][row].as_py()
        return f'{self.head.source}, {self.place(row)}, has "{cell[:40]}" in column "{self.head.titles[column][:40]}"'


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim_whitespace(column.fill_null(""))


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
    if len(files) == 1 and not files[0].name.lower().endswith(ARCHIVES):
        for document in documents(files):
            if found := _through_arrow(document, reading, expected):
                return found
    return Columnar.of(read_table(files, reading, expected))


def _through_arrow(document: Document, reading: TableReading, expected: Collection[str]) -> Columnar | None:
    """Arrow reads the body of a large file, as the first lines lay it out. It leaves an untidy one to `read_table`."""
    try:
        if document.suffix == ".parquet":
            table = pq.ParquetFile(document.stream).read()
            return Columnar.of_arrow(document.name, table.drop_columns(_row_labels(table)))
        head = document.read(HEAD_BYTES)
        if len(head) < HEAD_BYTES or document.suffix not in (".csv", ".tsv", ".txt") or b"\0" in head:
            return None
        return _body(document, read_bytes(document, head[: head.rfind(b"\n") + 1], reading, expected), reading.encoding)
    except (pa.ArrowException, ValueError, LookupError):
        return None


def _body(document: Document, first: Table, encoding: str) -> Columnar | None:
    line, names = int(first.places[0].removeprefix("line ")), list(map(str, range(len(first.names))))
    document.stream.seek(0)
    batches = pyarrow.csv.open_csv(
        document.stream,
        pyarrow.csv.ReadOptions(skip_rows=line - 1, column_names=names, encoding=codecs.lookup(encoding).name),
        pyarrow.csv.ParseOptions(delimiter=first.separator, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    chunks, size = [], 0
    for batch in batches:
        chunks.append(list(map(_trimmed, batch.columns)))
        has_stray_quote = any(
            pc.any(pc.match_substring(cells, mark)).as_py() for cells in batch.columns for mark in '"\n'
        )
        repeats_header = pc.any(pc.equal(chunks[-1][-1], first.names[-1].strip() or "\0")).as_py()
        if has_stray_quote or repeats_header or (size := size + batch.nbytes) > MAX_TABLE_BYTES:
            return None
    return Columnar(first, list(map(pa.chunked_array, zip(*chunks, strict=True))), lambda row: f"line {line + row}")


def _row_labels(table: pa.Table) -> list[str]:
    """pandas stores the index of a filtered frame, which is only its old row numbers."""
    names = (name for name in table.column_names if name.startswith("__index_level_"))
    return [name for name in names if pa.types.is_integer(table[name].type)]

"""A table as columns of text, for jobs whose tables have millions of short rows."""

import codecs
import io
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from seqflow.errors import InputError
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

    def rows(self, kept: pa.Array) -> Self:
        """kept: the indices of the rows to keep."""
        columns, place = [column.take(kept) for column in self.columns], self.place
        return replace(self, columns=columns, place=lambda row: place(kept[row].as_py()))

    def quote(self, column: int, row: int) -> str:
        """A cell and where it is, for a message."""
        cell = self.columns[column][row].as_py()
        return f'{self.head.source}, {self.place(row)}, has "{cell[:40]}" in column "{self.head.titles[column][:40]}"'


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim_whitespace(column.fill_null(""))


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
            if found := _through_arrow(document, files[0], reading, expected):
                return found
    return Columnar.of(read_table(files, reading, expected))


def _through_arrow(document: Document, path: Path, reading: TableReading, expected: Collection[str]) -> Columnar | None:
    """Arrow reads the body of a large file, as the first lines lay it out. It leaves an untidy one to `read_table`."""
    try:
        if document.suffix == ".parquet":
            table = pq.ParquetFile(document.stream).read()
            return Columnar.of_arrow(document.name, table.drop_columns(_row_labels(table)))
        head = document.read(HEAD_BYTES)
        if len(head) < HEAD_BYTES or document.suffix not in (".csv", ".tsv", ".txt") or b"\0" in head:
            return None
        first = read_bytes(document, head[: head.rfind(b"\n") + 1], reading, expected)
        line = int(first.places[0].removeprefix("line "))
        names, rest = list(map(str, range(len(first.names)))), document.read(MAX_TABLE_BYTES)
        if len(rest) == MAX_TABLE_BYTES:
            raise InputError(f"{path} is over the limit for a table, which is {MAX_TABLE_BYTES / 1e9:g} GB.")
        table = pyarrow.csv.read_csv(
            io.BytesIO(head + rest),
            pyarrow.csv.ReadOptions(
                skip_rows=line - 1, column_names=names, encoding=codecs.lookup(reading.encoding).name
            ),
            pyarrow.csv.ParseOptions(delimiter=first.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except (pa.ArrowException, UnicodeError, LookupError):
        return None
    columns = list(map(_trimmed, table.columns))
    if first.has_header and pc.any(pc.equal(columns[-1], first.names[-1].strip() or "\0")).as_py():
        return None  # exports that were joined end to end
    if any(pc.any(pc.match_substring_regex(column, '["\n]')).as_py() for column in table.columns):
        return None  # a quote after a space, or a stray one
    return Columnar(first, columns, lambda row: f"line {line + row}")


def _row_labels(table: pa.Table) -> list[str]:
    """pandas stores the index of a filtered frame, which is only its old row numbers."""
    names = (name for name in table.column_names if name.startswith("__index_level_"))
    return [name for name in names if pa.types.is_integer(table[name].type)]

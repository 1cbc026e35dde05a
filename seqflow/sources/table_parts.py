"""Reading a table a part at a time, so that it need not fit in memory."""

from collections.abc import Collection, Iterator
from pathlib import Path

from seqflow.base.settings import TableReading
from seqflow.sources.table_files import read_parts
from seqflow.sources.table_formats import Asked
from seqflow.sources.tables import Table

PART_CHARACTERS = 8_000_000


def table_parts(
    files: list[Path], reading: TableReading, expected: Collection[str], lines: bool = True
) -> Iterator[Table]:
    """The rows of `read_table`. Only if there are none at all is the first part empty."""
    parts = (part.table for part in read_parts(files, Asked(reading, expected, lines, PART_CHARACTERS), is_held=False))
    first = next(parts)
    yield first if first.rows else next((part for part in parts if part.rows), first)
    del first
    yield from parts

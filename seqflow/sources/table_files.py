"""The one reader of every job's tables: a file, several with the same columns, or a folder a class."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path, PurePath
from urllib.parse import unquote

import pyarrow as pa

from seqflow.base.errors import InputError
from seqflow.base.settings import TableReading
from seqflow.sources.headers import name_key
from seqflow.sources.table_formats import Asked, Part, parts_of
from seqflow.sources.tables import MAX_TABLE_BYTES, Table
from seqflow.sources.tables import TABLE_SUFFIXES as TABLE_SUFFIXES
from seqflow.sources.text import describe, documents, pieces, survey

_SPLIT_FOLDERS = {"train", "test", "valid", "val", "dev"}
_PART_FILE = re.compile(r"part[-.]\d|data_\d|[0-9a-f]{8}.*\.parquet")


def read_table(files: list[Path], reading: TableReading, expected: Collection[str] = (), lines: bool = False) -> Table:
    return joined([part.table for part in read_parts(files, Asked(reading, expected, lines))], files)


def joined(tables: list[Table], files: list[Path]) -> Table:
    """The parts that `read_parts` gave, as one table."""
    if len(tables) == 1:
        return tables[0]
    names = max((table.names for table in tables), key=len)
    return replace(
        tables[0],
        source=describe(files),
        names=names,
        rows=[row + [""] * (len(names) - len(row)) for table in tables for row in table.rows],
        places=[place for table in tables for place in table.places],
        skipped=sum((table.skipped for table in tables), Counter[str]()),
    )


def read_parts(files: list[Path], asked: Asked, is_held: bool = True) -> Iterator[Part]:
    """Every part has the columns of the first. `is_held` says that the caller keeps them all in memory."""
    starts = survey(files, MAX_TABLE_BYTES if is_held else None)
    if not any(starts.values()):
        raise InputError(f"{describe(files)} is empty. Give a file that holds some rows.")
    root = PurePath(os.path.commonpath([path.parent for path in starts]))
    tabular = {path for path, start in starts.items() if path.suffix.lower() in TABLE_SUFFIXES or b"__label__" in start}
    if len(starts) > 1 and len(tabular) < len(starts) / 2:
        yield Part.of(_class_folders(files, root, asked.reading.encoding))
        return
    wanted, first = {path for path in tabular if starts[path]} or starts.keys(), None
    for document in (document for document in documents(files) if document.path in wanted):
        name = document.path.relative_to(root).as_posix()
        # Alone in its folder, only a file that a program named is sure to be a partition.
        added = partitions(document.path) if "/" in name or _PART_FILE.match(name) else {}
        for part in parts_of(document, asked):
            if len(starts) > 1 or added:
                part = _aligned(part, name, added, first)
            if not first:
                part.table.skipped += Counter({"file that is not a table": len(starts.keys() - (tabular or wanted))})
            first = first or replace(part.table, rows=[])
            yield part


def partitions(path: PurePath) -> dict[str, str]:
    """Spark and pandas keep a column in the names of folders, as in store=A/."""
    folders = list(takewhile(lambda folder: "=" in folder, reversed(path.parent.parts)))
    pairs = (folder.split("=", 1) for folder in reversed(folders))
    return {unquote(name): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for name, value in pairs}


def _aligned(part: Part, file: str, constants: dict[str, str], first: Table | None) -> Part:
    """One of several files: with `constants` as columns, and all of them in the order of the `first`."""
    table, place = part.table, part.place
    added = {name: value for name, value in constants.items() if name_key(name) not in map(name_key, table.names)}
    table = replace(table, names=[*added, *table.names], declared_width=table.declared_width + len(added))
    first = first or table
    own, wanted = ([name_key(title) for title in one.titles[: one.declared_width]] for one in (table, first))
    if sorted(own) != sorted(wanted):
        raise InputError(
            f"{table.source} has other columns than {first.source}. {table.listing()}\n"
            "Give files that have the same columns."
        )
    order = [*(range(len(own)) if own == wanted else map(own.index, wanted)), *range(len(own), len(table.names))]
    table.names = [*first.names[: len(own)], *table.names[len(own) :]]
    table.rows = [[cells[index] for index in order] for cells in ([*added.values(), *row] for row in table.rows)]
    table.places = [f"{where} of {file}" for where in table.places]
    if columns := part.columns:
        columns = [*(pa.chunked_array([pa.repeat(value, len(columns[0]))]) for value in added.values()), *columns]
    return Part(table, lambda row: f"{place(row)} of {file}", columns and [columns[index] for index in order])


def _class_folders(files: list[Path], root: PurePath, encoding: str) -> Table:
    """A row a file, labelled by the subfolder that it is in."""
    texts = {document.path.relative_to(root): "".join(pieces(document, encoding)) for document in documents(files)}
    folders = {path.parts[0] for path in texts if len(path.parts) > 1}
    if len({folder.lower() for folder in folders} & _SPLIT_FOLDERS) > 1 and any(len(path.parts) > 2 for path in texts):
        raise InputError(
            f"The folders in {root} are splits, not classes: {', '.join(sorted(folders))}.\n"
            "Name the training folder as DATA, and the others with --valid and --test."
        )
    records = [
        {"file": path.as_posix(), "label": path.parts[0] if folders else root.name, "text": text}
        for path, text in texts.items()
        if len(path.parts) > 1 or not folders
    ]
    table = Table.of_records(str(root), records, [record["file"] for record in records])
    table.skipped = +Counter({"file outside the class folders": len(texts) - len(records)})
    return table

"""One reader for every job's tables: CSV, TSV, Excel, Parquet, JSON Lines, fastText lines, a folder a class."""

import io
import json
import os
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path, PurePath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from seqflow.errors import InputError
from seqflow.settings import TableReading
from seqflow.sources.delimited import SEPARATORS, Grid, parse_delimited
from seqflow.sources.headers import find_header, name_key
from seqflow.sources.tables import Table, as_text, limit_columns
from seqflow.sources.text import Document, describe, documents, pieces

MAX_TABLE_BYTES = 2 * 10**9
TABLE_SUFFIXES = {".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".jsonl", ".ndjson", ".json"}
_FASTTEXT_LABEL = re.compile(r"(?:^|(?<=\s))__label__(\S+)\s*")
_DAMAGED = (zipfile.BadZipFile, zlib.error, KeyError, OSError, SyntaxError, ValueError)
_NO_SEPARATOR = "\x1f"
_SPLIT_FOLDERS = {"train", "test", "valid", "val", "dev"}


def within_limit(document: Document, room: int) -> bytes:
    if len(content := document.read(room + 1)) > room:
        raise InputError(f"With {document.name}, the table is over its limit of {MAX_TABLE_BYTES / 1e9:g} GB.")
    return content


def read_table(files: list[Path], reading: TableReading, expected: Collection[str] = (), lines: bool = False) -> Table:
    """`expected` names help to find the header. With `lines`, a file need have only one column, or be plain lines."""
    contents, size = [], 0
    for document in documents(files):
        contents.append((document, within_limit(document, MAX_TABLE_BYTES - size)))
        size += len(contents[-1][1])
    if not any(content.strip() for _, content in contents):
        raise InputError(f"{describe(files)} is empty. Give a file that holds some rows.")
    tabular = [(document, content) for document, content in contents if _is_tabular(document, content)]
    if len(contents) > 1 and len(tabular) < len(contents) / 2:
        return _class_folders(contents, reading.encoding)
    tables = [read_bytes(document, content, reading, expected, lines) for document, content in tabular or contents]
    table = _stacked(tables, describe(files))
    table.skipped += Counter({"file that is not a table": len(contents) - len(tables)})
    return table


def plain_lines(name: str, text: str) -> Table:
    return Table.of_records(name, [{"text": line} for line in text.removesuffix("\n").split("\n")])


def _is_tabular(document: Document, content: bytes) -> bool:
    return document.suffix in TABLE_SUFFIXES or b"__label__" in content[:100]


def _decoded(document: Document, content: bytes, encoding: str) -> str:
    return "".join(pieces(document._replace(stream=io.BytesIO(content)), encoding))


def read_bytes(
    document: Document, content: bytes, reading: TableReading, expected: Collection[str], lines: bool = False
) -> Table:
    name, suffix = document.name, document.suffix
    if suffix in (".xls", ".ods"):
        raise InputError(f"{name} is a kind of spreadsheet that seqflow does not read. Save it as .xlsx or .csv.")
    if suffix in (".xlsx", ".xlsm"):
        return _with_header(_sheet(name, content, reading.sheet), name, reading, expected, are_texts=False)
    if suffix == ".parquet":
        try:
            return Table.of_records(name, pq.ParquetFile(io.BytesIO(content)).read().to_pylist())
        except (pa.ArrowException, OSError):
            raise InputError(f"{name} is not a whole Parquet file. Write it again.") from None
    text = _decoded(document, content, reading.encoding)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _json_records(name, text)
    if suffix != ".csv" and _FASTTEXT_LABEL.search(text.lstrip().partition("\n")[0]):
        return _fasttext(name, text)
    first, second, *_ = [*text.split("\n", 2), ""]
    names = set(map(name_key, expected))
    if lines and name_key(first.strip('"')) in names:
        return _with_header(parse_delimited(text, name, _NO_SEPARATOR, is_certain=True), name, reading, expected)
    if (
        lines
        and suffix not in TABLE_SUFFIXES
        and not any(
            first.count(mark) == second.count(mark)
            and (mark == "\t" or " " not in first)
            and names <= set(map(name_key, first.split(mark)))
            for mark in SEPARATORS
        )
    ):
        return plain_lines(name, text)
    grid = parse_delimited(text, name, "\t" if suffix in (".tsv", ".tab") else ",")
    return _with_header(grid, name, reading, expected)


def _with_header(
    grid: Grid, name: str, reading: TableReading, expected: Collection[str], are_texts: bool = True
) -> Table:
    limit_columns(name, max(map(len, grid.rows), default=0))
    texts = grid.rows if are_texts else [[as_text(cell) for cell in row] for row in grid.rows]
    filled = [index for index, row in enumerate(texts) if any(map(str.strip, row))]
    if not filled:
        raise InputError(f"{name} is empty. Give a file that holds some rows.")
    header = find_header(texts, reading.header, expected)
    names = [] if header is None else texts[header]
    declared = len(names) or Counter(len(texts[index]) for index in filled).most_common(1)[0][0]
    body = range(filled[0] if header is None else header + 1, len(texts) if declared == 1 else filled[-1] + 1)
    # Exports that were joined end to end repeat their header.
    kept = [index for index in body if len(names) < 2 or texts[index] != names]
    above = sum(sum(map(bool, row)) > 1 for row in texts[: header or 0])
    width = max(declared, *(len(texts[index]) for index in filled if header is None or index >= header))
    return Table(
        name,
        names + [""] * (width - len(names)),
        [grid.rows[index] + [""] * (width - len(texts[index])) for index in kept],
        [f"line {grid.lines[index]}" for index in kept],
        declared,
        grid.separator.replace(_NO_SEPARATOR, ","),
        header is not None,
        +Counter({"repeated header": len(body) - len(kept), "above the header": above}),
    )


def _sheet(name: str, content: bytes, wanted: str | None) -> Grid:
    import openpyxl

    damaged = InputError(f"{name} is not an Excel workbook, is damaged, or has a password. Save it again as .xlsx.")
    try:
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_TABLE_BYTES:
            raise InputError(f"{name} unpacks to over {MAX_TABLE_BYTES / 1e9:g} GB, the limit for a table.")
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    except InputError:
        raise
    except _DAMAGED:
        raise damaged from None
    sheets = {}
    for sheet in workbook.worksheets:
        sheet.reset_dimensions()  # the size that a workbook states is often wrong
        is_wanted = name_key(sheet.title) == name_key(wanted) if wanted else sheet.sheet_state == "visible"
        try:
            rows = [list(row) for row in sheet.iter_rows(values_only=True)] if is_wanted else []
        except _DAMAGED:
            raise damaged from None
        if sum(any(cell is not None for cell in row) for row in rows) > 1:
            sheets[sheet.title] = rows
    if len(sheets) != 1:
        titles = ", ".join(f'"{title}"' for title in sheets or workbook.sheetnames)
        problem = "several sheets with data" if sheets else f"no {f'sheet {wanted!r} with ' if wanted else ''}data"
        raise InputError(f"{name} has {problem}. Its sheets are {titles}.\nChoose one with --sheet.")
    [rows] = sheets.values()
    width = max(map(len, rows))
    return Grid([row + [None] * (width - len(row)) for row in rows], list(range(1, len(rows) + 1)))


def _numbered_lines(text: str) -> Iterable[tuple[str, str]]:
    return ((f"line {number}", line) for number, line in enumerate(text.removesuffix("\n").split("\n"), start=1))


def _json_records(name: str, text: str) -> Table:
    """JSON Lines, or one array of objects."""
    records: list[Any] = []
    places = []
    for place, line in [("its array", text)] if text.lstrip().startswith("[") else _numbered_lines(text):
        try:
            value = json.loads(line) if line.strip() else []
            # A lone surrogate, left by cutting an emoji in half, is valid JSON but cannot be stored.
            if "\\ud" in line.lower():
                value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
        except (ValueError, RecursionError):
            value = None
        found = value if isinstance(value, list) else [value]
        if not all(isinstance(record, dict) for record in found):
            raise InputError(f'{name}, {place}, is not a JSON object. Write one a line, as in {{"text": "..."}}')
        places += [place] if isinstance(value, dict) else [f"row {number + 1}" for number in range(len(found))]
        records += found
    return Table.of_records(name, records, places)


def _fasttext(name: str, text: str) -> Table:
    places, lines = zip(*_numbered_lines(text), strict=True)
    records = [
        {"label": _FASTTEXT_LABEL.findall(line) or None, "text": _FASTTEXT_LABEL.sub("", line).strip()}
        for line in lines
    ]
    for record in records:
        record["label"] = as_text(record["label"])
    return Table.of_records(name, records, list(places))


def _class_folders(contents: list[tuple[Document, bytes]], encoding: str) -> Table:
    """A row a file, labelled by the subfolder that it is in."""
    root = PurePath(os.path.commonpath([document.path.parent for document, _ in contents]))
    paths = [document.path.relative_to(root) for document, _ in contents]
    folders = {path.parts[0] for path in paths if len(path.parts) > 1}
    if len({folder.lower() for folder in folders} & _SPLIT_FOLDERS) > 1 and any(len(path.parts) > 2 for path in paths):
        raise InputError(
            f"The folders in {root} are splits, not classes: {', '.join(sorted(folders))}.\n"
            "Name the training folder as DATA, and the others with --valid and --test."
        )
    records = [
        {
            "file": path.as_posix(),
            "label": path.parts[0] if folders else root.name,
            "text": _decoded(*content, encoding),
        }
        for path, content in zip(paths, contents, strict=True)
        if len(path.parts) > 1 or not folders
    ]
    table = Table.of_records(str(root), records, [record["file"] for record in records])
    table.skipped = +Counter({"file outside the class folders": len(paths) - len(records)})
    return table


def _stacked(tables: list[Table], source: str) -> Table:
    first = tables[0]
    if len(tables) == 1:
        return first
    rows, places = [], []
    for table in tables:
        keys = list(map(name_key, table.titles))
        if sorted(keys) != sorted(map(name_key, first.titles)):
            raise InputError(
                f"{table.source} has other columns than {first.source}. {table.listing()}\n"
                "Give files that have the same columns."
            )
        same_order = keys == list(map(name_key, first.titles))
        order = range(len(keys)) if same_order else [keys.index(name_key(title)) for title in first.titles]
        rows += [[row[place] for place in order] for row in table.rows]
        places += [f"{place} of {PurePath(table.source).name}" for place in table.places]
    skipped = sum((table.skipped for table in tables), Counter[str]())
    return Table(source, first.names, rows, places, first.declared_width, first.separator, first.has_header, skipped)

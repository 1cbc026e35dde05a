"""One document's table, a part at a time: CSV, TSV, Excel, Parquet, JSON Lines, fastText or plain lines."""

import io
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from seqflow.base.errors import InputError
from seqflow.base.settings import TableReading
from seqflow.sources.delimited import SEPARATORS, Grid, parse_delimited, stretches, tidy_columns
from seqflow.sources.headers import find_header, name_key
from seqflow.sources.metadata import metadata_end
from seqflow.sources.tables import MAX_TABLE_BYTES, TABLE_SUFFIXES, Table, as_text, limit_columns
from seqflow.sources.text import Document, pieces

_FASTTEXT_LABEL = re.compile(r"(?:^|(?<=\s))__label__(\S+)\s*")
_NO_SEPARATOR = "\x1f"


class Asked(NamedTuple):
    reading: TableReading
    expected: Collection[str] = ()
    """Names that help to find the header."""
    lines: bool = False
    """Whether a file need have only one column, or be plain lines."""
    size: int = MAX_TABLE_BYTES
    """About how many characters a part has."""
    arrow: bool = False
    """Whether rows may come as Arrow columns, which is far quicker."""


class Part(NamedTuple):
    table: Table
    place: Callable[[int], str]
    columns: list[pa.ChunkedArray] | None = None
    """The cells, if they are not in the table's rows."""

    @classmethod
    def of(cls, table: Table) -> "Part":
        return cls(table, table.places.__getitem__)


def parts_of(document: Document, asked: Asked) -> Iterator[Part]:
    name, suffix = document.name, document.suffix
    if suffix in (".xls", ".ods"):
        raise InputError(f"{name} is a kind of spreadsheet that seqflow does not read. Save it as .xlsx or .csv.")
    if suffix in (".xlsx", ".xlsm"):
        from seqflow.sources.workbooks import read_sheet

        rows = read_sheet(name, document.read(), asked.reading.sheet)
        texts = [list(map(as_text, row)) for row in rows]
        yield Part.of(_table(name, Grid(rows, range(1, len(rows) + 1)), texts, asked))
    elif suffix == ".parquet":
        yield _parquet(document, asked.arrow)
    elif suffix in (".jsonl", ".ndjson", ".json"):
        yield Part.of(_json_records(name, "".join(pieces(document, asked.reading.encoding))))
    else:
        yield from _text_parts(document, asked)


def _text_parts(document: Document, asked: Asked) -> Iterator[Part]:
    """The first part settles the format and the columns of the rest."""
    name, first = document.name, None
    for line, text in stretches(document, asked.reading.encoding, asked.size):
        if line == 1:
            is_fasttext = document.suffix != ".csv" and _FASTTEXT_LABEL.search(text.lstrip().partition("\n")[0])
            separator = _separator(text, document.suffix, asked)
        if is_fasttext or separator is None:
            records = [_fasttext(row) if is_fasttext else {"text": row} for row in text.removesuffix("\n").split("\n")]
            yield Part.of(Table.of_records(name, records, [f"line {line + row}" for row in range(len(records))]))
        elif first and asked.arrow and (columns := tidy_columns(text, separator, first.names)):
            part = replace(first, rows=[], places=[], skipped=Counter())
            yield Part(part, lambda row, line=line: f"line {line + row}", columns)  # type: ignore[misc]
        else:
            grid = parse_delimited(text, name, separator, "\t" if document.suffix in (".tsv", ".tab") else ",", line)
            table = _table(name, grid, grid.rows, asked, first)
            _restore_spaces(table, text, line)
            first, separator = first or replace(table, rows=[], places=[]), grid.separator
            yield Part.of(table)


def _restore_spaces(table: Table, text: str, first_line: int) -> None:
    """A space after a separator is padding, except in a text that has spilt out of its column."""
    if len(table.names) > (width := table.declared_width):
        lines = text.split("\n")
        for row, place in zip(table.rows, table.places, strict=True):
            if any(row[width:]) and '"' not in (line := lines[int(place.split()[1]) - first_line]):
                spilt = line.split(table.separator)[width:]
                row[width : width + len(spilt)] = spilt


def _separator(text: str, suffix: str, asked: Asked) -> str | None:
    """None for plain lines, and "" if it is yet to be worked out."""
    if asked.reading.separator or not asked.lines:
        return asked.reading.separator or ""
    (first, second, *_), names = [*text[:1_000_000].split("\n", 2), ""], set(map(name_key, asked.expected))
    if name_key(first.strip('"')) in names:
        return _NO_SEPARATOR
    is_table = suffix in TABLE_SUFFIXES or any(
        first.count(mark) == second.count(mark)
        and (mark == "\t" or " " not in first)
        and names <= set(map(name_key, first.split(mark)))
        for mark in SEPARATORS
    )
    return "" if is_table else None


def _table(name: str, grid: Grid, texts: list[list[str]], asked: Asked, first: Table | None = None) -> Table:
    """The rows under the header, or all of them if they go on from a `first` part."""
    limit_columns(name, max(map(len, texts), default=0))
    filled = [index for index, row in enumerate(texts) if any(map(str.strip, row))]
    if first:
        declared, start, above = first.declared_width, 0, 0
        names = first.names[:declared] if first.has_header else []
    elif not filled:
        raise InputError(f"{name} is empty. Give a file that holds some rows.")
    else:
        header = find_header(texts, asked.reading.header, asked.expected)
        if top := 0 if asked.lines or asked.reading.header == "yes" else metadata_end(texts, header, asked.expected):
            header = find_header([[]] * top + texts[top:], asked.reading.header, asked.expected)
        names, start = ([], max(filled[0], top)) if header is None else (texts[header], header + 1)
        declared = len(names) or Counter(len(texts[index]) for index in filled).most_common(1)[0][0]
        above = sum(sum(map(bool, row)) > 1 for row in texts[: header or top])
    body = range(start, len(texts) if declared == 1 else max(filled, default=-1) + 1)
    # Exports that were joined end to end repeat their header.
    kept = [index for index in body if len(names) < 2 or texts[index] != names]
    width = max([declared, *(len(texts[index]) for index in filled if index >= start)])
    return Table(
        name,
        names + [""] * (width - len(names)),
        [grid.rows[index] + [""] * (width - len(texts[index])) for index in kept],
        [f"line {grid.lines[index]}" for index in kept],
        declared,
        grid.separator.replace(_NO_SEPARATOR, ","),
        bool(names),
        +Counter({"repeated header": len(body) - len(kept), "above the header": above}),
    )


def _parquet(document: Document, as_arrow: bool) -> Part:
    try:
        found = pq.ParquetFile(io.BytesIO(document.read())).read()
    except (pa.ArrowException, OSError):
        raise InputError(f"{document.name} is not a whole Parquet file. Write it again.") from None
    # pandas stores the index of a filtered frame, which is only its old row numbers.
    indexes = [own for own in found.schema if own.name.startswith("__index_level_")]
    found = found.drop_columns([own.name for own in indexes if pa.types.is_integer(own.type)])
    table = Table.of_records(document.name, [] if as_arrow else found.to_pylist(), names=found.column_names)
    return Part(table, lambda row: f"row {row + 1}", found.columns if as_arrow else None)


def _json_records(name: str, text: str) -> Table:
    """JSON Lines, or one array of objects."""
    records: list[Any] = []
    places, is_array = [], text.lstrip().startswith("[")
    for number, line in enumerate([text] if is_array else text.split("\n"), start=1):
        place = "its array" if is_array else f"line {number}"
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
        places += [place] if isinstance(value, dict) else [f"row {row + 1}" for row in range(len(found))]
        records += found
    return Table.of_records(name, records, places)


def _fasttext(line: str) -> dict[str, str]:
    return {"label": as_text(_FASTTEXT_LABEL.findall(line)), "text": _FASTTEXT_LABEL.sub("", line).strip()}

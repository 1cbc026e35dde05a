"""Reading a table a part at a time, so that it need not fit in memory."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from seqflow.errors import InputError
from seqflow.settings import TableReading
from seqflow.sources.table_files import (
    MAX_TABLE_BYTES,
    TABLE_SUFFIXES,
    plain_lines,
    read_bytes,
    read_table,
    within_limit,
)
from seqflow.sources.tables import Table
from seqflow.sources.text import ARCHIVES, Document, documents, pieces

PART_CHARACTERS = 8_000_000


def table_parts(
    files: list[Path], reading: TableReading, expected: Collection[str], lines: bool = True
) -> Iterator[Table]:
    """The rows of `read_table`, a part at a time if it is one file of text."""
    if len(files) == 1 and not files[0].name.lower().endswith(ARCHIVES):
        for document in documents(files):
            yield from document_parts(document, reading, expected, lines)
    else:
        yield read_table(files, reading, expected, lines)


def document_parts(
    document: Document, reading: TableReading, expected: Collection[str], lines: bool = True
) -> Iterator[Table]:
    """Each later part is read as a file of its own, under the lines that the first began with."""
    if document.suffix in TABLE_SUFFIXES - {".csv", ".tsv", ".tab"}:
        yield read_bytes(document, within_limit(document, MAX_TABLE_BYTES), reading, expected, lines)
        return
    texts, plain = _whole_records(document, reading.encoding), reading.model_copy(update={"encoding": "utf-8"})
    if not (text := next(texts, "")).strip():
        raise InputError(f"{document.name} is empty. Give a file that holds some rows.")
    yield (first := read_bytes(document, text.encode(), plain, expected, lines))
    top, passed = "", text.count("\n")
    if first.places and first.places[0].startswith("line "):
        top = "".join(line + "\n" for line in text.split("\n", int(first.places[0][5:]) - 1)[:-1])
    plain = plain.model_copy(update={} if first.has_header else {"header": "no"})
    for text in texts:
        if first.places[0].startswith("row "):  # plain lines
            yield plain_lines(document.name, text)
            continue
        part = document._replace(name=f"{document.name} (counting from line {passed - top.count(chr(10)) + 1:,})")
        yield read_bytes(part, (top + text).encode(), plain, [*expected, *filter(None, first.names)], lines)
        passed += text.count("\n")


def _whole_records(document: Document, encoding: str) -> Iterator[str]:
    """Stretches that end between two lines with text, outside any quotes."""
    held = ""
    for piece in pieces(document, encoding, PART_CHARACTERS):
        if held and (cut := _last_record(held)):
            yield held[:cut]
            held = held[cut:]
        if len(held := held + piece) > MAX_TABLE_BYTES:
            raise InputError(f"{document.name} has a quote that does not close, or a row that is far too long.")
    yield held


def _last_record(text: str) -> int:
    """Where one of the last records starts, or 0."""
    end, quotes = len(text), text.count('"')
    while end > max(len(text) - 1_000_000, 0):
        start = text.rfind("\n", 0, end - 1) + 1
        quotes, end = quotes - text.count('"', start, end), start
        before = text[text.rfind("\n", 0, max(start - 1, 0)) + 1 : start]
        if quotes % 2 == 0 and re.search(r"\w", before) and re.match(r"[^\n\w]*\w", text[start : start + 200]):
            return start
    return 0

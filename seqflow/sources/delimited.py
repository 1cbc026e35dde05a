"""Cutting CSV and TSV text into rows of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from seqflow.base.errors import InputError
from seqflow.sources.tables import MAX_TABLE_BYTES
from seqflow.sources.text import PIECE_CHARACTERS, Document, pieces

SEPARATORS = "\t;|,"
MAX_CELL_CHARACTERS = 10_000_000
_SAMPLE_ROWS = 200

csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))


class Grid(NamedTuple):
    rows: list[list[str]]
    lines: Sequence[int]
    """Where each row starts in its file."""
    separator: str = ","


def stretches(document: Document, encoding: str, size: int) -> Iterator[tuple[int, str]]:
    """Whole rows, about `size` characters at a time, each with the number of its first line."""
    held, length, line = list[str](), 0, 1
    for piece in pieces(document, encoding, min(size, PIECE_CHARACTERS)):
        if length >= size and (cut := _last_row(text := "".join(held))):
            held, length, text = [text[cut:]], length - cut, text[:cut]
            yield line, text
            line += text.count("\n")
        elif length >= size:
            size += length // 2  # so that a long way to the next cut is not searched again for every piece
        held.append(piece)
        if (length := length + len(piece)) > MAX_TABLE_BYTES:
            raise InputError(f"{document.name} has a quote that does not close, or a row that is far too long.")
    held = ["".join(held)]
    yield line, held.pop()


def _last_row(text: str) -> int:
    """Where one of the last rows starts, between two lines with text and outside any quotes; or 0."""
    end, quotes = len(text), text.count('"')
    while end > max(len(text) - 1_000_000, 0):
        start = text.rfind("\n", 0, end - 1) + 1
        quotes, end = quotes - text.count('"', start, end), start
        before = text[text.rfind("\n", 0, max(start - 1, 0)) + 1 : start]
        if quotes % 2 == 0 and re.search(r"\w", before) and re.match(r"[^\n\w]*\w", text[start : start + 200]):
            return start
    return 0


def tidy_columns(text: str, separator: str, names: list[str]) -> list[pa.ChunkedArray] | None:
    """Through Arrow, unless a row is of another width, has a stray quote or a line break, or repeats the header."""
    numbers = list(map(str, range(len(names))))
    try:
        columns: list[pa.ChunkedArray] = pyarrow.csv.read_csv(
            pa.py_buffer(text.encode()),
            pyarrow.csv.ReadOptions(column_names=numbers, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(numbers, pa.string())),
        ).columns
    except ValueError:
        return None
    found = [pc.match_substring(cells, mark) for cells in columns if '"' in text for mark in '"\n']
    found.append(pc.equal(pc.utf8_trim_whitespace(columns[-1]), names[-1].strip() or "\0"))
    return None if any(pc.any(cells).as_py() for cells in found) else columns


def parse_delimited(text: str, name: str, separator: str, likely: str, line: int = 1) -> Grid:
    """Without a `separator`, it is the one that the text shows, or else `likely`. The text starts on `line`."""
    if hint := re.match(r'"?sep=(.)"?\n', text):  # Excel's own way of saying it
        separator, text = separator or hint[1], "\n" + text[hint.end() :]
    separator = separator or _separator_of(text[:500_000]) or likely
    try:
        grid = _parse(text, separator, name, line, strict=True)
        _refuse_swallowed_rows(grid, text, name)
    except InputError:
        if separator == "\t":
            return _unquoted(text, line)  # spreadsheets quote their TSV, but a plain one has no quoting at all
        # A stray quote does no harm as long as it swallows no line.
        grid = _parse(text, separator, name, line, strict=False)
        if any("\n" in cell for row in grid.rows for cell in row):
            raise
    return grid


def _separator_of(sample: str) -> str | None:
    """The mark that most rows agree on. A tie goes to the one that is rarer in text, and tabs are very rare."""
    shares = {mark: _share_that_agree(sample, mark) for mark in SEPARATORS}
    best = "\t" if shares["\t"] > 0.9 else max(shares, key=shares.__getitem__)
    return best if shares[best] > 0.5 else None


def _refuse_swallowed_rows(grid: Grid, text: str, name: str) -> None:
    """Two stray quotes make valid CSV, with the rows between them in one cell.

    It shows where such a cell's first line ends, or its last line starts, with a value of that outer column.
    """
    if len(grid.rows) >= text.count("\n"):
        return
    firsts, lasts = ({row[place].strip() for row in grid.rows if len(row) > 1} - {""} for place in (0, -1))
    for row, line in zip(grid.rows, grid.lines, strict=True):
        for place, cell in enumerate(row):
            if "\n" not in cell:
                continue
            if grid.separator == "\t" and all("\t" in part for part in cell.split("\n")[:-1]):
                raise _unclosed_quote(name, line)  # whole rows of dialogue, between one quote and another
            _, ends_in_cell, end = cell.partition("\n")[0].rpartition(grid.separator)
            start, starts_with_cell, _ = cell.rpartition("\n")[2].partition(grid.separator)
            if (
                (ends_in_cell and place < len(row) - 1 and end.strip() in lasts)
                or (starts_with_cell and place > 0 and start.strip() in firsts)
                or (ends_in_cell and starts_with_cell and grid.separator == "\t")
            ):
                raise _unclosed_quote(name, line)


def _unclosed_quote(name: str, line: int) -> InputError:
    return InputError(
        f"{name}, line {line}, has a quote that does not close where its cell ends.\n"
        'Put the whole cell in quotes, and write each quote inside it twice ("").'
    )


def _share_that_agree(sample: str, separator: str) -> float:
    """Of the first rows, the share that have the commonest number of cells, if that is two or more."""
    reader = csv.reader(io.StringIO(sample), delimiter=separator, skipinitialspace=True)
    shares = [0.0]
    for rows in (islice(reader, _SAMPLE_ROWS), _unquoted(sample).rows[:_SAMPLE_ROWS] * (separator == "\t")):
        widths = Counter(len(row) for row in rows if row)
        shares += [count / widths.total() for width, count in widths.items() if width > 1]
    return max(shares)


def _parse(text: str, separator: str, name: str, first_line: int, strict: bool) -> Grid:
    # Not through StringIO, which would copy the text at four bytes a character.
    source = (line[0] for line in re.finditer(r"[^\n]+\n?|\n", text))
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=strict)
    rows, lines = [], [first_line]
    try:
        for row in reader:
            rows.append(row)
            lines.append(reader.line_num + first_line)
    except csv.Error as error:
        if "field limit" in str(error):
            raise InputError(
                f"{name}, line {lines[-1]}, has a cell of over {MAX_CELL_CHARACTERS:,} characters, which is the "
                "limit.\nCheck for a quote that does not close."
            ) from None
        raise _unclosed_quote(name, lines[-1]) from None
    return Grid(rows, lines[:-1], separator)


def _unquoted(text: str, first_line: int = 1) -> Grid:
    rows = [line.split("\t") if line else [] for line in text.removesuffix("\n").split("\n")]
    return Grid(rows, range(first_line, first_line + len(rows)), "\t")

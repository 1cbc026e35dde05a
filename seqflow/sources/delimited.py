"""Cutting CSV and TSV text into rows of cells."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

from seqflow.errors import InputError

SEPARATORS = "\t;,|"
MAX_CELL_CHARACTERS = 10_000_000
_SAMPLE_ROWS = 200

csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))


class Grid(NamedTuple):
    rows: list[list[str]]
    lines: list[int]
    """Where each row starts in its file."""
    separator: str = ","


def parse_delimited(text: str, name: str, likely: str) -> Grid:
    """`likely` is the separator that the file's name suggests. It wins a tie."""
    if hint := re.match(r'"?sep=(.)"?\n', text):  # Excel's own way of saying it
        separator, text = hint[1], "\n" + text[hint.end() :]
    else:
        shares = {candidate: _share_that_agree(text[:500_000], candidate) for candidate in likely + SEPARATORS}
        # Tabs are rare in text, so one on nearly every row settles it.
        separator = "\t" if shares["\t"] > 0.9 else max(shares, key=shares.__getitem__)
        separator = separator if shares[separator] > 0.5 else likely
    try:
        quoted = _parse(text, separator, name, strict=True)
    except InputError:
        if separator == "\t":
            return _unquoted(text)
        # A stray quote does no harm as long as it swallows no line.
        lenient = _parse(text, separator, name, strict=False)
        if any("\n" in cell for row in lenient.rows for cell in row):
            raise
        return lenient
    if separator == "\t" and len(quoted.rows) < text.count("\n"):
        # Spreadsheets quote a cell that has a line break. In a plain TSV, every line is whole by itself.
        plain = _unquoted(text)
        if len({len(row) for row in plain.rows if row}) == 1:
            return plain
    return quoted


def _share_that_agree(sample: str, separator: str) -> float:
    """Of the first rows, the share that have the commonest number of cells, if that is two or more."""
    reader = csv.reader(io.StringIO(sample), delimiter=separator, skipinitialspace=True)
    shares = [0.0]
    for rows in (islice(reader, _SAMPLE_ROWS), _unquoted(sample).rows[:_SAMPLE_ROWS] * (separator == "\t")):
        widths = Counter(len(row) for row in rows if row)
        shares += [count / widths.total() for width, count in widths.items() if width > 1]
    return max(shares)


def _parse(text: str, separator: str, name: str, strict: bool) -> Grid:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    rows, lines = [], [1]
    try:
        for row in reader:
            rows.append(row)
            lines.append(reader.line_num + 1)
    except csv.Error as error:
        if "field limit" in str(error):
            raise InputError(
                f"{name}, line {lines[-1]}, has a cell of over {MAX_CELL_CHARACTERS:,} characters, which is the "
                "limit.\nCheck for a quote that does not close."
            ) from None
        raise InputError(
            f"{name}, line {lines[-1]}, has a quote that does not close where its cell ends.\n"
            'Put the whole cell in quotes, and write each quote inside it twice ("").'
        ) from None
    return Grid(rows, lines[:-1], separator)


def _unquoted(text: str) -> Grid:
    rows = [line.split("\t") if line else [] for line in text.removesuffix("\n").split("\n")]
    return Grid(rows, list(range(1, len(rows) + 1)), "\t")

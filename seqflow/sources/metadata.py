"""Lines about an export that stand above rows with no header, and must be taken for neither."""

import re
from collections.abc import Collection
from itertools import takewhile

from seqflow.sources.headers import name_key

_TOP_ROWS, _BODY_ROWS = 6, 50
_FIELD = re.compile(r"#?\s*\w[\w ]{0,24}(: |=)\S.*")
_DATE = re.compile(r"\d{1,4}[./-]\d{1,2}[./-]\d{2,4}([ T][\d:.+Z]+)?")


def metadata_end(rows: list[list[str]], header: int | None, expected: Collection[str]) -> int:
    """The first row after them, or 0. Each has a mark that no row further down has."""
    if header is not None and set(map(name_key, rows[header])) & (set(map(name_key, expected)) | {"text", "label"}):
        return 0
    marks = [_marks([cell.strip() for cell in row]) for row in rows[: _TOP_ROWS + _BODY_ROWS]]
    if len(body := marks[_TOP_ROWS:]) < _TOP_ROWS or all("title" in own for own in body):
        return 0
    odd = [own - set().union(*body) for own in marks[:_TOP_ROWS]]
    if header is None and all(row and _DATE.fullmatch(row[0]) for row in rows[1:_BODY_ROWS]):
        odd[0] |= {"undated"} if len(rows[0]) == 2 and not re.search(r"\d", rows[0][0]) else set()
    # A blank line ends a block such as "Title,Our phrases" and "Date,2024-03-01", of which one odd line is proof.
    proof = [index for index, own in enumerate(odd) if own - {"title", "blank"}]
    block = next((index for index, own in enumerate(odd) if proof and index > proof[0] and "blank" in own), 0)
    end = block + len(list(takewhile(bool, odd[block:])))
    return end if proof and max(proof[0], header or 0) < end else 0


def _marks(cells: list[str]) -> set[str]:
    filled = list(filter(None, cells))
    if len(filled) < 2:
        return {"title" if filled else "blank"}
    dates = [place for place, cell in enumerate(cells) if _DATE.fullmatch(cell)]
    marks = {f"date in {dates[0]}"} if len(dates) == 1 and dates[0] else set()  # several name a wide table's columns
    return marks | ({"fields"} if all(map(_FIELD.fullmatch, filled)) else set())

"""Finding a table's header, under whatever title stands above it."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal

Header = Literal["auto", "yes", "no"]

_COMMON_NAMES = """
    id text label labels class category target sentiment rating stars score review comment message body subject
    title sentence content description question date time value source
"""
COMMON_NAMES = frozenset(_COMMON_NAMES.split())
_TOP_ROWS, _BODY_ROWS = 12, 2000
_NUMBER_OR_DATE = re.compile(r"[-+$€£]?\s*\d[\d\s.,:/TZ+%-]*")


def name_key(name: str) -> str:
    """Names match whatever their case and spacing."""
    return " ".join(name.casefold().replace("_", " ").split())


def is_number_or_date(cell: str) -> bool:
    return bool(_NUMBER_OR_DATE.fullmatch(cell.strip()))


def find_header(rows: Sequence[Sequence[str]], header: Header, expected: Collection[str]) -> int | None:
    """The header's row, or None if the data starts at once. `expected` are names that the user or a model gave."""
    filled = [index for index, row in enumerate(rows[:_BODY_ROWS]) if any(cell.strip() for cell in row)]
    if header == "no" or not filled:
        return None
    cells = {index: [name_key(cell) for cell in rows[index]] for index in filled}
    # From all along the table, since it may be sorted by label. A header that is repeated counts once.
    sample = [*rows[:: len(rows) // _BODY_ROWS + 1], *(rows[index] for index in filled[:_TOP_ROWS])]
    body = {tuple(name_key(cell[:100]) for cell in row) for row in sample}
    columns = [_Column([row[place] for row in body if place < len(row)]) for place in range(max(map(len, body)))]
    typical_cells = Counter(sum(map(bool, row)) for row in cells.values()).most_common(1)[0][0]
    names = COMMON_NAMES | set(map(name_key, expected))

    stands_out = None
    for index in filled[:_TOP_ROWS]:
        pairs = [(cell, column) for cell, column in zip(cells[index], columns, strict=False) if cell]
        if len(pairs) < min(typical_cells, 2):
            continue  # a title
        if any(cell in names and not column.repeats(cell) for cell, column in pairs):
            return index
        if any(column.fits(cell) for cell, column in pairs):
            break
        if any(column.is_regular for _, column in pairs) and (stands_out is None or len(pairs) >= typical_cells):
            stands_out = index
    if stands_out is None and header == "yes":
        return filled[0]
    return stands_out


class _Column:
    """What a column's cells are like: numbers, a few values over and over, or neither."""

    def __init__(self, cells: list[str]) -> None:
        self.counts = Counter(filter(None, cells))
        total = self.counts.total()
        self.is_numeric = sum(count for cell, count in self.counts.items() if is_number_or_date(cell)) > 0.7 * total
        # Where many values occur once, one more says nothing.
        self.is_regular = self.is_numeric or sum(count for count in self.counts.values() if count > 1) > 0.8 * total

    def repeats(self, cell: str) -> bool:
        return self.counts[cell] > max(3, self.counts.total() / 50)

    def fits(self, cell: str) -> bool:
        return is_number_or_date(cell) if self.is_numeric else self.counts[cell] > 1

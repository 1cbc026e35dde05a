"""Finding a table's header, under whatever title stands above it."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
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
    known = set(map(name_key, expected))

    scores: dict[int, int] = {}
    is_under_titles = True
    for previous, index in pairwise([-1, *filled[:_TOP_ROWS]]):
        pairs = [(cell, column) for cell, column in zip(cells[index], columns, strict=False) if cell]
        if len(pairs) < min(typical_cells, 2):
            continue  # a title
        named = sum(2 if cell in known else cell in COMMON_NAMES for cell, column in pairs if not column.repeats(cell))
        like_data = sum(column.fits(cell) for cell, column in pairs)
        if like_data and named <= like_data:
            break
        stands_out = any(column.is_regular for _, column in pairs) or _is_terse(pairs)
        # Rows as wide as the data are passed over only for a header that is set apart, or is plain to see.
        is_set_apart = index > previous + 1 and len(pairs) > 1
        if (named or stands_out) and (is_under_titles or is_set_apart or (named > 1 and len(pairs) > 1)):
            scores[index] = named + stands_out + is_set_apart - sum(is_number_or_date(cell) for cell, _ in pairs)
        is_under_titles = False
    # Of equals, the last is nearest to the data.
    best = max(reversed(scores), key=scores.__getitem__, default=None)
    return filled[0] if best is None and header == "yes" else best


class _Column:
    """What a column's cells are like: numbers, a few values over and over, or neither."""

    def __init__(self, cells: list[str]) -> None:
        self.counts = Counter(filter(None, cells))
        total = self.counts.total()
        self.is_numeric = sum(count for cell, count in self.counts.items() if is_number_or_date(cell)) > 0.7 * total
        # Where many values occur once, one more says nothing.
        self.is_regular = self.is_numeric or sum(count for count in self.counts.values() if count > 1) > 0.8 * total
        self.is_prose = total > 1 and sum(len(cell.split()) > 2 for cell in self.counts) >= 0.9 * (len(self.counts) - 1)

    def repeats(self, cell: str) -> bool:
        return self.counts[cell] > max(3, self.counts.total() / 50)

    def fits(self, cell: str) -> bool:
        return is_number_or_date(cell) if self.is_numeric else self.counts[cell] > 1


def _is_terse(pairs: list[tuple[str, _Column]]) -> bool:
    """Whether a row has only a word or two in each cell, above a column that is otherwise sentences."""
    return all(re.fullmatch(r"[\w-]+( [\w-]+)?", cell) for cell, _ in pairs) and any(c.is_prose for _, c in pairs)

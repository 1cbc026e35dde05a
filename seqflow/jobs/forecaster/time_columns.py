"""Times that a table keeps in several columns: a year beside a quarter, month or week, or a date beside a clock."""

import re
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from seqflow.sources.columnar import Columnar
from seqflow.sources.periods import IN_A_YEAR, read_periods, unit_of_numbers
from seqflow.sources.time_words import MONTHS, heading_unit

CLOCK = re.compile(r"\d\d?(:\d\d(:\d\d)?|\.\d\d\.\d\d)( ?[AaPp][Mm])?")
MIDNIGHT = r"[ T]00:00(:00)?(\.0+)?$"
"""How a spreadsheet's bare date reads."""


def _distinct(cells: list[str]) -> list[str]:
    return list(dict.fromkeys(cell.removesuffix(".0") for cell in cells if cell))


def are_years(cells: list[str], heading: str) -> bool:
    """2019, FY19 or 2018/19. Under another heading they must follow one another, as amounts do not."""
    cells, is_headed = _distinct(cells), heading_unit(heading) == "year"
    periods = read_periods([f"FY{cell}" if is_headed and len(cell) == 2 else cell for cell in cells])
    years = {one.year for one in periods if one and one.year and one.unit == "year"}
    return len(years) > 0.7 * len(cells) and (is_headed or 1 < len(years) > 0.9 * (max(years) - min(years)))


def part_of_year(cells: list[str], heading: str) -> str:
    """Which part of a year the cells are, if any: half, quarter, month or week."""
    periods, headed = read_periods(_distinct(cells)), heading_unit(heading)
    parts = [one for one in periods if one and not one.year]
    if len(parts) <= 0.6 * len(periods):
        return ""
    unit, count = Counter(one.unit for one in parts).most_common(1)[0]
    is_headed = headed in ("half", "quarter", "month", "week", "period")
    if not unit:
        numbers = [one.number for one in parts if not one.unit]
        unit = unit_of_numbers(2 * numbers, heading)
        return unit if is_headed and max(numbers) <= IN_A_YEAR[unit] + 1 else ""
    # P1, P2 and P3 may as well be products.
    is_whole_year = count == IN_A_YEAR[unit] > 2 or count > 51
    return unit if is_headed or is_whole_year or any(one.is_named for one in parts) else ""


def joined_times(table: Columnar, places: list[int]) -> pa.ChunkedArray:
    """Date and Time, or Year, Month and Day, as one text."""
    if len(places) == 1:
        return table.columns[places[0]]
    titles, cells = table.head.titles, {place: pc.unique(table.columns[place])[:500].to_pylist() for place in places}
    year = next((place for place in places if are_years(cells[place], titles[place])), None)
    rest = [place for place in places if place != year]
    if year is None:
        first, marks = pc.replace_substring_regex(table.columns[rest.pop(0)], MIDNIGHT, ""), [" ", ":"]
    else:
        # A pivot table writes a year only on its first row.
        first = pc.fill_null_forward(pc.if_else(pc.equal(table.columns[year], ""), None, table.columns[year]))
        first = pc.replace_substring_regex(first.fill_null(""), r"\.0$", "")
        first, marks = pc.replace_substring_regex(first, r"^(\d\d)$", r"Y\1"), ["-", "-", " ", ":"]
        if len(rest) == 1 and (unit := part_of_year(cells[rest[0]], titles[rest[0]])):
            parts = [
                MONTHS[one.number - 1].title()
                if one and one.is_named
                else f"{one.unit or unit} {one.number}"
                if one
                else "?"
                for one in read_periods([cell.removesuffix(".0") for cell in cells[rest[0]]])
            ]
            part = pa.array(parts).take(pc.index_in(table.columns[rest[0]], pa.array(cells[rest[0]])))
            joined = pc.binary_join_element_wise(first, part.fill_null("?"), " ")
            return pc.if_else(pc.ends_with(joined, "?"), table.columns[rest[0]], joined)
    for place, mark in zip(rest, marks, strict=False):
        padded = pc.replace_substring_regex(table.columns[place], r"^(\d)$", r"0\1")
        first = pc.binary_join_element_wise(first, padded, mark)
    return pc.replace_substring_regex(pc.utf8_trim(first, " -:"), r"( \d\d)$", r"\1:00")

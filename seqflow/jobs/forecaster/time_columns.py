"""Times that a table keeps in several columns: a year beside a quarter, month or week, or a date beside a clock."""

import contextlib
import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seqflow.base.errors import InputError
from seqflow.sources.columnar import Columnar, filled_down
from seqflow.sources.periods import IN_A_YEAR, read_periods, unit_of_numbers
from seqflow.sources.time_words import MONTHS, heading_unit, zone_offsets
from seqflow.sources.times import read_times

_UNTIL = r" ?[-–] ?\d\d?:\d\d$"
CLOCK = re.compile(rf"\d\d?(:\d\d(:\d\d)?|\.\d\d\.\d\d)( ?[AaPp][Mm])?({_UNTIL})?")
MIDNIGHT = r"[ T]00:00(:00)?(\.0+)?$"
"""How a spreadsheet's bare date reads."""


def _distinct(cells: list[str]) -> list[str]:
    return list(dict.fromkeys(cell.removesuffix(".0") for cell in cells if cell))


def which_are_dates(cells: list[str]) -> NDArray[np.bool_]:
    with contextlib.suppress(InputError):
        times = read_times(pa.chunked_array([cells], pa.string()), "", usual="day-first")
        return times.is_read[times.rows] & times.are_dates
    return np.zeros(len(cells), bool)


def are_years(cells: list[str], heading: str) -> bool:
    """2019, FY19 or 2018/19. Under another heading they must follow one another, as amounts do not."""
    cells, is_headed = _distinct(cells), heading_unit(heading) == "year"
    if len(short := [cell for cell in cells if len(cell) < 12 and re.search(r"\d\d", cell)]) > max(len(cells) - 10, 2):
        cells = short  # a title and footnotes stand in the first column too
    periods = read_periods([f"FY{cell}" if is_headed and len(cell) == 2 else cell for cell in cells])
    years = {one.year for one in periods if one and one.year and one.unit == "year"}
    return len(years) > 0.7 * len(cells) and (is_headed or 1 < len(years) > 0.9 * (max(years) - min(years)))


def are_zones(cells: list[str]) -> bool:
    """CET and CEST, or +01:00 and +02:00."""
    names = {cell for cell in cells if not re.fullmatch(r"(UTC|GMT)?[+-]\d\d:?\d\d|(UTC|GMT)[+-]\d\d?", cell)}
    return all(map(str.isupper, names)) and len(zone_offsets(names)) == len(names)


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
    if are_zones(_distinct(cells[places[-1]])):
        return pc.binary_join_element_wise(joined_times(table, places[:-1]), table.columns[places[-1]], " ")
    year = next((place for place in places if are_years(cells[place], titles[place])), None)
    rest = [place for place in places if place != year]
    if year is None:
        first, marks = pc.replace_substring_regex(table.columns[rest.pop(0)], MIDNIGHT, ""), [" ", ":"]
    else:
        first = pc.replace_substring_regex(filled_down(table.columns[year]), r"\.0$", "")
        first, marks = pc.replace_substring_regex(first, r"^(\d\d)$", r"Y\1"), ["-", "-", " ", ":"]
        if len(rest) == 1 and (unit := part_of_year(cells[rest[0]], titles[rest[0]])):
            return _with_part(first, table.columns[rest[0]], cells[rest[0]], unit)
    for place, mark in zip(rest, marks, strict=False):
        start = pc.replace_substring_regex(table.columns[place], f"(:\\d\\d){_UNTIL}", r"\1")
        first = pc.binary_join_element_wise(first, pc.replace_substring_regex(start, r"^(\d)$", r"0\1"), mark)
    return pc.replace_substring_regex(pc.utf8_trim(first, " -:"), r"( \d\d)$", r"\1:00")


def _with_part(years: pa.ChunkedArray, parts: pa.ChunkedArray, distinct: list[str], unit: str) -> pa.ChunkedArray:
    """As in "2024 March" or "2024 week 7". A cell that is no part of a year stays as it is."""
    periods = read_periods([cell.removesuffix(".0") for cell in distinct])
    names = [
        one and (MONTHS[one.number - 1].title() if one.is_named else f"{one.unit or unit} {one.number}")
        for one in periods
    ]
    spelt = pa.array(names, pa.string()).take(pc.index_in(parts, pa.array(distinct)))
    return pc.coalesce(pc.binary_join_element_wise(years, spelt, " "), parts)

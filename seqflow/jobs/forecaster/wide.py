"""Turning a table with a column for each time into one with a row for each."""

import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqflow.jobs.forecaster.config import SeriesReading
from seqflow.jobs.forecaster.time_columns import CLOCK, MIDNIGHT, are_years, part_of_year, which_are_dates
from seqflow.jobs.forecaster.totals import is_total
from seqflow.sources.columnar import Columnar, matches, stacked
from seqflow.sources.headers import name_key
from seqflow.sources.numbers import share_of_numbers
from seqflow.sources.periods import read_periods
from seqflow.sources.time_words import FOOTNOTE, WORD, folded, is_fiscal, units
from seqflow.sources.times import COUNTED

_TOP_ROWS = 12


class _Headings(NamedTuple):
    row: int
    """-1 for the table's own names."""
    titles: list[str]
    times: list[str]
    """The titles, as times can be read from them."""
    unit: str
    places: list[int]
    labels: list[int]


def unpivoted(table: Columnar, reading: SeriesReading, was_wide: bool) -> tuple[Columnar, str] | None:
    """The table with its headings as a column of times beside one called "value", and a note. None if it is long."""
    if reading.time == ["none"] or not (headings := _find_headings(table, reading, 1 if was_wide else 3)):
        return None
    row, titles, times, unit, places, labels = headings
    if {name_key(titles[place]) for place in places} & set(map(name_key, reading.target + reading.time)):
        return None

    count, width = len(table) - row - 1, len(places)
    rows, across = np.divmod(np.arange(count * width), width)
    if unit == "year":  # in order of time, which shows where a fiscal year turns
        across, rows = np.divmod(np.arange(count * width), count)
    values = stacked(table.columns[place][row + 1 :] for place in places)
    columns = [table.columns[place].take(rows + row + 1) for place in labels]
    columns += [pa.chunked_array([[times[place] for place in places]]).take(across), values.take(across * count + rows)]
    names = ["" if name_key(titles[place]) in (unit, "value") else titles[place] for place in labels] + [unit, "value"]
    long = Columnar(
        replace(table.head, names=names, rows=[], places=[], declared_width=len(names), has_header=True),
        columns,
        lambda index: f'{table.place(int(rows[index]) + row + 1)} under "{times[places[across[index]]]}"',
    )
    if labels:  # a row of units has neither a label nor a digit
        is_labelled = np.any([~long.blank(place) for place in range(len(labels))], 0)
        long.keep(is_labelled | matches(columns[-1], r"^\PL*\d"))
    note = f"The {width:,} columns from {times[places[0]]} to {times[places[-1]]} were read as times."
    others = [title for place, title in enumerate(titles) if title and place not in (*labels, *places)]
    return long, note + f" Columns left out: {', '.join(others[:5])}{' and more' * (len(others) > 5)}." * bool(others)


def _find_headings(table: Columnar, reading: SeriesReading, least: int) -> _Headings | None:
    """Headings that are numbers or dates pass for data, so they may be among the first rows."""
    names, above = [name.strip() for name in table.head.names], [""] * len(table.columns)
    for row in range(-1, 0 if sum(map(bool, names)) > len(names) / 2 else min(_TOP_ROWS, len(table) - 1)):
        titles = names if row < 0 else [cells[row].as_py() for cells in table.columns]
        times = _without_measure(_under_years(above, [re.sub(FOOTNOTE, "", title) for title in titles]))
        unit, places = _times_across(times, least)
        above, below = titles, [cells[row + 1 : row + 400] for cells in table.columns]
        if places and _are_values(below, places, reading):
            labels = _labels(titles, places, below, reading)
            if _rows_suit(unit, places, labels, times, below):
                return _Headings(row, titles, times, unit, places, labels)
    return None


def _under_years(above: list[str], titles: list[str]) -> list[str]:
    """A pivot table writes each year once, above the first of its months or quarters."""
    year, joined = "", []
    for upper, title in zip(above, titles, strict=True):
        year = upper if re.fullmatch(r"(FY ?)?\d{4}|FY ?\d\d", upper) else "" if upper else year
        joined.append(f"{year} {title}" if year and re.match(r"[^\W\d]", title) else re.sub(MIDNIGHT, "", title))
    return joined


def _without_measure(titles: list[str]) -> list[str]:
    """In "Sales 2021-01", the word that most headings share is no part of the time."""
    for word, count in Counter(word for title in titles for word in set(WORD.findall(title))).items():
        is_shared = count > max(len(titles) / 2, 2) and len(word) > 2
        if is_shared and not (folded(word) in units() or is_fiscal(word) or any(read_periods([word]))):
            titles = [title.replace(word, "").strip(" _-:()") for title in titles]
    return titles


def _times_across(titles: list[str], least: int) -> tuple[str, list[int]]:
    """The kind of time that most headings are, and their places. Quarters among months are subtotals."""
    kinds: dict[str, list[int]] = {"hour": [place for place, title in enumerate(titles) if CLOCK.fullmatch(title)]}
    for place, one in enumerate(read_periods(titles)):
        if one and (one.unit == "year" or not one.year):
            kinds.setdefault(one.unit or "period", []).append(place)
    if len(counted := [place for place, title in enumerate(titles) if re.match(COUNTED, title)]) > 12:
        return "period", counted
    dated = [place for place, title in enumerate(titles) if re.search(r"\d\d", title) and not is_total(title)]
    dated = [place for place in dated if place not in kinds.get("year", [])]
    if len(dated) >= least:
        kinds["date"] = np.array(dated)[which_are_dates([titles[place] for place in dated])].tolist()
    unit, places = max(kinds.items(), key=lambda kind: len(kind[1]))
    cells = [titles[place] for place in places]
    if unit == "year":
        is_time = len(places) < 3 or are_years(cells, "")
    elif unit == "period":
        is_time = cells == list(map(str, range(1, len(cells) + 1))) and len(cells) in (4, 12, 52, 53)
    else:
        is_time = unit in ("date", "hour") or bool(part_of_year(cells, ""))
    return unit, places if is_time and len(places) >= least else []


def _are_values(columns: list[pa.ChunkedArray], places: list[int], reading: SeriesReading) -> bool:
    cells = stacked(columns[place] for place in places)
    # A second row of headings has no numbers.
    first = pa.chunked_array([[columns[place][0].as_py() for place in places if len(columns[place])]], pa.string())
    has_headings = len(places) > 1 and bool(part_of_year(first.to_pylist(), ""))
    return not has_headings and (share_of_numbers(cells, reading.missing) > 0.7 or not any(cells.to_pylist()))


def _labels(titles: list[str], places: list[int], columns: list[pa.ChunkedArray], reading: SeriesReading) -> list[int]:
    """The columns that say what a row is of. Numbers among or after the times are sums or shares of them."""
    return [
        place
        for place, title in enumerate(titles)
        if place not in places and not (is_total(title) and _are_values(columns, [place], reading))
        if place < places[0] or not _are_values(columns, [place], reading) or are_years(columns[place].to_pylist(), "")
    ]


def _rows_suit(
    unit: str, places: list[int], labels: list[int], titles: list[str], columns: list[pa.ChunkedArray]
) -> bool:
    """Hours need a date on each row, and months a year. Where rows are dated, 2001 and Q1 are only names."""
    has_years = has_dates = False
    for place in (place for place in labels if any(columns[place].to_pylist())):
        cells = [cell for cell in pc.unique(columns[place]).to_pylist() if not is_total(cell)]
        if are_years(cells, titles[place] if len(cells) > 1 else "year"):
            has_years = True
        elif cells:
            has_dates |= bool(which_are_dates(cells).mean() > 0.7)
    if unit in ("date", "year", "hour"):
        return unit == "date" or has_dates == (unit == "hour")
    return not has_dates and (has_years or unit == "month" or (len(places) > 12 and not titles[places[0]].isdecimal()))

"""Turning a table with a column for each time into one with a row for each."""

import contextlib
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqflow.base.errors import InputError
from seqflow.jobs.forecaster.config import SeriesReading
from seqflow.jobs.forecaster.time_columns import CLOCK, MIDNIGHT, are_years, part_of_year
from seqflow.jobs.forecaster.totals import is_total
from seqflow.sources.columnar import Columnar
from seqflow.sources.headers import name_key
from seqflow.sources.numbers import share_of_numbers
from seqflow.sources.periods import read_periods
from seqflow.sources.time_words import WORD, folded, is_fiscal, units
from seqflow.sources.times import COUNTED, read_times

_TOP_ROWS = 12


def unpivoted(table: Columnar, reading: SeriesReading, was_wide: bool) -> tuple[Columnar, str] | None:
    """The table with its headings as a column of times beside one called "value", and a note. None if it is long."""
    head = table.head
    if reading.time == ["none"]:
        return None
    # Headings that are numbers or dates pass for data, so they may be among the first rows.
    top = 0 if sum(map(bool, head.names)) > len(head.names) / 2 else min(_TOP_ROWS, len(table) - 1)
    above = [""] * len(head.names)
    for row in range(-1, top):
        titles = [name.strip() for name in head.names] if row < 0 else [cells[row].as_py() for cells in table.columns]
        times, above = _without_measure(_under_years(above, titles)), titles
        unit, places = _times_across(times, 1 if was_wide else 3)
        below = [cells[row + 1 : row + 400] for cells in table.columns]
        if places and _are_values(below, places, reading):
            labels = _labels(titles, places, below, reading)
            if _rows_suit(unit, places, labels, times, below):
                break
    else:
        return None
    if {name_key(titles[place]) for place in places} & set(map(name_key, reading.target + reading.time)):
        return None

    count, width = len(table) - row - 1, len(places)
    rows, across = np.divmod(np.arange(count * width), width)
    if unit == "year":  # in order of time, which shows where a fiscal year turns
        across, rows = np.divmod(np.arange(count * width), count)
    values = pa.chunked_array([chunk for place in places for chunk in table.columns[place][row + 1 :].chunks])
    columns = [table.columns[place].take(rows + row + 1) for place in labels]
    columns += [pa.chunked_array([[times[place] for place in places]]).take(across), values.take(across * count + rows)]
    names = ["" if name_key(titles[place]) in (unit, "value") else titles[place] for place in labels] + [unit, "value"]
    long = Columnar(
        replace(head, names=names, rows=[], places=[], declared_width=len(names), has_header=True),
        columns,
        lambda index: f'{table.place(int(rows[index]) + row + 1)} under "{times[places[across[index]]]}"',
    )
    if labels:  # a row of units has neither a label nor a digit
        is_labelled = np.any([np.asarray(pc.not_equal(cells, "")) for cells in columns[:-2]], 0)
        long.keep(is_labelled | np.asarray(pc.match_substring_regex(columns[-1], r"^\PL*\d")))
    note = f"The {width:,} columns from {times[places[0]]} to {times[places[-1]]} were read as times."
    others = [title for place, title in enumerate(titles) if title and place not in (*labels, *places)]
    return long, note + f" Columns left out: {', '.join(others[:5])}{' and more' * (len(others) > 5)}." * bool(others)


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
        is_time = folded(word) in units() or is_fiscal(word) or any(read_periods([word]))
        if count > max(len(titles) / 2, 2) and len(word) > 2 and not is_time:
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
        with contextlib.suppress(InputError):
            times = read_times(pa.chunked_array([[titles[place] for place in dated]]), "", usual="day-first")
            kinds["date"] = np.array(dated)[times.is_read[times.rows] & times.are_dates].tolist()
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
    cells = pa.chunked_array([chunk for place in places for chunk in columns[place].chunks], pa.string())
    # A second row of headings has no numbers.
    first = pa.chunked_array([[columns[place][0].as_py() for place in places if len(columns[place])]], pa.string())
    has_headings = len(places) > 1 and bool(part_of_year(first.to_pylist(), ""))
    return not has_headings and (share_of_numbers(cells, reading.missing) > 0.7 or not any(cells.to_pylist()))


def _labels(titles: list[str], places: list[int], columns: list[pa.ChunkedArray], reading: SeriesReading) -> list[int]:
    """The columns that say what a row is of. Numbers among or after the times are sums or shares of them."""
    return [
        place
        for place, title in enumerate(titles)
        if place not in places and not is_total(title)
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
            with contextlib.suppress(InputError):
                times = read_times(pa.chunked_array([cells]), "", usual="day-first")
                has_dates |= times.are_dates and times.is_read.mean() > 0.7
    if unit in ("date", "year", "hour"):
        return unit == "date" or has_dates == (unit == "hour")
    return not has_dates and (has_years or unit == "month" or (len(places) > 12 and not titles[places[0]].isdecimal()))

"""Which columns of a table hold the time, the series' names and the values."""

import contextlib
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqflow.base.errors import InputError
from seqflow.jobs.forecaster.config import SeriesReading
from seqflow.jobs.forecaster.time_columns import CLOCK, MIDNIGHT, are_years, are_zones, part_of_year, which_are_dates
from seqflow.jobs.forecaster.totals import without_labels
from seqflow.sources.columnar import Columnar, cells_at
from seqflow.sources.headers import name_key
from seqflow.sources.numbers import share_of_numbers
from seqflow.sources.tables import Table
from seqflow.sources.time_words import heading_unit
from seqflow.sources.times import read_times

_TIME_NAMES = {"time", "t", "ds", "date", "timestamp", "step", "period", "year", "month", "week", "day", "hour"}
_TARGET_NAMES = {"y", "value", "target", "sales", "demand", "units", "quantity", "qty", "units sold"}
_SERIES_NAMES = {"series", "series id", "unique id", "product", "item", "sku", "store", "ticker", "meter", "sensor"}
_SAMPLE_ROWS = 400


@dataclass
class Roles:
    time: list[int]
    series: list[int]
    target: list[int]
    known: list[int]


class _Guesser:
    def __init__(self, table: Columnar, reading: SeriesReading) -> None:
        self.table, self.reading, self.titles = table, reading, table.head.titles
        self.keys = list(map(name_key, self.titles))

    @cached_property
    def samples(self) -> dict[int, pa.ChunkedArray]:
        """Of each column that holds anything, cells from all along it."""
        samples = {}
        for place, cells in enumerate(self.table.columns):
            if len(rows := np.flatnonzero(~self.table.blank(place))):
                chosen = np.unique(rows[np.linspace(0, len(rows) - 1, _SAMPLE_ROWS).astype(int)])
                samples[place] = without_labels(cells_at(cells, chosen))
        return samples

    def is_numeric(self, place: int) -> bool:
        return share_of_numbers(self.samples[place], self.reading.missing) > 0.7

    def is_date(self, place: int) -> bool:
        cells, is_numeric = self.samples[place].to_pylist(), self.is_numeric(place)
        if is_numeric and not (re.fullmatch(r"\d{6}(\d\d)*", cells[0]) and len(set(cells)) >= 12):
            return False
        return bool(which_are_dates(cells).mean() > 0.7)

    def is_serial(self, place: int) -> bool:
        """Whether numbers are a spreadsheet's days or Unix times, which unlike amounts come in order and evenly."""
        if not self.is_numeric(place):
            return False
        with contextlib.suppress(InputError):
            times = read_times(self.table.columns[place][:_SAMPLE_ROWS], self.titles[place])
            gaps = np.diff(times.clock[times.is_read])
            is_even = len(gaps) > 1 and np.mean(np.abs(gaps - np.median(gaps)) < 0.15 * abs(np.median(gaps))) > 0.6
            return times.are_dates and bool(is_even)
        return False

    def is_year(self, place: int) -> bool:
        return are_years(self.samples[place].to_pylist(), self.titles[place])

    def part(self, place: int) -> str:
        cells = without_labels(pa.chunked_array([pc.unique(self.table.columns[place][:100_000])[:100]]))
        return part_of_year(cells.to_pylist(), self.titles[place])

    def is_counter(self, place: int) -> bool:
        cells = without_labels(self.table.columns[place][:_SAMPLE_ROWS]).to_pylist()
        cells = cells[not cells[0].isdecimal() : len(cells) - (not cells[-1].isdecimal())]  # a total, by any name
        if len(cells) < 3 or not all(cell.isdecimal() for cell in cells):
            return False
        steps = np.diff(list(map(float, cells)))
        return bool(abs(np.sign(steps).sum()) == len(steps) and np.mean(steps == np.median(steps)) > 0.9)

    def is_flag(self, place: int) -> bool:
        return set(pc.unique(self.table.columns[place]).to_pylist()) <= {"0", "1", "0.0", "1.0", ""}

    def time(self, free: list[int]) -> list[int]:
        dates = [place for place in free if self.is_date(place)]
        if all(map(self.is_year, dates)) and (parts := self.year_and_parts(free)):
            return parts
        dates = dates or [place for place in free if self.is_serial(place)][:1]
        if len(dates) > 1:
            dates = [place for place in dates if not self.is_year(place)] or dates
            for name in (r"^(date|time|timestamp|ds)$", r"\b(start(ing)?|from|begin(ning)?|von)\b"):
                dates = [place for place in dates if re.search(name, self.keys[place])] or dates
        if len(dates) > 1:
            raise self.undecided(dates, "time")
        if dates:
            return self.with_clock(dates[0], [place for place in free if place not in dates])
        others = len(free) > 1 or bool(self.reading.target)
        found = [place for place in free if self.keys[place] in _TIME_NAMES]
        found = found or [place for place in free if heading_unit(self.titles[place]) == "year" and self.is_year(place)]
        found = found or list(filter(self.is_counter, free))[:1]
        if len(found) > 1:
            raise self.undecided(found, "time")
        # Rows would be taken in the order of the file, which may be newest first, so an unread time must not pass.
        found = found or [place for place in free[:1] if place == 0 and self._is_like_a_time(place)]
        return found if others else []

    def with_clock(self, date: int, free: list[int]) -> list[int]:
        """The date's column, then those of the time of day and of the zone, if the table has them."""
        cells = {place: self.samples[place].to_pylist() for place in (date, *free)}
        places = [date]
        if not any(":" in re.sub(MIDNIGHT, "", cell) for cell in cells[date]):
            clocks = [place for place in free if all(map(CLOCK.fullmatch, cells[place][:-3] or cells[place]))]
            clocks += [place for place in free if self.keys[place] == "hour" and self.is_numeric(place)]
            if not clocks or len(cells[date]) < 4:
                return places
            places.append(clocks[0])
        for zone in (place for place in free if place not in places and are_zones(cells[place])):
            # A clock that changes repeats an hour a year. EAST and WEST, as regions, repeat every time.
            if self.table.distinct([zone]) > 1 and self.table.distinct([*places, zone]) < 1.1 * self.table.distinct(
                places
            ):
                return [*places, zone]
        return places

    def year_and_parts(self, free: list[int]) -> list[int]:
        """A year, and whichever columns divide it most finely."""
        parts = {place: unit for place in free if (unit := self.part(place))}
        years = [place for place in free if parts and place not in parts and self.is_year(place)]
        options = [[year, place] for year in years for place in parts]
        for places in [places.copy() for places in options if parts[places[1]] == "month"]:
            for unit in ("day", "hour", "minute"):
                named = [place for place in free if unit in (self.keys[place], heading_unit(self.titles[place]))]
                # A count of working days divides no month.
                finer = [
                    place
                    for place in named
                    if self.table.distinct([*places, place]) > 1.5 * self.table.distinct(places)
                ]
                if not (
                    finer := [place for place in finer if self.table.distinct([place]) <= (32 if unit == "day" else 61)]
                ):
                    break
                places.append(max(finer, key=lambda place: self.table.distinct([place])))
            options.append(places)
        return max(options, key=self.table.distinct, default=[])

    def _is_like_a_time(self, place: int) -> bool:
        cells = self.samples[place].to_pylist()
        is_varied = len(set(cells)) > 0.9 * len(cells) and all(re.search(r"\d", cell) for cell in cells[:-3])
        return is_varied and not self.is_numeric(place)

    def series(self, free: list[int], time: list[int], spare: int) -> list[int]:
        """The fewest columns that tell apart the rows of one time, leaving `spare` for the target."""
        rows = len(self.table)
        names = [place for place in free if not self.is_numeric(place)]
        if not time:
            if names := [place for place in names if 1 < len(pc.unique(self.table.columns[place])) < rows / 8]:
                raise self.undecided(names, "series", "has no times, and its series could be named by")
            return []
        times = self.table.distinct(time)
        if times > 0.9 * rows:
            few = [place for place in names if 1 < self.table.distinct([place]) < rows / 2]
            resolving = [place for place in few if rows - times >= 5 and self.table.distinct([*time, place]) == rows]
            return ([place for place in few if self.keys[place] in _SERIES_NAMES] or resolving)[:1]
        whole = [place for place in free if all(cell.isdecimal() for cell in self.samples[place].to_pylist())]
        for pool, size in ((names, 1), (names, 2), (whole, 1), (sorted({*names, *whole}), 2)):
            fitting = []
            for places in map(list, combinations(pool[:6], size)):
                count = self.table.distinct(places)
                is_apart = self.table.distinct(time + places) > 0.99 * rows
                # Values can tell rows apart too, but there are far more kinds of them than rows at one time.
                is_few = count <= (50 if pool is names else 1.5) * rows / times
                if is_apart and is_few and len(places) + spare <= len(free):
                    fitting.append((count, places))
            if fitting:
                return min(fitting)[1]
        if len(names) == 1 and self.reading.repeats != "auto":
            raise self.undecided(names, "series", "has several rows a time, and its series could be named by")
        return []

    def targets(self, free: list[int], is_long: bool) -> list[int]:
        numeric = [place for place in free if self.is_numeric(place)]
        for unlikely in (self.is_counter, self.is_flag, self._is_of_the_calendar):
            numeric = [place for place in numeric if not unlikely(place)] or numeric
        named = [place for place in numeric if self.keys[place] in _TARGET_NAMES]
        if len(named) == 1:
            return named
        if not numeric and len(free) == 1:
            return free  # so that the message can point at the cell that is no number
        if not numeric or (is_long and len(numeric) > 1):
            raise self.undecided(numeric, "target")
        return numeric

    def _is_of_the_calendar(self, place: int) -> bool:
        unit = heading_unit(self.titles[place])
        is_part = unit in ("quarter", "month", "week", "period") and bool(self.part(place))
        return self.keys[place] in _TIME_NAMES or is_part or (unit == "year" and self.is_year(place))

    def undecided(self, places: list[int], role: str, words: str = "") -> InputError:
        head, titles = self.table.head, [self.titles[place] for place in places[:6]]
        if not titles:
            return InputError(f"No column of {head.source} holds numbers. {head.listing()}\nChoose one with --{role}.")
        rivals = " or ".join(f'"{title}"' for title in titles)
        return InputError(
            f"{head.source} {words or f'has several columns that could be the {role}:'} {rivals}. {head.listing()}\n"
            f"Choose with --{role}, for example: --{role} {shlex.quote(titles[0])}"
        )


def find_roles(
    table: Columnar, reading: SeriesReading, like: SeriesReading | None, tidy: Callable[[list[int]], None]
) -> Roles:
    """`like` holds the training table's columns, which are used where this table has them too.

    `tidy` is given the columns of the time, to remove the rows that would mislead the other guesses.
    """
    head, guesser = table.head, _Guesser(table, reading)

    def given(role: str) -> list[int]:
        if names := getattr(reading, role):
            return [head.require(name, f"--{role}") for name in names if name != "none" or head.find(name) is not None]
        found = [head.find(name) for name in getattr(like, role, [])] if head.has_header else []
        return [place for place in found if place is not None] if role == "target" or None not in found else []

    roles = Roles(given("time"), given("series"), given("target"), given("known"))
    if like and like.known and not roles.known:
        roles.known = [head.require(name, "--known") for name in like.known]
    taken = [place for places in vars(roles).values() for place in places]
    for place in (place for place in taken if taken.count(place) > 1):
        raise InputError(f'Column "{head.titles[place]}" is named twice. Check --time, --target, --series and --known.')

    def free() -> list[int]:
        return [place for place in guesser.samples if all(place not in places for places in vars(roles).values())]

    if not (roles.time or reading.time):
        roles.time = guesser.time(free())
    rows = len(table)
    tidy(roles.time)
    guesser = guesser if len(table) == rows else _Guesser(table, reading)
    if not (roles.series or reading.series):
        roles.series = guesser.series(free() if roles.target or len(free()) > 1 else [], roles.time, not roles.target)
    if not roles.target:
        roles.target = guesser.targets(free(), is_long=bool(roles.series))
        _require_same_quantity(head, [head.titles[place] for place in roles.target], like.target if like else [])
    return roles


def _require_same_quantity(head: Table, found: list[str], trained_on: list[str]) -> None:
    """A column without a name of its own may be anything."""
    if trained_on and not any(re.fullmatch(r"value|column \d+", name) for name in (*found, *trained_on)):
        raise InputError(
            f'{head.source} has no column "{trained_on[0]}", which the model forecasts. {head.listing()}\n'
            f"If another holds the same quantity, name it: --target {shlex.quote(found[0])}"
        )

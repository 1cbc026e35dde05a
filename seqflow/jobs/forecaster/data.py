"""From a user's table to series on a calendar. Whatever is filled, combined or left out is said."""

from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from seqflow.base.errors import InputError
from seqflow.jobs.forecaster import totals
from seqflow.jobs.forecaster.columns import Roles, find_roles
from seqflow.jobs.forecaster.config import SeriesReading
from seqflow.jobs.forecaster.grid import Grid
from seqflow.jobs.forecaster.inputs import Kinds, kinds_of, read_inputs
from seqflow.jobs.forecaster.last_period import blank_placeholders, without_incomplete
from seqflow.jobs.forecaster.panel import Panel, Values, series_key
from seqflow.jobs.forecaster.pivots import with_labels_on_each_row
from seqflow.jobs.forecaster.time_columns import joined_times
from seqflow.jobs.forecaster.wide import unpivoted
from seqflow.sources.calendars import DAY, WEEK, Calendar, Whole, infer_calendar, named_calendar, shared_calendar
from seqflow.sources.columnar import Columnar, cells_at, matches
from seqflow.sources.numbers import Decimal, likely_missing_mark, read_numbers
from seqflow.sources.periods import Counting
from seqflow.sources.times import Dates, Times, read_times

_MARGIN_ROWS = 10
"""So many rows at the top or the foot may lack a time."""


@dataclass(frozen=True)
class Layout:
    """How the training table was read, so that a later one is read alike."""

    reading: SeriesReading
    """With its columns filled in, and whatever else the table settled."""
    kinds: list[Kinds]
    calendar: Calendar
    counting: Counting = field(default_factory=Counting)
    is_wide: bool = False
    ids: dict[str, list[str]] = field(default_factory=dict)
    """The cells of each name that cannot be told from it, since one holds a slash."""

    @property
    def input_titles(self) -> list[str]:
        """The column that each known input is from."""
        columns = zip(self.reading.known, self.kinds, strict=True)
        return [title for title, kinds in columns for _ in range(1 + len(kinds or ()))]

    def ids_of(self, name: str) -> dict[str, str]:
        """By column."""
        columns, targets = self.reading.series, self.reading.target
        if len(targets) > 1:
            name = next((name.removesuffix(f"/{own}") for own in targets if name.endswith(f"/{own}")), name)
        cells = self.ids.get(name) or name.split("/", len(columns) - 1)
        return dict(zip(columns, cells + [""] * len(columns), strict=False))

    def to_json(self) -> dict[str, Any]:
        parts = {"reading": self.reading.model_dump(), "calendar": asdict(self.calendar)}
        return vars(self) | parts | {"counting": self.counting._asdict()}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        reading, calendar = SeriesReading(**fields["reading"]), Calendar.from_json(fields["calendar"])
        counting = Counting(**fields.get("counting", {}))
        return cls(reading, fields["kinds"], calendar, counting, fields.get("is_wide", False), fields.get("ids", {}))


@dataclass
class Cleaned:
    panel: Panel
    layout: Layout
    rows: int
    dropped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)


class SeriesReader:
    def __init__(self, table: Columnar, reading: SeriesReading, like: Layout | None = None) -> None:
        self.table, self.reading, self.like = table, reading, like
        self.source, self.notes, self.dropped = table.head.source, list[str](), Counter(table.head.skipped)
        self.ids = dict(like.ids) if like else {}
        self.usual = like.reading if like else SeriesReading()
        inherited = ("missing", "unreadable", "absent", "repeats", "fiscal_start", "fiscal_name", "last_period")
        unsaid = [name for name in inherited if getattr(reading, name) == getattr(SeriesReading(), name)]
        self.settled = reading.model_copy(update={name: getattr(self.usual, name) for name in unsaid})
        counting = like.counting if like else Counting()
        self.counting = counting._replace(start=self.settled.fiscal_start, named_by=self.settled.fiscal_name)

    def read(self) -> Cleaned:
        is_wide = self._reshape()
        roles = find_roles(self.table, self.reading, self.like.reading if self.like else None, self._drop_labelled)
        self._drop_totals(roles)
        self._refuse_spills()
        calendar, steps, clock, split = self._steps(roles)
        names, owners = self._series(roles)
        values = self._targets(roles)
        if roles.time:
            owners, names = self._respelt(owners, names, steps)
            self._check_edges(roles.time[0], calendar, steps, clock, values)
            self._join_split_weeks(calendar, split, owners, steps, values)
            if is_wide and self.settled.last_period == "auto":
                self.notes += blank_placeholders(steps, values)
        else:
            steps = np.asarray(pd.Series(owners).groupby(owners).cumcount() + 1)
        if roles.series and len(clock) and not calendar.gathers:  # each series may have a weekday of its own
            late = pd.Series((clock - calendar.times(steps)) // DAY).groupby(owners).agg(["min", "max"])
            delays = {names[owner]: low for owner, low, high in late.itertuples() if low == high != 0}
            calendar = replace(calendar, delays=calendar.delays | delays)
        kinds = self.like.kinds if self.like else [kinds_of(self.table.columns[place]) for place in roles.known]
        if len(kinds) != len(roles.known):
            raise InputError(f"The model was trained with {len(kinds)} --known columns. Name as many.")
        known = read_inputs(self.table, roles.known, kinds, self.settled.decimal)
        rows, targets, titles = len(self.table), self._as_in_training(roles.target), self.table.head.titles
        self.settle(**{role: [titles[place] for place in places] for role, places in vars(roles).items()})
        self.table.columns.clear()  # the text takes more memory than all that follows
        pa.default_memory_pool().release_unused()
        grid = Grid(self.source, self.settled, self.notes, calendar, names, targets, bool(self.usual.known))
        panel = grid.panel(*grid.combined(owners, steps, values, known))
        self.settle(absent=grid.reading.absent)
        panel, notes = without_incomplete(panel, self.settled)
        self.notes += notes
        if left_out := {reason: count for reason, count in self.dropped.items() if reason != "blank row" and count}:
            self.notes.append(f"Rows left out: {', '.join(f'{count:,} ({why})' for why, count in left_out.items())}.")
        layout = Layout(self.settled, kinds, calendar, self.counting, is_wide, self.ids)
        return Cleaned(panel, layout, rows, +self.dropped, self.notes)

    def _reshape(self) -> bool:
        """Make the table one with a row for each point. Returns whether it had a column for each time."""
        is_blank = np.all([self.table.blank(place) for place in range(len(self.table.columns))], 0)
        if np.all(is_blank):
            raise InputError(f"{self.source} has a header and no rows. Give a file that holds a series.")
        if len(self.table.columns) > 1:  # in a lone column, an empty row is a gap
            self._drop(is_blank, "blank row")
        if self.reading.time != ["none"]:
            headings = with_labels_on_each_row(self.table, self.reading.known + self.usual.known)
            self._drop(headings, "heading or subtotal")
        if wide := unpivoted(self.table, self.reading, bool(self.like and self.like.is_wide)):
            self.table = wide[0]
            self.notes.append(wide[1])
        self._allow_a_plan()
        return bool(wide)

    def _targets(self, roles: Roles) -> Values:
        """(rows, targets), without a column that adds up the others."""
        values = np.stack([self._values(place) for place in roles.target], 1)
        named = [self.table.head.titles[place] for place in roles.target]
        if self.reading.target or (total := totals.total_column(named, values)) is None:
            return values
        self.notes.append(f'Column "{named[total]}" adds up the others, and is left out. --target can name it.')
        del roles.target[total]
        return np.delete(values, total, 1)

    def settle(self, **settings: Any) -> None:
        self.settled = self.settled.model_copy(update=settings)

    def _as_in_training(self, places: list[int]) -> list[str]:
        head, trained = self.table.head, self.usual.target
        if len(places) == len(trained) == 1:
            return trained
        return [next((name for name in trained if head.find(name) == place), head.titles[place]) for place in places]

    def _drop_labelled(self, time: list[int]) -> None:
        self._drop(totals.labelled_totals(self.table, time), "total")

    def _drop(self, unwanted: NDArray[np.bool_], reason: str) -> None:
        if unwanted.any():
            self.dropped[reason] += int(unwanted.sum())
            self.table.keep(~unwanted)

    def _amounts(self, roles: Roles) -> Values:
        """The first target, before any cell is complained of."""
        usual: Decimal = "comma" if self.table.head.separator == ";" else "point"
        return read_numbers(self.table, roles.target[0], self.settled.missing, self.reading.decimal, usual).values

    def _drop_totals(self, roles: Roles) -> None:
        """Those that only arithmetic can show."""
        if not len(self.table):
            raise InputError(f"{self.source} has only totals. Give a file that holds a series.")
        self._drop(totals.total_series(self.table, roles.series, roles.time, lambda: self._amounts(roles)), "total")
        # A row with a time of its own is a point, whatever it adds up to.
        if not roles.time or self.table.distinct(roles.time + roles.series) < len(self.table):
            is_total = totals.unlabelled_totals(self._amounts(roles), self.table.codes(roles.series))
            if is_total.any() and roles.time:
                is_total &= pd.Series(self.table.codes(roles.time + roles.series)).duplicated(keep=False).to_numpy()
            self._drop(is_total, "total")

    def _join_split_weeks(self, calendar: Calendar, split: Whole, owners: Whole, steps: Whole, values: Values) -> None:
        """Excel counts the week of New Year twice: its days in December as week 53, and the rest as week 1."""
        if self.settled.repeats != "auto" or not (is_split := np.isin(steps, split)).any():
            return
        beside = np.isin(steps, np.r_[split - 1, split + 1])
        if np.nanmean(np.abs(values[is_split])) > 0.75 * np.nanmean(np.abs(values[beside])):
            raise InputError(
                f"In {self.source}, week 53 and week 1 are both the week of {calendar.written(split[:1])[0]}, and each "
                "has a whole week's value.\nCombine them with --repeats sum, mean or last, or give dates."
            )
        parts = pd.DataFrame(values[is_split]).groupby([owners[is_split], steps[is_split]])
        values[is_split] = parts.transform("sum").to_numpy()
        self.notes.append(f"Weeks that New Year splits in two, as week 53 and week 1, were added up: {len(split)}.")

    def _allow_a_plan(self) -> None:
        """A file of only what is known in advance has no need of the target's column."""
        head, usual = self.table.head, self.usual
        if usual.known and len(head.names) == len(usual.time + usual.series + usual.known):
            head.names += usual.target
            head.declared_width = len(head.names)
            self.table.columns += [pa.chunked_array([pa.repeat("", len(self.table))])] * len(usual.target)

    def _check_edges(self, column: int, calendar: Calendar, steps: Whole, clock: Whole, values: Values) -> None:
        """A mistyped year would move the whole forecast, and half a month's sales would pass for a bad month."""
        is_observed = np.isfinite(values).any(1)
        distinct = np.sort(pd.unique(steps[is_observed]))
        if len(distinct) < 3:
            return
        gaps = np.diff(distinct)
        for edge, gap in ((distinct[0], gaps[0]), (distinct[-1], gaps[-1])) if len(gaps) > 20 else ():
            if gap > max(30, 10 * gaps[1:-1].max()) and self.settled.absent == "auto":
                raise InputError(
                    f"{self.table.quote(column, int(np.argmax(steps == edge)))}, which lies {gap:,} steps from any "
                    "other time.\nCorrect it. If it is right, add --absent missing or --absent zero."
                )
        if calendar.gathers and self.settled.repeats == "sum":
            times = pd.Series(clock[is_observed]).groupby(steps[is_observed])
            starts, ends = calendar.times(distinct), calendar.times(distinct + 1)
            for place, idle in ((0, times.min().to_numpy() - starts), (-1, ends - times.max().to_numpy())):
                if idle[place] > np.delete(idle, place).max():
                    values[steps == distinct[place]] = np.nan
                    [start] = calendar.written(distinct[[place]])
                    self.notes.append(f"The rows cover only a part of the step from {start}, so its sum is left out.")

    def _refuse_spills(self) -> None:
        """An unquoted 1,234 falls into two cells. A footer may have as many as it likes."""
        head = self.table.head
        for place in range(head.declared_width, len(self.table.columns)):
            for row in np.flatnonzero(matches(self.table.columns[place], r"^[\d.]+$"))[:1]:
                raise head.overflow(self.table.place(row), "number")

    def _steps(self, roles: Roles) -> tuple[Calendar, Whole, Whole, Whole]:
        """The calendar, each row's number on it, each row's own time if it can differ, and weeks with two names."""
        if not roles.time:
            none = np.empty(0, np.int64)
            return Calendar("number", 1), none, none, none
        times, column = self._times(roles), roles.time[-1]
        calendar = self._calendar(times, roles)
        numbers, fits = calendar.numbers(moments := times.clock if calendar.offset is None else times.instants)
        is_closed = (~fits & replace(calendar, slots=()).numbers(moments)[1])[times.rows]
        if 0 < is_closed.sum() <= max(0.05 * len(is_closed), 2):  # such as the one Sunday on which the shop opened
            self._drop(is_closed, f"at times that the calendar, {calendar.name}, does not have")
            times = times._replace(rows=times.rows[~is_closed])
        for row in np.flatnonzero(~fits[times.rows])[:1]:
            whose = "the model's" if self.like else "that of the other rows"
            raise InputError(
                f"{self.table.quote(column, row)}, which is off {whose} calendar ({calendar.name}).\n"
                "Correct it, or train with rows gathered into even steps, as in --frequency day or "
                "--frequency month, and add --repeats sum if their values add up."
            )
        distinct, counts = np.unique(numbers[times.is_read if self.counting.week_rule else []], return_counts=True)
        may_differ = calendar.gathers or calendar.lead is not None
        return calendar, numbers[times.rows], moments[times.rows if may_differ else []], distinct[counts > 1]

    def _times(self, roles: Roles) -> Times:
        title = " ".join(self.table.head.titles[place] for place in roles.time)
        cells = joined_times(self.table, roles.time)
        # Under no heading, numbers that the model took as they stood stay so.
        is_counted = self.like and self.like.calendar.unit == "number" and self.like.reading.time
        times = read_times(cells, "" if is_counted else title, self.reading.dates, self.usual.dates, self.counting)
        self.counting = times.counting if times.counting != Counting() else self.counting
        self.notes += times.notes
        order: Dates = self.usual.dates if times.order == "auto" else times.order
        self.settle(dates=order)
        if (is_unread := ~times.is_read[times.rows]).any():
            self._refuse_unread(roles, cells, is_unread)
            self._drop(is_unread, "no time, such as a footer or a total")
        return times._replace(rows=times.rows[~is_unread])

    def _refuse_unread(self, roles: Roles, cells: pa.ChunkedArray, is_unread: NDArray[np.bool_]) -> None:
        """A row whose time cannot be read may be a total, a footer or a line of units, but no point."""
        has_value = np.any([matches(self.table.columns[place], r"^\PL*\d") for place in roles.target], 0)
        if (is_unread & has_value).any() and not is_unread.all():
            has_value &= ~totals.undated_totals(self._amounts(roles), is_unread, self.table.codes(roles.series))
        is_margin = np.logical_and.accumulate(is_unread[::-1])[::-1]
        is_margin &= is_unread[-_MARGIN_ROWS - 1 :].sum() <= _MARGIN_ROWS
        is_margin[:_MARGIN_ROWS] |= np.logical_and.accumulate(matches(cells[:_MARGIN_ROWS], "^$"))
        is_dated = matches(cells, r"^\d")
        for row in np.flatnonzero(is_unread & (has_value & (is_dated | ~is_margin) | is_unread.all()))[:1]:
            beside = "".join(f' beside "{self.table.columns[place][row].as_py()[:40]}"' for place in roles.time[1:2])
            raise InputError(
                f"{self.table.quote(roles.time[0], row)}{beside}, which is not a time that seqflow can read.\n"
                "Write times as 2024-03-31, as 2024-03-31 14:05 or as whole numbers. Choose another column with "
                "--time, or take the rows in order with --time none."
            )

    def _calendar(self, times: Times, roles: Roles) -> Calendar:
        offset = None if times.offsets is None else int(times.offsets[times.instants.argmax()])
        clock, instants = (np.unique(values[times.is_read]) for values in (times.clock, times.instants))
        if self.reading.frequency and not times.are_dates:
            raise InputError(f"The times in {self.source} are whole numbers, not dates. Leave out --frequency.")
        frequency = self.reading.frequency
        own = named_calendar(frequency) if frequency else infer_calendar(clock, times.are_dates)
        is_daily = own.unit == "millisecond" and len(clock) > 4 and np.median(np.diff(clock)) >= DAY / 2
        if is_daily and not self.reading.frequency and (np.diff(clock) % WEEK).any():
            own = shared_calendar(times.clock[times.rows], self.table.codes(roles.series)) or own
        # Days follow the wall clock, which daylight saving moves. Hours follow the instant.
        if offset is not None and own.unit == "millisecond" and own.step < DAY:
            own = replace(own if own.gathers or own.slots else infer_calendar(instants, True), offset=offset)
            own = replace(own, offset=None) if own.slots else own
        if not self.like or not self.like.reading.time:
            return own
        trained = self.like.calendar
        is_alike = 0.25 < (own.steps_a_year + 1) / (trained.steps_a_year + 1) < 3
        if (own.unit == "number") != (trained.unit == "number") or not (
            is_alike or trained.gathers or len(clock) <= 12
        ):
            raise InputError(
                f"The times in {self.source} are {own.name}, and the model's are {trained.name}.\n"
                "Give data like that which it was trained on, or train another model."
            )
        return trained if trained.offset is None or offset is None else replace(trained, offset=offset)

    def _series(self, roles: Roles) -> tuple[list[str], Whole]:
        """The series' names in order of appearance, and each row's."""
        owners, _ = pd.factorize(self.table.codes(roles.series))
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(owners), prepend=-1))
        parts = [cells_at(self.table.columns[place], firsts).to_pylist() for place in roles.series]
        for place, cells in zip(roles.series, parts, strict=True):
            if "" in cells:
                where = self.table.quote(place, firsts[cells.index("")])
                raise InputError(f"{where}, so the row is of no series. Fill it in, or remove the row.")
        names = list[str]()
        for cells in zip(*parts, strict=True):
            names.append("/".join(cells))
            if len(cells) > 1 and "/" in "".join(cells):
                while self.ids.setdefault(names[-1], list(cells)) != list(cells):  # a/b and c, beside a and b/c
                    names[-1] += "'"
        return names or [""], owners

    def _respelt(self, owners: Whole, names: list[str], steps: Whole) -> tuple[Whole, list[str]]:
        """Rye and rye are one series, unless both have rows for the same time."""
        merged, keys = pd.factorize(np.array(list(map(series_key, names)), object))
        if len(keys) == len(names):
            return owners, names
        pairs = (pd.DataFrame({"owner": own, "step": steps}).duplicated().sum() for own in (owners, merged[owners]))
        if len(set(pairs)) > 1:
            return owners, names
        usual = {merged[index]: names[index] for index in np.argsort(np.bincount(owners), kind="stable")}
        self.notes.append(f"Spellings of one series' name were joined under the commonest: {len(names) - len(keys):,}.")
        return merged[owners], [usual[index] for index in range(len(keys))]

    def _values(self, place: int) -> Values:
        usual: Decimal = self.usual.decimal if self.settled.decimal == "auto" else self.settled.decimal
        numbers = read_numbers(self.table, place, self.settled.missing, self.reading.decimal, usual)
        self.settle(decimal=usual if numbers.decimal == "auto" or self.reading.decimal != "auto" else numbers.decimal)
        if count := int(numbers.unreadable.sum()):
            where = self.table.quote(place, int(numbers.unreadable.argmax()))
            if self.settled.unreadable == "stop":
                raise InputError(
                    f"{where}, which is no number.{f' So are {count - 1:,} more cells.' * (count > 1)}\n"
                    "Correct the file, or take such cells as gaps with --unreadable missing."
                )
            self.notes.append(f"Cells that are no number were taken as gaps: {count:,}. {where}.")
        if not self.settled.missing and (mark := likely_missing_mark(numbers.values)) is not None:
            is_marked = numbers.values == mark
            raise InputError(
                f"{self.table.quote(place, int(is_marked.argmax()))}. That value occurs {is_marked.sum():,} times, far "
                f"from all others, like a mark for a missing one.\nIf it is, add --missing {mark:g}. "
                "If it is a real value, add --missing none."
            )
        return numbers.values

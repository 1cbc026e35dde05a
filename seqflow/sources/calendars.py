"""The times at which a series can have a point, numbered in order. A forecaster sees only the numbers."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Whole = NDArray[np.int64]

SECOND = 1000
MINUTE, HOUR, DAY, WEEK = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND, 604_800 * SECOND
YEAR = 365.2425 * DAY
MONDAY = 4 * DAY
"""The first of 1970, from which times are counted in milliseconds."""
MONTH_END = 31
_UNITS = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND, "millisecond": 1}
_ROUND_STEPS = np.array(
    [n * SECOND for n in (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 20, 30)]
    + [n * MINUTE for n in (1, 2, 3, 5, 6, 10, 15, 20, 30)]
    + [n * HOUR for n in (1, 2, 3, 4, 6, 8, 12, 24, 168)]
)
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


@dataclass(frozen=True)
class Calendar:
    unit: Literal["number", "millisecond", "month"]
    step: int
    origin: int = 0
    """In units: the time whose number is 0."""
    slots: tuple[int, ...] = ()
    """If not every step of a week occurs, those that do: Monday to Friday, or a shop's opening hours."""
    day: int = 1
    """Of the month. A month that is too short for it gives its last."""
    on_weekdays: bool = False
    """Whether a monthly date that falls on a weekend moves to the nearest weekday in that month."""
    offset: int | None = None
    """Minutes ahead of UTC, if times are instants. Without it they are wall-clock times."""
    gathers: bool = False
    """Whether a time belongs to the step that it falls in, and not to the nearest."""
    lead: int | None = None
    """For readings that wander round their day: how many days before its own time, or its month, a step begins."""
    weekday: int | None = None
    """With 4 for Friday, a month's date is the first Friday from `day`, or for MONTH_END the last."""
    delays: dict[str, int] = field(default_factory=dict, compare=False)
    """Days by which a series' dates follow the calendar's, where each has a day of its own."""

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return replace(cls(**fields), slots=tuple(fields["slots"]))

    def numbers(self, times: Whole) -> tuple[Whole, NDArray[np.bool_]]:
        """Each time's number, and whether the calendar really has such a time."""
        times = times + (self.lead or 0) * DAY
        units = _months(times) if self.unit == "month" else times
        gathers = self.gathers or (self.lead is not None and self.unit != "month")
        slack = self.step - 1 if gathers else self.step // 4 if self.unit == "millisecond" else 0
        shift = 0 if gathers else slack
        steps, rest = np.divmod(units - self.origin + shift, self.step)
        fits = rest <= slack + shift
        if not self.slots:
            return steps, fits
        weeks, slot = np.divmod(steps, WEEK // self.step)
        return weeks * len(self.slots) + np.searchsorted(self.slots, slot), fits & np.isin(slot, self.slots)

    def times(self, numbers: Whole) -> Whole:
        if self.slots:
            weeks, slot = np.divmod(numbers, len(self.slots))
            numbers = weeks * (WEEK // self.step) + np.array(self.slots)[slot]
        units = self.origin + numbers * self.step
        if self.unit != "month":
            return units
        months = units.astype("M8[M]")
        days = np.minimum(months.astype("M8[D]") + self.day, (months + 1).astype("M8[D]")) - 1
        if self.on_weekdays:
            days = np.busday_offset(days, 0, "modifiedfollowing")
        if self.weekday is not None:
            days = np.busday_offset(
                days, 0, "backward" if self.day == MONTH_END else "forward", _WEEKDAYS[self.weekday]
            )
        return np.asarray(days.astype("M8[ms]").astype(np.int64))

    def written(self, numbers: Any, series: str = "") -> list[Any]:
        """ISO 8601, or whole numbers as they are."""
        times = self.times(np.asarray(numbers, np.int64)) + self.delays.get(series, 0) * DAY
        if self.unit == "number":
            return list(times.tolist())
        is_daily = self.unit == "month" or (self.step % DAY == 0 and self.origin % DAY == 0 and self.offset is None)
        local = (times + (self.offset or 0) * MINUTE).astype("M8[ms]")
        texts = np.datetime_as_string(local, "D" if is_daily else "ms" if self.step % SECOND else "s")
        hours, minutes = divmod(abs(self.offset or 0), 60)
        zone = "" if self.offset is None else f"{'-' if self.offset < 0 else '+'}{hours:02}:{minutes:02}"
        return [text + zone for text in texts.tolist()]

    @property
    def name(self) -> str:
        if self.unit == "number":
            return "whole numbers" if self.step == 1 else f"whole numbers, {self.step:,} apart"
        if self.unit == "month":
            period = {1: "month", 3: "quarter", 12: "year"}.get(self.step, f"{self.step}-month")
            if self.weekday is not None:
                which = ("first", "second", "third", "fourth", "last")[self.day // 7]
                return f"{period}ly ({which} {_WEEKDAYS[self.weekday]})"
            return {1: f"{period} starts", MONTH_END: f"{period} ends"}.get(self.day, f"{period}ly")
        if self.slots and self.step == DAY:
            is_usual = self.slots == tuple(range(5))
            return "business days" if is_usual else f"daily ({' '.join(_WEEKDAYS[day] for day in self.slots)})"
        unit, size = next((unit, size) for unit, size in _UNITS.items() if self.step % size == 0)
        plain = {WEEK: "weekly", DAY: "daily", HOUR: "hourly"}.get(self.step, f"every {self.step // size} {unit}s")
        plain = plain.replace("every 1 minutes", "every minute").replace("every 1 seconds", "every second")
        return f"{plain}, {len(self.slots)} times a week" if self.slots else plain

    @property
    def steps_a_year(self) -> float:
        if self.unit == "millisecond":
            return YEAR / WEEK * (len(self.slots) or WEEK / self.step)
        return 12 / self.step if self.unit == "month" else 0

    @property
    def cycles(self) -> list[int]:
        """The lengths in steps of a day, a week and a year, where they are more than one."""
        lengths = [round(self.steps_a_year)]
        if self.unit == "millisecond" and WEEK % self.step == 0:
            week = len(self.slots) or WEEK // self.step
            days = len({slot * self.step // DAY for slot in self.slots}) or 7
            lengths = [week // days if week % days == 0 else 0, week, *lengths]
        return [length for length in dict.fromkeys(lengths) if length > 1]


def _months(times: Whole) -> Whole:
    return np.asarray(times.astype("M8[ms]").astype("M8[M]").astype(np.int64))


def _commonest(values: Whole) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def infer_calendar(times: Whole, are_dates: bool) -> Calendar:
    """The calendar that suits most of `times`, which are distinct and in order."""
    gaps = np.diff(times) if len(times) > 1 else np.array([DAY if are_dates else 1])
    if not are_dates:
        step = _typical_gap(gaps)
        return Calendar("number", step, _commonest(times % step))
    if np.median(gaps) >= 28 * DAY and (monthly := _monthly(times)):
        return monthly
    step = _typical_gap(gaps)
    origin = _commonest((times - MONDAY) % step)
    if np.mean((times - MONDAY) % step == origin) < 0.8:
        # A logger's clock wanders around a round step, and a daily reading is taken at no fixed hour.
        step = int(_ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / np.median(gaps))).argmin()])
        if step == DAY:
            # Local midnight, written in UTC, falls a little to either side of one.
            is_near_midnight = bool(((times + 3 * HOUR) % DAY < 6 * HOUR).all())
            return _with_slots(Calendar("millisecond", DAY, MONDAY, gathers=not is_near_midnight), times)
        turn = np.angle(np.exp(2j * np.pi * ((times - MONDAY) % step) / step).mean()) / (2 * np.pi)
        origin = int(round(turn * 4) % 4 * step // 4)
    return _with_slots(Calendar("millisecond", step, MONDAY + origin), times)


def _typical_gap(gaps: Whole) -> int:
    """Where many rows are absent the commonest gap spans several steps, and the step is what all gaps share."""
    shared = int(np.gcd.reduce(gaps))
    return shared if np.mean(gaps == shared) > 0.03 and np.median(gaps) < 20 * shared else _commonest(gaps)


def _monthly(times: Whole) -> Calendar | None:
    months, dates = _months(times), pd.DatetimeIndex(times.astype("M8[ms]"))
    nearest = _months(times + 15 * DAY)
    early = nearest.astype("M8[M]").astype("M8[D]").astype(np.int64) - times // DAY
    if (np.diff(times) % WEEK == 0).mean() > 0.7 and (np.diff(months) > 0).all() and np.ptp(np.diff(times)):
        step, weekday = _typical_gap(np.diff(months)), _commonest(np.asarray(dates.day_of_week))
        for day in (1, 8, 15, 22, MONTH_END):
            calendar = Calendar("month", step, _commonest(months % step), day=day, weekday=weekday)
            if np.mean(calendar.times(calendar.numbers(times)[0]) == times // DAY * DAY) > 0.8:
                return calendar
    if not (np.diff(times) % WEEK).any():
        return None
    if early.min() <= 0 < early.max() and np.abs(early).max() <= 10 and (np.diff(nearest) > 0).all():
        is_end = bool(np.mean(early == 1) > 0.5 or np.median(early) > 2)
        step, day, lead = _typical_gap(np.diff(nearest)), MONTH_END if is_end else 1, -15 if is_end else 15
        return Calendar("month", step, _commonest((nearest - is_end) % step), day=day, lead=lead)
    if not (np.diff(months) > 0).all():
        return None
    step = _typical_gap(np.diff(months))
    at_end = bool(np.all(dates.days_in_month - dates.day <= 4)) and dates.day.nunique() > 1
    day = MONTH_END if at_end or dates.is_month_end.all() else _commonest(np.asarray(dates.day))
    calendar = Calendar("month", step, _commonest(months % step), day=day)
    is_exact = (calendar.times(calendar.numbers(times)[0]) == times // DAY * DAY).all()
    return replace(calendar, on_weekdays=not is_exact and bool((dates.day_of_week < 5).all()))


def shared_calendar(times: Whole, owners: Whole) -> Calendar | None:
    """Weeks or months, if each series has a row for each, on whatever day."""
    stride = len(times) // 50_000 + 1
    rows = np.flatnonzero(np.isin(owners, pd.unique(owners)[::stride]))
    pairs = pd.DataFrame({"owner": owners[rows], "time": times[rows]}).drop_duplicates()
    owners, times = pairs.sort_values(["owner", "time"]).to_numpy(np.int64).T
    days, is_same = (times - MONDAY) // DAY, np.diff(owners) == 0
    if is_same.sum() < 4 or not 5 <= np.median(np.diff(days)[is_same]) <= 31:
        return None
    options = [Calendar("month", 1, day=_commonest(np.asarray(pd.DatetimeIndex(times.astype("M8[ms]")).day)), lead=0)]
    usual = _commonest(days % 7)
    options += [Calendar("millisecond", WEEK, MONDAY + usual * DAY, lead=(usual - first) % 7) for first in range(7)]

    def faults(calendar: Calendar) -> float:
        steps = np.diff(calendar.numbers(times)[0])[is_same]
        return float(5 * np.mean(steps == 0) + np.mean(steps > 1))

    return best if faults(best := min(options, key=faults)) < 0.15 else None


def _with_slots(calendar: Calendar, times: Whole) -> Calendar:
    """Steps of the week that never occur, while the others nearly always do, are not gaps."""
    if WEEK % calendar.step or calendar.step < MINUTE:
        return calendar
    numbers, each_week = np.unique(calendar.numbers(times)[0]), WEEK // calendar.step
    slots, counts = np.unique(numbers % each_week, return_counts=True)
    slots, weeks = slots[counts > 0.15 * np.median(counts)], (numbers[-1] - numbers[0] + 1) / each_week
    is_pattern = weeks >= 2.5 and len(slots) < each_week and len(numbers) > 0.75 * weeks * len(slots)
    # A few outages can hit the same minute each week by chance. Closed hours are a good part of it.
    return replace(calendar, slots=tuple(slots.tolist())) if is_pattern and len(slots) < 0.9 * each_week else calendar


def named_calendar(frequency: str) -> Calendar:
    """frequency: such as day, month or 15minute."""
    count, unit = re.fullmatch(r"(\d*) ?(\D+?)s?", frequency).groups()  # type: ignore[union-attr]
    if unit in _UNITS:
        return Calendar("millisecond", int(count or 1) * _UNITS[unit], MONDAY, gathers=True)
    return Calendar("month", int(count or 1) * {"month": 1, "quarter": 3, "year": 12}[unit], gathers=True)

"""A country's public holidays, as flags on a calendar."""

import re
from collections import Counter, defaultdict
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from seqflow.base.errors import InputError, did_you_mean
from seqflow.sources.calendars import DAY, MINUTE, Calendar, Whole

_MOST_NAMES = 16
_YEARS = (1900, 2100)


def _key(name: str) -> str:
    return name.casefold().replace(" ", "")


def holiday_code(country: str) -> str:
    """From DE, de-by, DEU or Germany to DE or DE-BY."""
    from holidays import list_supported_countries
    from holidays.registry import COUNTRIES

    codes = {_key(name): code for _, (title, code, *more) in COUNTRIES.items() for name in (title, code, *more)}
    given, _, region = (country, "", "") if _key(country) in codes else country.upper().partition("-")
    if not (code := codes.get(_key(given))):
        titles = [re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title) for title, *_ in COUNTRIES.values()]
        raise InputError(
            f'--holidays knows no country "{country:.40}".{did_you_mean(country, titles)} Give a code such as US, DE '
            "or, with a region, DE-BY or GB-ENG."
        )
    regions = {name.upper(): name for name in list_supported_countries()[code]} if region else {}
    if region and region not in regions:
        raise InputError(
            f'{code} has no region "{region:.40}". Its regions are: {", ".join(regions.values()) or "none"}.'
        )
    return f"{code}-{regions[region]}" if region else code


@lru_cache(maxsize=512)
def _days_by_name(code: str, year: int) -> dict[str, list[int]]:
    """In days since 1970. A day off in place of a holiday has that holiday's name."""
    from holidays import country_holidays

    country, _, region = code.partition("-")
    found, days = country_holidays(country, region or None, year, language="en_US"), defaultdict(list)
    for date in found:
        for name in found.get_list(date):
            days[re.sub(r" \(.*\)$", "", name)].append(int(np.datetime64(date, "D").astype(int)))
    return days


def _spans(calendar: Calendar, steps: Whole) -> list[tuple[Whole, Whole]]:
    """The first day and the day after the last: of each step, of the next and of the one before."""

    def day(steps: Whole) -> Whole:
        return (calendar.times(steps) + (calendar.offset or 0) * MINUTE) // DAY

    if calendar.unit == "millisecond" and calendar.step <= DAY:
        return [(day(steps) + shift, day(steps) + shift + 1) for shift in (0, 1, -1)]
    return [(day(steps + shift), day(steps + shift + 1)) for shift in (0, 1, -1)]


def _holidays(code: str, first_day: int, last_day: int) -> dict[str, list[int]]:
    first, last = (np.array([first_day, last_day], "M8[D]").astype("M8[Y]").astype(int) + 1970).clip(*_YEARS).tolist()
    days = defaultdict[str, list[int]](list)
    for year in range(first, last + 1):
        for name, own in _days_by_name(code, year).items():
            days[name] += own
    return days


@lru_cache
def names_that_move(code: str, months: int) -> list[str]:
    """From one month, or one step of so many, to another, as Easter does."""
    days = _holidays(code, 365 * 40, 365 * 60)
    steps = {
        name: Counter((np.array(own, "M8[D]").astype("M8[M]").astype(int) % 12 // months).tolist())
        for name, own in days.items()
    }
    return [name for name, own in steps.items() if max(own.values()) < 0.85 * own.total()]


def holiday_names(code: str, calendar: Calendar, first: int, last: int) -> list[str]:
    """The commonest from one step to another, each of which may have an effect of its own."""
    if calendar.unit == "number":
        raise InputError("--holidays needs dates, and the data's times are whole numbers. Drop it, or check --time.")
    starts, ends = _spans(calendar, np.array([first, last]))[0]
    years = Counter(
        {name: len(set(np.array(days) // 366)) for name, days in _holidays(code, starts[0], ends[1]).items()}
    )
    return sorted(name for name, _ in years.most_common(_MOST_NAMES))


def holiday_flags(code: str, names: list[str], calendar: Calendar, steps: Whole) -> NDArray[np.bool_]:
    """(*steps.shape, flags): whether any falls in the step, the next or the one before; then the same for each name."""
    spans = _spans(calendar, np.arange(first := steps.min(), steps.max() + 1))
    days = _holidays(code, spans[2][0][0], spans[1][1][-1])
    if calendar.unit == "month":  # any other is a part of the season
        days = defaultdict(list, {name: days[name] for name in names_that_move(code, calendar.step)})
    kinds = [np.sort([day for own in days.values() for day in own]), *(np.sort(days[name]) for name in names)]
    flags = [own.searchsorted(end) > own.searchsorted(start) for own in kinds for start, end in spans]
    return np.asarray(np.stack(flags, 1)[steps - first])

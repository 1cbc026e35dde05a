"""Periods that are named and not dated: FY15 Q1, KW 05/2022, März 2019, 2018/19."""

import re
from collections import Counter
from datetime import date
from typing import NamedTuple

import numpy as np

from seqflow.base.errors import InputError
from seqflow.sources.calendars import Whole
from seqflow.sources.time_words import FOOTNOTE, MONTHS, folded, heading_unit, is_fiscal, month_names, units

IN_A_YEAR = {"year": 1, "half": 2, "quarter": 4, "month": 12, "week": 54}
_FILLERS = {"st", "nd", "rd", "th", "er", "e", "eme", "o", "of", "de", "第", "年第", "no", "nr", "iso"}
_NUMERALS = {"i": "1", "ii": "2", "iii": "3", "iv": "4", "first": "1", "second": "2", "third": "3", "fourth": "4"}
_YEAR, _UNIT, _NUMBER = r"(?P<year>\d{4}|\d\d)(?: (?P<next>\d{4}|\d\d))?", r"(?P<unit>[a-z]+)", r"0?(?P<number>\d\d?)"
_PARTS = [f"{_UNIT} {_NUMBER}", f"{_NUMBER} {_UNIT}"]
_SHAPES = [
    *(shape for part in _PARTS for shape in (part, f"{_YEAR} {part}", f"{part} {_YEAR}")),
    *(rf"(?P<year>\d{{4}}) {_NUMBER}", rf"{_NUMBER} (?P<year>\d{{4}})", _NUMBER, _YEAR),
]
_WEEK_RULES = [(4, "Mon"), (1, "Sun"), (1, "Mon"), (4, "Sun"), (7, "Mon"), (7, "Sun")]
"""The day of January that week 1 holds, and a week's first day: ISO 8601, Excel's two, the CDC's, strftime's two."""


class Period(NamedTuple):
    year: int | None
    unit: str
    """Empty for a bare number."""
    number: int
    is_named: bool = False
    """Whether it is a month by its name."""
    spans: bool = False
    """Whether its year is like 2018/19. `year` is then the first."""


class Counting(NamedTuple):
    """How a table counts its periods. A later one may be too short to show it."""

    start: int | None = None
    """The month in which the user says that the year starts."""
    named_by: str = "end"
    turn: int = 0
    """The number that a year's rows start with, where that is not 1: they run from July to June."""
    week_rule: int = 0


def full_year(digits: str) -> int:
    """Two digits are of this century unless that would be over ten years ahead."""
    return int(digits) + (len(digits) < 4) * (2000 if 2000 + int(digits) <= date.today().year + 10 else 1900)


def read_periods(texts: list[str]) -> list[Period | None]:
    months = month_names(texts[:500])
    periods = [_period(re.sub(FOOTNOTE, "", text), months) for text in texts]
    if all(re.search(r"S[12]\b", text) for text, one in zip(texts, periods, strict=True) if one):
        return [one and one._replace(unit="half") for one in periods]  # S is a semestre as well as a semaine
    weeks = [one for one in periods if one and one.year and one.unit == "week"]
    if len(set(weeks)) > 7 and {one.number for one in weeks} == {1, 2, 3, 4}:  # KW is a kwartaal as well as a week
        return [one._replace(unit="quarter") if one in weeks and one else one for one in periods]
    # 2010-11 is a month, unless its neighbours are 2009-10 and 2011-12.
    bare = [one for one in periods if one and one.year and not one.unit]
    if len(set(bare)) > 1 and all(one.number == ((one.year or 0) + 1) % 100 for one in bare):
        return [one and (one if one.unit else Period(one.year, "year", 1, spans=True)) for one in periods]
    return periods


def _period(text: str, months: dict[str, str]) -> Period | None:
    words, is_named, has_mark = [], False, False
    for word in re.findall(r"\d+|[^\W\d_]+|[:+]", re.sub(r"^fy(?=[qhp]\d)", "fy ", folded(text[:60]))):
        unit = units().get(word)
        if months.get(word):
            words += ["month", str([month[:3] for month in MONTHS].index(months[word]) + 1)]
            is_named = True
        elif unit == "year" or is_fiscal(word):
            has_mark = True
        elif word not in _FILLERS:
            words.append(_NUMERALS.get(word) or ("month" if unit == "period" else unit) or word)
    spelt = re.sub(r"^0?(\d+) month \1$", r"month \1", " ".join(words))  # as in 03-Mar
    for quarter in range(4):  # as in Jan-Mar
        spelt = re.sub(rf"month {3 * quarter + 1} month {3 * quarter + 3}\b", f"quarter {quarter + 1}", spelt)
    shapes = [_YEAR] * has_mark + _SHAPES
    for found in (match.groupdict() for shape in shapes if (match := re.fullmatch(shape, spelt))):
        digits, following = found.get("year"), found.get("next")
        year, number = full_year(digits) if digits else None, int(found.get("number") or 1)
        unit = found.get("unit") or ("" if "number" in found else "year")
        # Jan 20 2021 and Jan 20 21 are days.
        may_span = has_mark or len(digits or "") == 4 or (not is_named and len(following or "") == 2)
        if following and not (may_span and year and int(following) % 100 == (year + 1) % 100):
            continue
        if not unit or (unit != "week") <= number <= IN_A_YEAR.get(unit, -1):
            period = Period(year, unit, number, is_named and unit == "month", bool(following))
            return period if 1600 < (year or 2000) < 2300 else None
    return None


def unit_of_numbers(numbers: list[int], heading: str) -> str:
    """What bare numbers beside a year count."""
    unit, distinct = heading_unit(heading), set(numbers)
    if unit in ("half", "quarter", "week") and max(distinct) <= IN_A_YEAR[unit]:
        return unit
    if unit != "month" and distinct == {1, 2, 3, 4} and len(numbers) > 6:
        return "quarter"
    return "week" if unit != "month" and sum(number > 13 for number in distinct) > 3 else "month"


def first_days(texts: list[str], heading: str, counting: Counting) -> tuple[list[str], Counting, list[str]]:
    """`texts`, distinct and in the file's order, with each period as its first day. Then what was learnt, and notes."""
    found = {place: one for place, one in enumerate(read_periods(texts)) if one and one.year}
    # A bare 2023 among dates is a subtotal or a slip.
    found = {place: one for place, one in found.items() if not re.fullmatch(r"\d{4}", texts[place])}
    if not found:
        return texts, counting, []
    bare = [one.number for one in found.values() if not one.unit]
    usual = unit_of_numbers(bare, heading) if bare else ""
    unit = Counter(one.unit or usual for one in found.values()).most_common(1)[0][0]
    days = ["?" if place in found else text for place, text in enumerate(texts)]
    found = {
        place: one
        for place, one in found.items()
        if (one.unit or usual) == unit and (unit != "week") <= one.number <= IN_A_YEAR[unit]
    }
    if not found:
        return days, counting, []
    years, numbers = (np.array([one[field] for one in found.values()], np.int64) for field in (0, 2))
    example, first = texts[min(found)], found[min(found)]
    if first.is_named and not re.search(r"\d{4}", example) and len(found) > 3 and np.mean(np.diff(numbers) == 0) > 0.5:
        raise InputError(f'The dates in column "{heading}", such as {example}, have no year. Add it.')

    turn = (first.is_named and counting.start) or _turn(years, numbers) or counting.turn
    fiscal = first.spans or is_fiscal(f"{heading} {example}")
    is_in_order = (np.abs(np.diff(12 * years + numbers)) == 1).sum() > len(found) / 2
    if fiscal and first.is_named and not (turn or is_in_order):
        raise InputError(
            f'The months in column "{heading}", such as {example}, are of a fiscal year, and the rows do not show '
            "when it starts.\nGive its first month, as in --fiscal-start 7."
        )
    later = 0 if turn else (counting.start or 1) - 1
    if turn > 1 or later:
        years = years + (numbers < turn) - (counting.named_by == "end" and not first.spans)
    if unit == "week":
        rule, starts = _weeks(years, numbers, counting.week_rule, heading)
        starts += 7 * round(later * 52 / 12)
    else:
        months = 12 * (years - 1970) + (numbers - 1) * (12 // IN_A_YEAR[unit]) + later
        rule, starts = 0, months.astype("M8[M]").astype("M8[D]").astype(np.int64)
    for place, day in zip(found, starts.astype("M8[D]").astype(str).tolist(), strict=True):
        days[place] = day
    notes, dated = [], f'"{example}" starts on {days[min(found)]}'
    if turn > 1 or later:
        other = "" if first.spans else " If a year is named by the other of its two, change --fiscal-name."
        notes.append(f"The years are fiscal years: {dated}.{other}")
    elif fiscal and not (counting.start or first.is_named):
        notes.append(f"The fiscal year is dated from January: {dated}. Give its first month with --fiscal-start.")
    if rule:
        notes.append(f"The weeks are not ISO weeks, as week 53 or week 0 shows: {dated}.")
    return days, counting._replace(turn=turn, week_rule=rule), notes


def _turn(years: Whole, numbers: Whole) -> int:
    """The number that years start with, if within one the rows run on from December to January."""
    steps, is_same = np.diff(numbers), np.diff(years) == 0
    way = 1 if (steps == 1).sum() >= (steps == -1).sum() else -1
    wraps = is_same & (way * steps <= 1 - numbers.max() + (numbers.max() > 51)) & (numbers.max() > 3)
    if not wraps.any() or np.mean((wraps | (steps == way))[is_same]) < 0.9:
        return 0
    years, numbers = years[::way], numbers[::way]
    # Week 52 or 53 at the top of a year is the rest of an ISO week.
    turn = int(np.bincount(numbers[1:][np.diff(years) != 0] if np.ptp(years) else numbers[:1]).argmax())
    return turn if 1 < turn < 52 else 0


def _weeks(years: Whole, numbers: Whole, usual: int, heading: str) -> tuple[int, Whole]:
    """The rule that these weeks follow, and their first days. Under Excel's, week 53 and week 1 can be one week."""

    def first(rule: int, later: int = 0) -> Whole:
        day, weekday = _WEEK_RULES[rule]
        january = (years + later - 1970).astype("M8[Y]").astype("M8[D]")
        return np.asarray(np.busday_offset(january + day - 1, 0, "backward", weekday).astype(np.int64))

    fitting = []
    for rule, (day, _) in enumerate(_WEEK_RULES):
        starts = first(rule) + 7 * (numbers - 1)
        if ((numbers >= (day != 7)) & (starts < first(rule, 1) + 7 * (day == 1))).all():
            skipped = int((np.diff(np.unique(starts)) > 7).sum())
            fitting.append((rule != usual, skipped, -len(np.unique(starts)), rule))
    if not fitting:
        raise InputError(f'The weeks in column "{heading}" fit no calendar. Check week 0 and week 53, or give dates.')
    rule = min(fitting)[-1]
    return rule, first(rule) + 7 * (numbers - 1)

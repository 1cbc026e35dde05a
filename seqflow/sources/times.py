"""Reading a column of times. Day and month are never swapped in silence."""

import re
import warnings
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from seqflow.base.errors import InputError
from seqflow.sources.calendars import DAY, HOUR, MINUTE, SECOND, Whole, infer_calendar
from seqflow.sources.periods import Counting, first_days, full_year, read_periods
from seqflow.sources.time_words import FOOTNOTE, MONTHS, WORD, folded, heading_unit, month_names, zone_offsets

Dates = Literal["auto", "day-first", "month-first"]

_DAY_AND_MONTH = r"^(?:[^\W\d]{2,9},? )?(\d{1,2})[./-] ?(\d{1,2})[./-] ?(\d{4}|\d{2})\b(.*)"
_ZONE = (
    r"^(.*?\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm]\b)?) ?\(?"
    r"(Z|(?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?|(?![AP]M)[A-Z]{2,5}|[A-Z][a-z]+/[\w/]+|(?:[A-Z][a-z]+ )+Time)\)?"
    r"(?: ?[(\[].*[)\]]| [A-Z]{3,5})?( \d{4})?$"
)
_RANGE = re.compile(r" (?:-|to|bis|au|al|a|tot|through) | ?(?:[–—~]|\.\.) ?|(?<=\d{4}-\d\d-\d\d)[/_-](?=\d{4}-)")
COUNTED = r"(?i)^(?:week|wk|w|kw|day|month|period)[ _]?(\d{1,3})$"
"""A step that is counted, as in Week 7, and has no year."""
_AROUND = (
    r"^(?:w/?[ce]|week|wk|kw|woche|sema\w+)\b(?: (?:of|vom|du|del|[a-z]+ing)\b| \d\d? ?[(:])?[ :.]*"
    r"|^(?:month|quarter|year|period) end(?:ed|ing) |\)$| (?:utc|gmt)$"
)
_JOINING = {"to", "bis", "tot", "a", "al", "au", "t", "am", *"年月日년월일"}
"""Small words that a range, a clock or a Chinese date cannot do without."""
_RESPELLINGS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]", r"\1-\2-\3"),
    (r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3"),
    (r"^(\d{4})[./-](\d\d?)[./-](\d\d?)\b\.?", lambda m: f"{m[1]}-{m[2]:0>2}-{m[3]:0>2}"),
    (r"^(\d\d?)[ -]([a-z]{3})[ -](\d\d)\b", lambda m: f"{m[1]} {m[2]} {full_year(m[3])}"),
    (r"(?<= )(\d\d?)\.(\d\d)(?:\.(\d\d))?$", lambda m: f"{m[1]:0>2}:{m[2]}:{m[3] or '00'}"),
]
_EXCEL_DAYS_TO_1970 = 25_569
"""A spreadsheet's date that has lost its format is a count of days, such as 45292."""
_PLAIN_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?"


class Times(NamedTuple):
    """A column's distinct times, and which of them each row has."""

    clock: Whole
    """Milliseconds from 1970 by the wall clock, or whole numbers as they stand."""
    offsets: Whole | None
    """Minutes ahead of UTC, if the cells say."""
    is_read: NDArray[np.bool_]
    rows: NDArray[np.int32]
    are_dates: bool = True
    order: Dates = "auto"
    counting: Counting = Counting()
    notes: tuple[str, ...] = ()

    @property
    def instants(self) -> Whole:
        return self.clock if self.offsets is None else self.clock - self.offsets * MINUTE


def read_times(
    cells: pa.ChunkedArray, column: str, order: Dates = "auto", usual: Dates = "auto", counting: Counting | None = None
) -> Times:
    """`order` is what the user said. `usual` settles dates that could be read either way."""
    encoded, counting = cells.dictionary_encode().combine_chunks(), counting or Counting()
    texts, rows = pd.Series(encoded.dictionary.to_pandas(), dtype=str), encoded.indices.to_numpy()
    texts = texts.str.replace(FOOTNOTE, "", regex=True)
    if len(texts) > 16 and texts.str.fullmatch(r"(?:19|20)\d\d0(?:0\d|1[0-6])").all():  # SAP's year and period
        texts = texts.str[:4] + " P" + texts.str[5:]
    if texts.head(50).str.match(COUNTED).mean() > 0.5:
        texts = texts.str.replace(COUNTED, r"\1", regex=True)
    if (times := _from_numbers(texts, rows, column)) is not None:
        return times
    texts, offsets = _without_zones(texts)
    is_odd, notes = ~texts.str.fullmatch(_PLAIN_ISO), list[str]()
    odd = texts[is_odd].astype(object).str.replace(r"\s+", " ", regex=True)
    odd = odd.str.replace(r"^(\d{4}-?W\d\d)-?1$", r"\1", regex=True)
    odd = odd.str.replace(r"^(\d{4})(\d\d?)(?:\.0+)?$", r"\1-\2", regex=True)  # 202427 is a year and a part of it
    if any(read_periods(odd.head(50).tolist())):
        days, counting, notes = first_days(odd.tolist(), column, counting)
        odd = pd.Series(days, odd.index, object)
    if len(odd):
        odd = _range_starts(_in_english(odd))
    for pattern, spelling in _RESPELLINGS:
        odd = odd.str.replace(pattern, spelling, regex=True)
    parts = odd.str.extract(_DAY_AND_MONTH).dropna()

    def reading(order: Dates) -> Times:
        # pandas would apply the day's place to 2024-01-02 too, so such dates are put in that form first.
        day, month = (parts[0], parts[1]) if order == "day-first" else (parts[1], parts[0])
        spelt = texts.astype(object).mask(is_odd, odd)
        if len(parts):
            year = parts[2].map(full_year).astype(str)
            iso = year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + parts[3].str.lstrip(",")
            spelt[parts.index] = iso.where(month.astype(int) <= 12, "?")
        clock, is_read = _parsed(spelt)
        return Times(clock, offsets, is_read, rows, True, order if len(parts) else "auto", counting, tuple(notes))

    first, second = (parts[place].astype(int) for place in (0, 1))
    if order == "auto" and max(over := [(first > 12).sum(), (second > 12).sum()]):
        order = "day-first" if over[0] >= over[1] else "month-first"
    if order != "auto" or (first == second).all():
        return reading(order)
    readings = sorted(map(reading, ("day-first", "month-first")), key=_evenness)  # type: ignore[arg-type]
    if _evenness(readings[1]) > 0.9 and _evenness(readings[0]) < 0.5 and len(parts) > 12:
        return readings[1]
    if usual != "auto":
        return reading(usual)
    example = texts[parts.index[first != second]].iloc[0]
    raise InputError(
        f'The dates in column "{column}", such as {example}, can be read day first or '
        "month first.\nSay which with --dates day-first or --dates month-first."
    )


def _without_zones(texts: "pd.Series[str]") -> tuple["pd.Series[str]", Whole | None]:
    """And each one's minutes ahead of UTC. A region, as in Europe/Berlin, leaves the wall clock."""
    if texts.head(100).str.extract(_ZONE)[1].isna().all():
        return texts, None
    parts = texts.str.extract(_ZONE)
    zones = parts[1].fillna("Z").str.replace(r"([A-Z])[a-z]+(?: |$)", r"\1", regex=True)
    minutes = zone_offsets(set(zones.unique()) - {"PT", "MT", "CT", "ET"}) | {"Z": 0}
    for match in filter(None, (re.search(r".*([+-])(\d\d?):?(\d\d)?$", zone) for zone in zones.unique())):
        minutes[match[0]] = int(f"{match[1]}1") * (60 * int(match[2]) + int(match[3] or 0))
    offsets, bare = zones.map(minutes), (parts[0] + parts[2].fillna("")).fillna(texts)
    if offsets[parts[1].notna()].isna().all():
        return bare, None
    return bare.where(offsets.notna(), "?"), np.asarray(offsets.fillna(0), np.int64)


def _in_english(texts: "pd.Series[str]") -> "pd.Series[str]":
    """With months as jan and feb, and without the words around a date, such as "Week of" and "de"."""
    if not any(map(WORD.search, sample := texts.iloc[:: len(texts) // 500 + 1])):
        return texts
    known = month_names(sample)
    known = {word: english for word, english in known.items() if word not in _JOINING}
    texts = texts.map(folded).str.replace(_AROUND, "", regex=True)
    texts = texts.str.replace(r"(?<=\d)(?:st|nd|rd|th|er)\b|(?<=\d)\.(?= [^\W\d])", "", regex=True)
    texts = texts.str.replace(r"([^\W\d_]+)\.?", lambda m: known.get(m[1], m[0]), regex=True)
    return texts.str.replace(r" +", " ", regex=True).str.replace(r"(?<=\d)t(?=\d)", "T", regex=True).str.strip(" ,")


def _range_starts(texts: "pd.Series[str]") -> "pd.Series[str]":
    return texts.map(_range_start) if any(_range_start(text) != text for text in texts.head(50)) else texts


def _range_start(text: str) -> str:
    """The first day of "dec 27 - jan 2, 2022" or "3-9 jan 2022", with what only the last day says."""
    ends: list[str] = _RANGE.split(text, maxsplit=1)
    ends = text.split("-") if len(ends) == 1 and text.count("-") == 1 else ends
    start, end = ends[0], "".join(ends[1:])
    if not re.search(r"\d", end) or (":" in end and ":" not in start):
        return text
    if re.search(r"\d{4}|\d+[./-]\w+[./-]\d\d", start):
        return start
    if not start or not (year := re.search(r"\d{4}$|(?<=[./])\d\d$", end)):
        return text
    if re.fullmatch(r"\d\d?\.?", start):
        return re.sub(r"\d+", start.rstrip("."), end, count=1)
    first, last = (
        [number for number, month in enumerate(MONTHS) if month[:3] in part]
        or sorted(map(int, re.findall(r"\d+", part)))
        for part in (start, end[: year.start()])
    )
    is_named = bool(WORD.search(start))
    turns = bool(WORD.search(end)) and first > last if is_named else first >= [12, 26] and 12 in first and last < [1, 7]
    return f"{start.rstrip('.')}{' ' if is_named else '.'}{full_year(year[0]) - turns}"


def _parsed(texts: "pd.Series[str]") -> tuple[Whole, NDArray[np.bool_]]:
    is_midnight = texts.str.contains(r"[T ]24:00(?::00)?$").to_numpy(bool)
    texts = texts.mask(is_midnight, texts[is_midnight].str.replace(r"[T ]24:.*", "", regex=True))
    # Without a year, or without anything else, pandas would make the rest up.
    texts = texts.where(texts.str.contains(r"\d{4}\D|\D\d{4}"))
    with warnings.catch_warnings(action="ignore"):
        times = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce").dt.as_unit("ms")
        if (rest := times.isna() & texts.notna()).any():
            times[rest] = pd.to_datetime(texts[rest], format="mixed", utc=True, errors="coerce").dt.as_unit("ms")
    is_read = times.notna().to_numpy()
    clock = times.dt.tz_localize(None).to_numpy().astype(np.int64)
    return np.where(is_read, clock + DAY * is_midnight, 0), is_read


def _from_numbers(texts: "pd.Series[str]", rows: NDArray[np.int32], column: str) -> Times | None:
    """20240331, a spreadsheet's 45292.5 and Unix times are dates, if all can be. None leaves the cells to be spelt."""
    is_read = texts.str.fullmatch(r"-?\d{1,19}(?:[.,]\d+)?").to_numpy(bool)
    half = (texts != "").sum() / 2
    if is_read.sum() <= half:
        return None
    numbers = texts.where(is_read, "nan").str.replace(",", ".").astype(float).to_numpy()
    low, high, unit = np.nanmin(numbers), np.nanmax(numbers), heading_unit(column)
    is_whole = texts.str.fullmatch(r"-?\d{1,18}(?:\.0+)?").to_numpy(bool)
    digits = texts.where(is_whole, "0").str.replace(r"\..*", "", regex=True)
    if is_whole.sum() > half:
        part = "[1-4]" if unit == "quarter" else "(?:0[1-9]|[1-4][0-9]|5[0-3])"
        if digits[is_whole].str.fullmatch(rf"(?:19|20)\d\d(?:{part}|0[1-4])").all():
            return None
        for width, layout in ((4, "%Y%m%d"), (6, "%Y%m%d%H"), (8, "%Y%m%d%H%M"), (10, "%Y%m%d%H%M%S")):
            if digits[is_whole].str.fullmatch(rf"(?:19|20)\d{{{width + 2}}}").all():
                dates = pd.to_datetime(digits, format=layout, errors="coerce").dt.as_unit("ms")
                if dates[is_whole].notna().all():
                    return Times(np.where(is_whole, dates.to_numpy().astype(np.int64), 0), None, is_whole, rows)
    if 10_000 < low <= high < 65_000:
        clock = np.round(np.nan_to_num(numbers - _EXCEL_DAYS_TO_1970) * DAY / SECOND).astype(np.int64) * SECOND
        days = pd.DatetimeIndex(clock[is_read].astype("M8[ms]"))
        is_monthly = len(days) > 2 and (days.is_month_start.all() or days.is_month_end.all())
        if is_monthly or (unit and unit != "hour" and (low > 25_000 or unit == "date")):
            return Times(clock, None, is_read, rows)
    is_time = bool(unit or re.search(r"(?i)^t$|[ _]at$", column))
    for per_second in (1, 1e3, 1e6, 1e9):
        if (is_time or (column and per_second > 1)) and 3e8 < low / per_second <= high / per_second < 4.2e9:
            return _from_unix(np.round(np.nan_to_num(numbers) / per_second * SECOND).astype(np.int64), is_read, rows)
    return Times(np.asarray(digits.astype(np.int64)), None, is_whole, rows, False) if is_whole.sum() > half else None


def _from_unix(clock: Whole, is_read: NDArray[np.bool_], rows: NDArray[np.int32]) -> Times:
    """Days and months start at a local midnight, which daylight saving moves by an hour. Other times are instants."""
    hours = np.unique((clock[is_read] + 13 * HOUR) % DAY)
    is_midnight = np.ptp(hours) <= HOUR and not (hours % (15 * MINUTE)).any()
    if is_midnight and is_read.sum() > 2 and np.ptp(clock[is_read]) > 22 * HOUR:
        return Times((clock + 11 * HOUR) // DAY * DAY, None, is_read, rows)
    return Times(clock, np.zeros_like(clock), is_read, rows)


def _evenness(times: Times) -> float:
    """The share of its calendar's steps that this reading fills."""
    distinct = np.unique(times.clock[times.is_read])
    numbers, fits = infer_calendar(distinct, are_dates=True).numbers(distinct)
    return float(fits.sum() / (np.ptp(numbers) + 1)) if len(distinct) else 0.0


def time_order(cells: list[str], places: list[str], column: str, order: Dates) -> NDArray[np.float64]:
    """Numbers that put the cells in time order; NaN for an empty one. Plain numbers are times as they stand."""
    values = pd.Series([cell.strip() or None for cell in cells], dtype=object)
    numbers = pd.to_numeric(values, errors="coerce")
    if numbers.notna().sum() == values.notna().sum():
        return np.asarray(numbers, np.float64)
    times = read_times(pa.chunked_array([values.fillna("")], pa.string()), column, order)
    for row in np.flatnonzero(~times.is_read[times.rows] & values.notna())[:1]:
        raise InputError(
            f'"{cells[row][:40]}" in column "{column}", {places[row]}, is not a time that seqflow can read.\n'
            "Write times as 2024-03-31 or 2024-03-31 14:05."
        )
    return np.where(times.is_read, times.instants, np.nan)[times.rows]

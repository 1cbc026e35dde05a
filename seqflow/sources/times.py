"""Reading a column of times. Day and month are never swapped in silence."""

import re
import warnings
from collections.abc import Callable
from datetime import date
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from seqflow.errors import InputError
from seqflow.sources.calendars import DAY, MINUTE, Whole, infer_calendar

Dates = Literal["auto", "day-first", "month-first"]

_DAY_AND_MONTH = r"^(?:[^\W\d]{2,9},? )?(\d{1,2})[./-] ?(\d{1,2})[./-] ?(\d{4}|\d{2})\b(.*)"
_OFFSET = r"(?<=\d)\s*(Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d(?::?\d\d)?)$"
_RESPELLINGS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(?:(\d\d?) ?[日일])?", lambda m: f"{m[1]}-{m[2]:0>2}-{m[3] or 1:0>2}"),
    (r"(?i)^(\d{4})[ -]?Q([1-4])$", lambda m: f"{m[1]}-{3 * int(m[2]) - 2:02}-01"),
    (r"(?i)^Q([1-4])[ /-]?(\d{4})$", lambda m: f"{m[2]}-{3 * int(m[1]) - 2:02}-01"),
    (r"(?i)^(\d{4})[ -]?W(\d\d?)$", lambda m: _monday(int(m[1]), int(m[2]))),
    (r"^(\d{4})(?:[./-]|-?M)(\d\d?)$", lambda m: f"{m[1]}-{m[2]:0>2}-01"),
    (r"^(\d\d?)[./-](\d{4})$", lambda m: f"{m[2]}-{m[1]:0>2}-01"),
    (r"^(\d{4})[./-](\d\d?)[./-](\d\d?)\b\.?", lambda m: f"{m[1]}-{m[2]:0>2}-{m[3]:0>2}"),
    (r"^([A-Za-z]{3,9})[ '-]+(\d\d)$", lambda m: f"1 {m[1]} {_year(m[2])}"),
    (r"^(\d\d?)[ -]([A-Za-z]{3,9})[ -](\d\d)\b", lambda m: f"{m[1]} {m[2]} {_year(m[3])}"),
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

    @property
    def instants(self) -> Whole:
        return self.clock if self.offsets is None else self.clock - self.offsets * MINUTE


def _year(digits: str) -> str:
    """Two digits are of this century unless that would be over ten years ahead."""
    return digits if len(digits) == 4 else f"{20 if 2000 + int(digits) <= date.today().year + 10 else 19}{digits}"


def _monday(year: int, week: int) -> str:
    return str(np.busday_offset(f"{year:04}-01-04", week - 1, "backward", "Mon")) if 1 <= week <= 53 else "?"


def read_times(cells: pa.ChunkedArray, column: str, order: Dates = "auto", usual: Dates = "auto") -> Times:
    """`order` is what the user said. `usual` settles dates that could be read either way."""
    encoded = cells.dictionary_encode().combine_chunks()
    texts, rows = pd.Series(encoded.dictionary.to_pandas(), dtype=str), encoded.indices.to_numpy()
    is_whole = texts.str.fullmatch(r"-?\d{1,18}(?:\.0+)?").to_numpy(bool)
    if is_whole.sum() > (texts != "").sum() / 2:
        times = _whole_numbers(texts.where(is_whole, "0").str.replace(r"\..*", "", regex=True), is_whole, rows)
        is_serial = re.search("(?i)dat[eu]", column) and (np.abs(times.clock[is_whole] - 45_000) < 20_000).all()
        return Times((times.clock - _EXCEL_DAYS_TO_1970) * DAY, None, is_whole, rows) if is_serial else times
    offsets = None
    if texts.head(100).str.contains(r"\d:\d\d.*" + _OFFSET.replace("(Z", "(?:Z").removeprefix(r"(?<=\d)")).any():
        zones = texts.str.extract(_OFFSET)[0].fillna("Z")
        offsets = zones.map({zone: _minutes(zone) for zone in zones.unique()}).to_numpy(np.int64)
        texts = texts.str.replace(_OFFSET, "", regex=True)
    is_odd = ~texts.str.fullmatch(_PLAIN_ISO)
    odd = texts[is_odd].astype(object).str.replace(r"\s+", " ", regex=True)
    months = odd.str.extract(r"^([A-Za-z]{3,9})[ -]\d\d?$")[0].dropna()
    if len(months) > 3 and (months == months.shift()).mean() > 0.5:
        raise InputError(f'The dates in column "{column}", such as {odd[months.index[0]]}, have no year. Add it.')
    for pattern, spelling in _RESPELLINGS:
        odd = odd.str.replace(pattern, spelling, regex=True)
    parts = odd.str.extract(_DAY_AND_MONTH).dropna()

    def reading(order: Dates) -> Times:
        # pandas would apply the day's place to 2024-01-02 too, so such dates are put in that form first.
        day, month = (parts[0], parts[1]) if order == "day-first" else (parts[1], parts[0])
        spelt = texts.astype(object).mask(is_odd, odd)
        if len(parts):
            iso = parts[2].map(_year) + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + parts[3].str.lstrip(",")
            spelt[parts.index] = iso.where(month.astype(int) <= 12, "?")
        clock, is_read = _parsed(spelt)
        return Times(clock, offsets, is_read, rows, True, order if len(parts) else "auto")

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


def _minutes(zone: str) -> int:
    digits = re.sub(r"\D", "", zone).ljust(4, "0")
    return (-1 if "-" in zone else 1) * (60 * int(digits[:2]) + int(digits[2:]))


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


def _whole_numbers(texts: "pd.Series[str]", is_read: NDArray[np.bool_], rows: NDArray[np.int32]) -> Times:
    """20240331 and 202403 are dates, and 202427 is a week, if every one of them can be."""
    for pattern, layout in ((r"\d\d", "%Y%m"), (r"\d{4}", "%Y%m%d"), (r"\d{6}", "%Y%m%d%H"), (r"\d{8}", "%Y%m%d%H%M")):
        if texts[is_read].str.fullmatch(r"(?:19|20)\d\d" + pattern).all():
            dates = pd.to_datetime(texts, format=layout, errors="coerce").dt.as_unit("ms")
            if dates[is_read].notna().all():
                return Times(np.where(is_read, dates.to_numpy().astype(np.int64), 0), None, is_read, rows)
    if texts[is_read].str.fullmatch(r"(?:19|20)\d\d(?:0[1-9]|[1-4]\d|5[0-3])").all():
        mondays = np.array(
            [_monday(int(text[:4]), int(text[4:])) if len(text) == 6 else "1970" for text in texts], "M8[ms]"
        )
        return Times(mondays.astype(np.int64), None, is_read, rows)
    return Times(np.asarray(texts.astype(np.int64)), None, is_read, rows, are_dates=False)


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

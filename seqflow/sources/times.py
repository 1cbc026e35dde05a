"""Reading a column of times. Day and month are never swapped in silence."""

import re
import warnings

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seqflow.errors import InputError

_DAY_AND_MONTH = re.compile(r"(\d{1,2})[./-](\d{1,2})[./-](?:\d{4}|\d{2})\b")


def time_order(cells: list[str], places: list[str], column: str, day_first: bool | None) -> NDArray[np.float64]:
    """Numbers that put the cells in time order; NaN for an empty one. Plain numbers are times as they stand."""
    values = pd.Series([cell.strip() or None for cell in cells], dtype=object)
    numbers = pd.to_numeric(values, errors="coerce")
    if numbers.notna().sum() == values.notna().sum():
        return np.asarray(numbers, np.float64)
    matches = [_DAY_AND_MONTH.match(cell.strip()) for cell in cells]
    if day_first is None:
        day_first = _is_day_first([match for match in matches if match], column)
    # pandas would apply the day's place to 2024-01-02 too, so such dates are put in that form first.
    for row, match in enumerate(matches):
        if match:
            day, month = match.groups() if day_first else match.groups()[::-1]
            year = match[0][match.end(2) + 1 :]
            century = "" if len(year) == 4 else "19" if int(year) > 68 else "20"
            clock = re.sub(r"(?<=\d)\.(?=\d\d\b)", ":", match.string[match.end() :])
            values[row] = f"{century}{year}-{int(month):02}-{int(day):02}{clock}" if int(month) <= 12 else "?"
    with warnings.catch_warnings(action="ignore"):
        times = pd.to_datetime(values, format="mixed", utc=True, errors="coerce")
    for row in np.flatnonzero(times.isna() & values.notna())[:1]:
        raise InputError(
            f'"{cells[row][:40]}" in column "{column}", {places[row]}, is not a time that seqflow can read.\n'
            "Write times as 2024-03-31 or 2024-03-31 14:05."
        )
    return np.asarray((times - pd.Timestamp(0, tz="UTC")).dt.total_seconds(), np.float64)


def _is_day_first(dates: list[re.Match[str]], column: str) -> bool:
    for date in dates:
        if max(int(date[1]), int(date[2])) > 12:
            return int(date[1]) > 12
    for date in dates:
        if int(date[1]) != int(date[2]):
            raise InputError(
                f'The dates in column "{column}", such as {date[0]}, can be read day first or month first.\n'
                "Say which with --dates day-first or --dates month-first."
            )
    return False

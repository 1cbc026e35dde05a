"""An export that is made on the 5th ends with five days' sales, which would pass for a terrible month."""

import re
import time

import numpy as np
import pandas as pd

from seqflow.jobs.forecaster.config import SeriesReading
from seqflow.jobs.forecaster.panel import Panel, Values
from seqflow.sources.calendars import DAY, SECOND, Whole

_LEVELS = re.compile(
    r"(?i)(?<![a-z])(price|preis|prix|close|rate|temp(erature?)?|index|level|balance|avg|average"
    r"|stock|inventory|on hand|bestand|headcount)\b|%"
)
"""These do not add up over a period, so a part of one is no lower."""
_LEAST, _MOST = 8, 800


def without_incomplete(panel: Panel, reading: SeriesReading) -> tuple[Panel, list[str]]:
    """The panel without its last period if that looks incomplete, and a note if it may be."""
    calendar, end = panel.calendar, max((one.end for one in panel.series if len(one.values)), default=0)
    current = [one for one in panel.series if one.end == end and len(one.values) > 1]
    if reading.last_period == "keep" or not current:
        return panel, []
    [start], last = calendar.written([end - 1]), sum(one.values[-1] for one in current)
    note = f"The last period, {start}, was left out."
    if reading.last_period == "auto":
        begins, ends = calendar.times(np.array([end - 1, end]))
        is_years = calendar.unit == "number" and calendar.step == 1 and 1990 < begins < 2100
        if not (is_years or (calendar.unit != "number" and ends - begins >= DAY)):
            return panel, []
        if all(map(_LEVELS.search, (name.replace("_", " ") for name in reading.target or [""]))):
            return panel, []
        totals = np.zeros(min(max(len(one.values) for one in current), _MOST))
        for values in (one.values[-_MOST:] for one in current):
            totals[-len(values) :] += pd.Series(values).ffill().fillna(0) if np.isnan(values).any() else values
        if len(totals) < _LEAST or np.mean(totals < 0) > 0.02:
            return panel, []
        share, deviations = _shortfall(np.maximum(totals, 0), calendar.cycles)
        # An export is cut off for all series at once.
        fell = np.mean([one.values[-1] < np.nanmean(one.values[-4:]) for one in current]) > 0.5 or len(current) == 1
        is_running = begins <= time.time() * SECOND < ends
        if not fell or deviations < 3 or share > (0.9 if is_running else 0.8):
            return panel, []
        note = f"The last value, {last:,.10g} for {start}, is {share:.0%} of the usual, and may be incomplete."
        if not is_running and (deviations < 4 or share > (0.65 if ends - begins > 3 * DAY else 0.5)):
            return panel, [f"{note} It was kept; --last-period drop leaves it out."]
        note += " It was left out, and is forecast instead; --last-period keep keeps it."
    series = []
    for one in panel.series:
        seen = np.flatnonzero(np.isfinite(one.values[: end - 1 - one.start]))
        series += [one.between(0, int(seen[-1]) + 1)] if len(seen) else [one] * (not len(one.values))
    return Panel(calendar, series), [note]


def blank_placeholders(steps: Whole, values: Values) -> list[str]:
    """A sheet for the whole year may have zeros in the months to come. They become NaN, in place."""
    totals = pd.Series(np.nansum(np.abs(values), 1)).groupby(steps).sum()
    used = totals.index[totals > 0]
    if len(used) < _LEAST or np.ptp(used) >= len(used):
        return []
    zeros, usual = set(steps[(steps > used[-1]) & (values == 0).any(1)]), totals[used].median()
    are_small_counts = usual < 20 and not (np.nan_to_num(values) % 1).any()
    if len(zeros) < 2 or are_small_counts or totals[used[-2]] < usual / 2:  # these come to zero by themselves
        return []
    values[steps > used[-1]] = np.nan
    return ["The last periods have only zeros, and were taken as yet to come; --last-period keep keeps them."]


def _shortfall(totals: Values, cycles: list[int]) -> tuple[float, float]:
    """The last value as a share of its forecast, and by how many deviations of such shares it falls short.

    None at all if the fall began earlier, came at this time last season too, or is as deep as others were.
    """
    values = pd.Series(totals)
    levels = (values.rolling(span, min_periods=min(span, 2)).median().shift() for span in (1, 3, 12))
    shares = [values / level.replace(0, np.nan) for level in levels]
    cycles = [cycle for cycle in cycles if len(totals) > cycle + 1]
    if any(0.8 * shares[0].iloc[-1 - cycle] < min(shares[0].iloc[-1], 0.65) for cycle in cycles):
        return 1, 0
    shares += [share / share.shift(cycle).replace(0, np.nan) for share in shares[:2] for cycle in cycles]
    # Roots, since noise in counts is even on neither the plain scale nor the logarithmic.
    errors = [
        np.sqrt(share.dropna().to_numpy()) - 1 for share in shares if share.count() > 5 and share.notna().iloc[-1]
    ]
    if not errors:
        return 1, 0
    spreads = [max(np.quantile(np.abs(error[:-1]), 0.8) / 1.28 * (1 + 3 / len(error)), 0.005) for error in errors]
    error, spread = errors[int(np.argmin(spreads))], min(spreads)
    is_slump = error[-2] < -max(3 * spread, 0.08)
    is_usual = (error[:-1] < 0.8 * error[-1]).sum() > max(1, 0.02 * len(error))
    return float((error[-1] + 1) ** 2), 0 if is_slump or is_usual else float(-error[-1] / spread)

"""Finding the season in training data."""

import numpy as np
import pandas as pd

from seqflow.jobs.forecaster.panel import Panel, Values

_SAMPLE_SERIES, _SAMPLE_POINTS = 100, 30_000
_LONG = 30
"""Over a season this long, a random walk also looks a little seasonal."""


def _sample(panel: Panel) -> list[Values]:
    spread_out = panel.series[:: -(-len(panel.series) // _SAMPLE_SERIES)]
    return [one.values[-_SAMPLE_POINTS:] for one in spread_out if np.isfinite(one.values).sum() > 7]


def find_season(panel: Panel) -> int:
    """The calendar's shortest cycle that the data shows, or else one that it shows by itself, or else 1."""
    for season in panel.calendar.cycles[:1]:
        if season <= panel.lengths.max() < 2 * season and season <= _LONG:  # too short to show it, or to rule it out
            return season
    sample = _sample(panel)
    shown = (season for season in panel.calendar.cycles if _repeats(sample, season))
    return next(shown, None) or next((season for season in _peak(sample) if _repeats(sample, season)), 1)


def follows_the_year(panel: Panel) -> bool:
    """Whether the time of year tells something that a window is too short to see."""
    year = round(panel.calendar.steps_a_year)
    return year > 12 and _repeats(_sample(panel), year)


def _repeats(sample: list[Values], season: int) -> bool:
    """An analysis of variance: does the place in the season explain what is left once the trend is taken out?"""
    explained, freedom, counted = [], 0, 0
    for values in (values for values in sample if len(values) >= 2 * season):
        rest = pd.Series(values) - pd.Series(values).rolling(season, min_periods=1, center=True).mean()
        places = rest.groupby(np.arange(len(rest)) % season)
        spare = int(rest.count()) - season
        if spare > 0 and rest.std() > 1e-9 * np.nanmax(np.abs(values)):
            explained.append(1 - ((rest - places.transform("mean")) ** 2).sum() / spare / rest.var())
            freedom, counted = freedom + season, counted + int(rest.count())
    if not explained:
        return False
    by_chance = 4 * np.sqrt(2 * freedom) / counted
    return bool(np.mean(explained) > max(by_chance, 0.25 if season > _LONG else 0.01 + 0.04 / len(explained)))


def _peak(sample: list[Values]) -> list[int]:
    """The first lag at which the mean autocorrelation rises to a clear peak, if there is one."""
    longest = min(int(np.median([len(values) for values in sample] or [0])) // 3, 2000)
    curves = []
    for values in (values for values in sample if len(values) >= 3 * longest > 9):
        times, seen = np.arange(len(values)), np.isfinite(values)
        rest = np.where(seen, values - np.polyval(np.polyfit(times[seen], values[seen], 1), times), 0)
        power = np.fft.irfft(np.abs(np.fft.rfft(rest, 2 * len(rest))) ** 2)[: longest + 1]
        if rest.std() > 1e-9 * np.nanmax(np.abs(values)):
            curves.append(power / power[0] * len(values) / (len(values) - np.arange(longest + 1)))
    if not curves:
        return []
    curve = np.mean(curves, 0)
    rise = curve - np.minimum.accumulate(curve)
    for lag in range(2, longest):
        is_top = curve[lag] == curve[(lag + 1) * 2 // 3 : lag * 4 // 3 + 2].max()
        if is_top and rise[lag] > max(0.15, 0.7 * rise.max()) and curve[lag] > 0.25:
            return [lag]
    return []

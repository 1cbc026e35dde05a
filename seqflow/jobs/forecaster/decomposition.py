"""Classical decomposition of many series at once. Each is a column, and NaN is a gap or lies past its end."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import convolve1d
from scipy.special import fdtrc

from seqflow.jobs.forecaster.panel import Values


class Season(NamedTuple):
    indices: Values
    """(season, series): what each place in the season adds to the trend."""
    strength: Values
    """(series,): the share of the indices that is not noise; 0 where chance could explain them."""


def mean_of(values: Values) -> Values:
    """Down the first axis; 0 for a column of gaps."""
    return np.asarray(np.nansum(values, 0) / np.maximum(np.isfinite(values).sum(0), 1))


def line_through(values: Values) -> tuple[Values, Values]:
    """The least-squares line's value one step before the first, and its slope."""
    times = np.arange(1.0, len(values) + 1)[:, None] + 0 * values
    offsets = times - mean_of(times)
    slope = mean_of(offsets * values) / np.maximum(mean_of(offsets**2), 1e-12)
    return mean_of(values) - slope * mean_of(times), slope


def repeated(indices: Values, length: int) -> Values:
    return indices[np.arange(length) % len(indices)]


def decompose(values: Values, season: int) -> Season:
    """For a multiplicative season, pass logarithms."""
    counts = np.isfinite(values).sum(0)
    if season == 1 or len(values) <= season:
        return Season(np.zeros((season, len(counts))), np.zeros(len(counts)))
    # A centred average loses half a season at each end, which a short series cannot spare. That gets a straight line.
    times = np.arange(len(values))[:, None] + 0 * values
    line = mean_of(values) + (times - mean_of(times)) * mean_of(values[season:] - values[:-season]) / season
    rest = values - np.where(counts < 3 * season, line, _centred_average(values, season))
    indices, by_places = _by_place(rest, season)
    # A wandering level also differs from place to place, but its changes do not.
    _, by_changes = _by_place(np.diff(values, axis=0), season)
    freedom = np.maximum(np.isfinite(rest).sum(0) - season - 1, 0)
    chances = (fdtrc(season - 1, np.maximum(freedom, 1), ratio) for ratio in (by_places, by_changes))
    is_shown = (freedom >= season // 3) & (next(chances) < 0.2) & (next(chances) < 0.5)
    return Season(indices, is_shown * (1 - 1 / np.maximum(by_places, 1)))


def _centred_average(values: Values, season: int) -> Values:
    """Over one season; NaN where over a fifth of that is missing."""
    weights = np.ones(season) if season % 2 else np.convolve(np.ones(season), [0.5, 0.5])
    sums, counts = (
        convolve1d(part, weights, axis=0, mode="constant")
        for part in (np.nan_to_num(values), 1.0 * np.isfinite(values))
    )
    return np.asarray(sums / np.where(counts > max(0.8 * season, min(season - 0.25, 12)), counts, np.nan))


def _by_place(values: Values, season: int) -> tuple[Values, Values]:
    """The mean at each place in the season, and the F ratio of an analysis of variance."""
    values = values - mean_of(values)
    folded = np.pad(values, ((0, -len(values) % season), (0, 0)), constant_values=np.nan)
    means = mean_of(folded.reshape(-1, season, values.shape[1]))
    within = np.nansum((values - repeated(means, len(values))) ** 2, 0)
    between, freedom = np.nansum(values**2, 0) - within, np.maximum(np.isfinite(values).sum(0) - season, 1)
    return means - means.mean(0), np.maximum(between, 0) / (season - 1) / (within / freedom + 1e-20)

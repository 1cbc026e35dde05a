"""Intervals from validation errors: a width for each step, in units of the naive error within the window."""

import numpy as np
from scipy.optimize import isotonic_regression

from seqflow.jobs.forecaster.panel import Values
from seqflow.jobs.forecaster.windows import Windows

_FEWEST_ORIGINS = 50
_ZERO_SHARE = 0.1


def local_naive_error(windows: Windows) -> Values:
    """The mean change over a season. It grows with a growing series, and needs no validation data of its own."""
    past, lag = windows.past[:, -max(windows.frame.window, 2) :], windows.frame.short_season
    lag = lag if past.shape[1] >= lag + 4 else 1
    changes = np.abs(past[:, lag:] - past[:, :-lag])
    recent = changes[:, -max(changes.shape[1] // 4, 4) :]
    local = (changes.sum(1) / max(changes.shape[1], 1) + recent.sum(1) / max(recent.shape[1], 1)) / 2
    # A short window says little about the noise, so the series' own counts as some more points of it.
    share = changes.shape[1] / (changes.shape[1] + 8)
    return np.asarray(share * local + (1 - share) * windows.naive_error[:, 0])


def has_zeros(windows: Windows) -> Values:
    """Such series' errors have another shape, so they get widths of their own."""
    return np.asarray((windows.past == 0).mean(1) > _ZERO_SHARE)


def fit_widths(errors: Values, units: Values, zeros: Values, level: float, points: int) -> list[list[float]]:
    """For windows without and with many zeros. `points` is how many distinct values the errors are of.

    errors: (origins, horizon); units, zeros: (origins,)
    """
    sizes = np.abs(errors) / np.where(units > 0, units, np.nan)[:, None]
    groups = (sizes[zeros == kind] if (zeros == kind).sum() >= _FEWEST_ORIGINS else sizes for kind in (False, True))
    # Few errors understate the range of the next one, and the same errors chose the model.
    return [_widths(group, min(level * (1 + 3 / points), 1)).tolist() for group in groups]


def _widths(sizes: Values, level: float) -> Values:
    """How errors grow with the step is one curve that never falls. One quantile over all steps then scales it."""
    seen = np.isfinite(sizes)
    if not seen.any() or not np.nanmax(sizes):
        return np.zeros(sizes.shape[1])
    capped = np.minimum(np.nan_to_num(sizes), np.nanquantile(sizes, 0.99) or np.inf)
    growth = isotonic_regression(capped.sum(0) / np.maximum(seen.sum(0), 1), weights=seen.sum(0) + 1e-9).x
    growth = np.maximum(growth, 0.05 * growth.max())
    return np.asarray(growth * np.nanquantile(sizes / growth, level))


def half_widths(widths: list[list[float]], units: Values, zeros: Values, steps: int) -> Values:
    """Past the horizon that was validated, they grow as a random walk's would."""
    table, ahead = np.array(widths), np.arange(steps)
    table = table[:, np.minimum(ahead, table.shape[1] - 1)] * np.sqrt(np.maximum((ahead + 1) / table.shape[1], 1))
    return np.asarray(table[zeros.astype(int)] * units[:, None])

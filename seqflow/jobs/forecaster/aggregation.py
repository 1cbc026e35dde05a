"""Totals of forecasts, with intervals of their own. Errors partly cancel, so those are narrower than summed ones."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from seqflow.jobs.forecaster.decomposition import mean_of
from seqflow.jobs.forecaster.local import without_effects
from seqflow.jobs.forecaster.panel import Values
from seqflow.jobs.forecaster.windows import History
from seqflow.sources.calendars import Whole

SPREAD_LEVELS = tuple((np.arange(20) + 0.5) / 20)
"""The quantiles from which a part's deviation is taken."""
_TIMES = 104


def total(history: History, parts: Whole, answers: Values, levels: Sequence[float]) -> Values:
    """The forecast, the interval's ends and the quantiles of a sum of series that end together.

    answers: (3 + quantiles + SPREAD_LEVELS, parts, steps); levels: those of the two ends and of the quantiles.
    """
    (point, *quantiles), grid = np.split(answers, [1 + len(levels)])[0], answers[1 + len(levels) :]
    deviations = grid.std(0)
    summed = deviations.sum(0)
    left = np.minimum(_deviation_of_sum(history, parts, deviations) / np.where(summed > 0, summed, 1), 1)
    # As in an Edgeworth expansion, the parts' skew fades as their errors cancel, and a normal distribution is left.
    own, normal = (np.array(quantiles) - point).sum(1), ndtri(levels)[:, None] * summed
    found = point.sum(0) + left * (left * own + (1 - left) * normal)
    return np.vstack([point.sum(0), np.maximum(found, np.where((answers >= 0).all(), 0, -np.inf))])


def _deviation_of_sum(history: History, parts: Whole, deviations: Values) -> Values:
    """The parts' errors are taken to move together as their past changes did. deviations: (parts, steps)"""
    season, steps, ends = history.frame.noise_lag, deviations.shape[1], history.lengths[parts]
    lag = season * max(round(steps / 2 / season), 1)
    lag = lag if np.median(ends) >= 3 * lag else 1
    values = without_effects(history, parts, _TIMES + lag)
    changes = values[lag:] - values[:-lag]
    changes = (changes - mean_of(changes))[np.isfinite(changes).any(1)]
    standard = np.nan_to_num(changes / np.sqrt(mean_of(changes**2) + 1e-300))
    # Where a part has no past, it counts as independent.
    unexplained = np.maximum(1 - mean_of(standard**2), 0)
    return np.asarray(np.sqrt(mean_of((standard @ deviations) ** 2) + unexplained @ deviations**2))

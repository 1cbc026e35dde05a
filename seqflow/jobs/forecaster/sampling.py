"""Backtests on a sample, for a member that is too slow for every origin. The other rows of its answer are NaN.

All samples take the series in the same order, so those of different members overlap.
"""

from collections.abc import Callable

import numpy as np

from seqflow.jobs.forecaster.panel import Values
from seqflow.jobs.forecaster.request import Request
from seqflow.jobs.forecaster.splitting import Origins
from seqflow.sources.calendars import Whole

Predict = Callable[[Request], Values]
_GOLDEN = (5**0.5 - 1) / 2
STALEST = 0.5
"""Of the horizon."""


def scattered(numbers: Whole) -> Values:
    """Between 0 and 1. Those under any bound are spread evenly over the numbers."""
    return np.asarray(numbers * _GOLDEN % 1)


def _answered(predict: Predict, request: Request, rows: Whole) -> Values:
    found = np.full((len(request.origins.series), request.steps), np.nan)
    if len(rows):
        found[rows] = predict(request.take(rows))
    return found


def of_some_series(predict: Predict, request: Request, most: int) -> Values:
    series = np.unique(request.origins.series)
    chosen = series[scattered(series).argsort()[:most]]
    return _answered(predict, request, np.flatnonzero(np.isin(request.origins.series, chosen)))


def of_some_origins(predict: Predict, request: Request, affordable: Callable[[int], int]) -> Values:
    """`affordable` is how many forecasts of so many steps may be made.

    Where origins are dense, one without a forecast of its own takes the rest of a longer one from a little earlier.
    That can only understate the member, and it keeps every origin in the scores.
    """
    (series, positions), steps = request.origins, request.steps
    firsts = positions[np.searchsorted(series, series)]
    for gap in range(1, max(int(STALEST * steps), 1) + 1):
        ages = (positions - firsts) % gap
        is_new = (np.diff(series, prepend=-1) != 0) | (np.diff(positions - ages, prepend=-1) != 0)
        if is_new.sum() <= affordable(steps + gap - 1):
            anchors = Origins(series[is_new], (positions - ages)[is_new])
            found = predict(Request(request.history, anchors, steps + gap - 1))
            return np.asarray(found[is_new.cumsum()[:, None] - 1, ages[:, None] + np.arange(steps)])
    # Every series gets one origin before any gets two.
    order = np.lexsort((scattered(np.arange(len(series))), series))
    turns = np.argsort(order) - np.searchsorted(series, series)
    return _answered(predict, request, np.sort(np.argsort(turns + scattered(series))[: affordable(steps)]))

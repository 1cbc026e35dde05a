"""Many small least-squares problems, solved side by side as arrays."""

from collections.abc import Callable

import numpy as np

from seqflow.jobs.forecaster.panel import Values
from seqflow.sources.calendars import Whole

Residuals = Callable[[Values, Whole], Values]
"""From parameters, (parameters, trials, problems), and which problems those are, to (time, trials, problems)."""

_STEP = 1e-6
_MOST_ROUNDS = 14
_TOLERANCE = 1e-3


def least_squares(residuals: Residuals, starts: Values, low: Values, high: Values) -> tuple[Values, Values]:
    """Levenberg-Marquardt within bounds, from the best of each problem's starts. A solved problem drops out.

    starts: (parameters, trials, problems); low, high: (parameters, problems)
    Returns the parameters, (parameters, problems), and the sums of squares.
    """
    size, _, count = starts.shape
    active, identity = np.arange(count), np.eye(size)
    starts = starts.clip(low[:, None], high[:, None])
    best = starts[:, _sum_of_squares(residuals(starts, active)).argmin(0), active]
    trial, cost, damping = best.copy(), np.full(count, np.inf), np.full(count, 0.03)
    curvature, gradient = np.zeros((count, size, size)), np.zeros((count, size))
    nudges = _STEP * np.hstack([np.zeros((size, 1)), identity])[..., None]
    for _ in range(_MOST_ROUNDS):
        found = residuals(trial[:, None] + nudges, active)
        new, old = _sum_of_squares(found[:, 0]), cost[active]
        found[:, 1:] -= found[:, :1]
        products = (columns := np.ascontiguousarray(found.T)) @ columns.swapaxes(1, 2)
        is_better = (new < old) & np.isfinite(products).all((1, 2))
        better = active[is_better]
        best[:, better], cost[better] = trial[:, is_better], new[is_better]
        curvature[better], gradient[better] = products[is_better, 1:, 1:] / _STEP**2, products[is_better, 1:, 0] / _STEP
        damping[active] *= np.where(is_better, 0.3, 8)
        if not len(active := active[~(np.abs(old - new) <= _TOLERANCE * new) & np.isfinite(cost[active])]):
            break
        here, slope = best[:, active].T, gradient[active]
        is_free = np.where(slope > 0, here > low[:, active].T, here < high[:, active].T)
        system = curvature[active] * is_free[:, None] * is_free[..., None]
        system += identity * (damping[active, None, None] * system + 1e-12)
        step = np.linalg.solve(system, (slope * is_free)[..., None])[..., 0]
        trial = (here - step).T.clip(low[:, active], high[:, active])
    return best, cost


def _sum_of_squares(residuals: Values) -> Values:
    """Infinite where a recursion blew up."""
    return np.asarray(np.nan_to_num(np.einsum("t...,t...->...", residuals, residuals), nan=np.inf, posinf=np.inf))

"""The dynamic optimised Theta method (Fiorucci and others 2016), for many series at once.

It is simple exponential smoothing, plus a share of the slope of the line through all the values so far.
"""

from typing import NamedTuple

import numpy as np

from seqflow.jobs.forecaster.decomposition import decompose, line_through, mean_of, repeated
from seqflow.jobs.forecaster.least_squares import least_squares
from seqflow.jobs.forecaster.local import LocalMember
from seqflow.jobs.forecaster.panel import Flags, Values
from seqflow.jobs.forecaster.request import Request
from seqflow.jobs.forecaster.stretches import Stretches
from seqflow.jobs.forecaster.windows import History
from seqflow.sources.calendars import Whole

_ALPHA = (0.1, 0.99)
_UNSCORED = 2
"""The first values, before which there is no line."""
_FEWEST_FITTED = 10


class Theta(LocalMember):
    name = "theta"

    def forecast(self, stretches: Stretches, history: History, steps: int) -> Values:
        return forecast(stretches, history.frame.cycle, steps)


def with_theta_for_short_series(request: Request, found: Values) -> Values:
    """For a member that reads a window, which a new product cannot fill."""
    if len(rows := np.flatnonzero(request.origins.positions < request.history.frame.least_history)):
        found[rows] = Theta().predict(request.take(rows)._replace(learnt=None))
    return found


class State(NamedTuple):
    level: Values
    mean: Values
    slope: Values
    seen: Values
    """How many values came before."""

    def forecast(self, alpha: Values, share: Values) -> Values:
        """`share` is 1 - 1 / theta."""
        rest, intercept = (1 - alpha) ** self.seen, self.mean - self.slope * (self.seen + 1) / 2
        return np.asarray(self.level + share * (rest * intercept + (1 - rest * (1 - alpha)) / alpha * self.slope))

    def after(self, value: Values, alpha: Values) -> "State":
        count, offset = self.seen, value - self.mean
        slope = ((count - 1) * self.slope + 6 * offset / (count + 1)) / (count + 2) * (count > 0)
        return State(self.level + alpha * (value - self.level), self.mean + offset / (count + 1), slope, count + 1)


def _states(level: Values, alpha: Values, values: Values) -> list[State]:
    """Before each value, and after the last."""
    states = [State(level, 0 * values[0], 0 * values[0], np.array(0.0))]
    for value in values:
        states.append(states[-1].after(value, alpha))
    return states


def fit(values: Values, is_scored: Flags) -> Values:
    """The first level, alpha, and the share of the slope: (3, series). values: (time, series), without gaps."""

    def residuals(parameters: Values, which: Whole) -> Values:
        (level, alpha, share), own = parameters, values[:, which]
        forecasts = np.array([state.forecast(alpha, share) for state in _states(level, alpha, own)[:-1]])
        return np.asarray((own[:, None] - forecasts) * is_scored[:, None, which])

    first, ones = values[0], np.ones(values.shape[1])
    starts = np.array([[first / 2, alpha * ones, ones / 2] for alpha in (0.15, 0.5, 0.9)]).swapaxes(0, 1)
    low, high = (np.outer(bounds, ones) for bounds in ([-np.inf, _ALPHA[0], 0], [np.inf, _ALPHA[1], 1]))
    found = least_squares(residuals, starts, low, high)[0]
    # Three parameters would fit the noise of so few values. The straighter those lie, the more of their slope is kept.
    seen = np.where(is_scored | (np.arange(len(values)) < _UNSCORED)[:, None], values, np.nan)
    counts, times = np.isfinite(seen).sum(0), np.arange(1, len(values) + 1)[:, None]
    level, slope = line_through(seen)
    unexplained = mean_of((seen - level - slope * times) ** 2) / (mean_of((seen - mean_of(seen)) ** 2) + 1e-20)
    share = 0.9 * np.maximum(1 - unexplained * (counts + 1) / np.maximum(counts - 2, 1), 0) ** 2
    return np.where(counts < _FEWEST_FITTED, [(1 - share) * first, ones / 2, share], found)


def forecast(stretches: Stretches, season: int, steps: int) -> Values:
    """The season is taken out first and put back after: as factors if all values are positive, or else as terms."""
    is_positive, training, columns = stretches.is_positive, stretches.training, stretches.columns
    found = decompose(np.where(is_positive, np.log(np.where(training > 0, training, np.nan)), training), season)
    indices = repeated(found.indices * found.strength, len(stretches.values) + steps)
    factors, terms = np.exp(indices * is_positive), indices * ~is_positive
    values = _carried_forward((stretches.values - terms[:-steps]) / factors[:-steps])
    is_scored = np.isfinite(training) & (np.arange(len(training)) >= _UNSCORED)[:, None]
    level, alpha, share = fit(values[: len(training)], is_scored)
    *parts, _ = zip(*_states(level, alpha, values), strict=True)
    state = State(*(np.array(part)[stretches.positions, columns] for part in parts), 1.0 * stretches.positions)  # type: ignore[call-arg]
    path = []
    for _ in range(steps):
        path.append(state.forecast(alpha[columns], share[columns]))
        state = state.after(path[-1], alpha[columns])
    ahead = stretches.positions[:, None] + np.arange(steps), columns[:, None]
    return np.asarray(np.array(path).T * factors[ahead] + terms[ahead])


def _carried_forward(values: Values) -> Values:
    latest = np.maximum.accumulate(np.where(np.isfinite(values), np.arange(len(values))[:, None], 0))
    return np.take_along_axis(values, latest, 0)

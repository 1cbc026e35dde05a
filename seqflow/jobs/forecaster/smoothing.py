"""Exponential smoothing in state-space form (Hyndman, Koehler, Ord and Snyder 2008), for many series at once.

A model has additive or multiplicative errors; no trend, a straight one or a damped one; and no season, an additive or
a multiplicative one. The kind of error changes the likelihood, and not the recursion.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np

from seqflow.jobs.forecaster.decomposition import decompose, line_through, mean_of, repeated
from seqflow.jobs.forecaster.least_squares import least_squares
from seqflow.jobs.forecaster.panel import Flags, Values
from seqflow.jobs.forecaster.stretches import Stretches
from seqflow.sources.calendars import Whole

Kind = Literal["none", "additive", "multiplicative"]
DAMPING = (0.8, 0.98)
_EDGE = 1e-4
_LEAST_WEIGHT = 0.02
_TEMPERATURE = 4
"""No model is the true one, so differences in AICc overstate the evidence."""
_FEW_VALUES = 10
"""With fewer, a trend may be a part of the season, and is damped as hard as can be."""
_STRAIGHT_BETA = 0.02
"""The most, as a share of alpha. A trend that is never damped must not follow the last few values."""


class Form(NamedTuple):
    """Models of one form share a recursion, and so are fitted together."""

    has_trend: bool
    season: Kind

    def unpack(self, parameters: Values) -> tuple[Values, ...]:
        """level, alpha, trend, beta, phi and gamma. Beta and gamma are searched as shares of what alpha allows."""
        level, alpha, *rest = parameters
        trend, beta, phi = rest[:3] if self.has_trend else [0 * level] * 3
        return level, alpha, trend, beta * alpha, phi, rest[-1] * (1 - alpha) if self.season != "none" else 0 * level


class State(NamedTuple):
    level: Values
    trend: Values
    seasons: list[Values]
    """The next step's first."""


class Models(NamedTuple):
    """Fitted models of one form. Each array's last axis is of the models."""

    form: Form
    columns: Whole
    """Which series each is of."""
    parameters: Values
    indices: Values
    """The first season's."""
    aicc: Values

    def take(self, which: Whole) -> "Models":
        return Models(
            self.form, self.columns[which], self.parameters[:, which], self.indices[:, which], self.aicc[which]
        )


def smooth(form: Form, parameters: Values, indices: Values, values: Values) -> Iterator[tuple[State, Values]]:
    """Before each value: the state, and its forecast of that value. A gap moves the state as a forecast would."""
    level, alpha, trend, beta, phi, gamma = form.unpack(parameters)
    seasons, gaps = list(indices), np.isnan(values)
    for value, gap, has_gap in zip(values, gaps, np.asarray(gaps.any(1)), strict=True):
        state = State(level, trend, seasons)
        if form.has_trend:
            trend = phi * trend
            level = level + trend
        index = seasons[0]
        forecast = level if form.season == "none" else level + index if form.season == "additive" else level * index
        yield state, forecast
        error = value - forecast
        if has_gap:
            error[..., gap] = 0
        if form.season == "multiplicative":
            seasons, error = [*seasons[1:], index + gamma * error / level], error / index
        elif form.season == "additive":
            seasons = [*seasons[1:], index + gamma * error]
        level = level + alpha * error
        if form.has_trend:
            trend += beta * error


def fit(values: Values, season: int) -> list[Models]:
    """Every model that suits each series. values: (time, series)"""
    is_positive, everyone = ~(values <= 0).any(0), np.ones(values.shape[1], bool)
    added, multiplied = decompose(values, season), decompose(np.log(np.where(values > 0, values, np.nan)), season)
    factors = np.exp(multiplied.indices * multiplied.strength)
    kinds: dict[Kind, tuple[Flags, Values]] = {
        "none": (everyone, np.zeros((1, len(everyone)))),
        "additive": (added.strength > 0, added.indices * added.strength),
        "multiplicative": ((multiplied.strength > 0) & is_positive, factors / factors.mean(0)),
    }
    return [
        _fit_form(Form(has_trend, kind), values, indices, suits, season)
        for (kind, (suits, indices)), has_trend in product(kinds.items(), (False, True))
        if suits.any()
    ]


def _fit_form(form: Form, values: Values, indices: Values, suits: Flags, season: int) -> Models:
    # Additive errors beside a multiplicative season are unstable.
    errors = {False: suits & (form.season != "multiplicative"), True: suits & ~(values <= 0).any(0)}
    variants = [
        (column, is_relative, is_damped)
        for (is_relative, chosen), is_damped in product(errors.items(), range(1 + form.has_trend))
        for column in np.flatnonzero(chosen)
    ]
    columns, is_relative, is_damped = np.array(variants).T
    values, indices, is_seen = values[:, columns], indices[:, columns], np.isfinite(values[:, columns])
    counts = is_seen.sum(0)

    def residuals(parameters: Values, which: Whole) -> Values:
        """Relative errors are scaled by the forecasts' geometric mean, so least squares is maximum likelihood."""
        own, unseen = values[:, which], ~is_seen[:, None, which]
        forecasts = np.array([forecast for _, forecast in smooth(form, parameters, indices[:, which], own)])
        found, relative = own[:, None] - forecasts, slice(np.searchsorted(is_relative[which], 1), None)
        np.copyto(forecasts, 1, where=unseen)
        found[..., relative] /= (sizes := forecasts[..., relative])
        found[..., relative] *= np.exp(np.log(sizes).sum(0) / counts[which][relative])
        np.copyto(found, 0, where=unseen)
        return np.asarray(found)

    bounds: list[tuple[Any, ...]] = [(-np.inf, np.inf), (_EDGE, 1 - _EDGE)]
    if form.has_trend:  # which takes about a season to change
        phi = tuple(
            np.where((counts < _FEW_VALUES) & (season > 1), DAMPING[0], np.where(is_damped, bound, 1))
            for bound in DAMPING
        )
        bounds += [(-np.inf, np.inf), (_EDGE, np.where(is_damped, 1 / season, _STRAIGHT_BETA)), phi]
    bounds += [(_EDGE, 1)] * (form.season != "none")
    low, high = (np.array([bound + 0 * counts for bound in side]) for side in zip(*bounds, strict=True))
    parameters, squares = least_squares(residuals, _starts(form, values, indices), low, high)
    fitted = 3 + 2 * form.has_trend + is_damped + len(indices) * (form.season != "none")
    # With hardly more values than parameters the correction would forbid even a plain trend, so it is limited.
    correction = 2 * fitted * (fitted + 1) / np.maximum(counts - fitted - 1, 2 * fitted)
    return Models(form, columns, parameters, indices, counts * np.log(squares + 1e-20) + 2 * fitted + correction)


def _starts(form: Form, values: Values, indices: Values) -> Values:
    """Slow smoothing from a line through all the values, and quicker smoothing from one through the first few."""
    season = repeated(indices, len(values))
    adjusted, starts = values / season if form.season == "multiplicative" else values - season, []
    for alpha, beta, count in ((0.02, 0.02, len(values)), (0.2, 0.02, 20), (0.4, 0.3, 10), (0.9, 0.05, 4)):
        level, trend = line_through(adjusted[:count]) if form.has_trend else (mean_of(adjusted[:count]), 0)
        if form.has_trend and beta < 0.1:
            overall = line_through(adjusted)[1]
            level, trend = level + (trend - overall) * (min(count, len(values)) + 1) / 2, overall
        start = [level, alpha, *[trend, beta, 0.95] * form.has_trend, *[0.05] * (form.season != "none")]
        starts.append(np.broadcast_arrays(*start))
    return np.array(starts).swapaxes(0, 1)


def forecast(stretches: Stretches, season: int, steps: int) -> Values:
    """The models' forecasts, weighted by their AICc (Kolassa 2011). A clear winner has all the weight."""
    fitted, lowest = fit(stretches.training, season), np.full(len(stretches.learnt), np.inf)
    for models in fitted:
        np.minimum.at(lowest, models.columns, models.aicc)
    sums, totals = np.zeros((len(stretches.columns), steps)), np.zeros((len(stretches.columns), 1))
    for models in fitted:
        weights = np.exp((lowest[models.columns] - models.aicc) / 2 / _TEMPERATURE)
        if len(kept := np.flatnonzero(weights >= _LEAST_WEIGHT)):
            chosen = models.take(kept)
            for origins, which, found in forecasts_of(chosen, stretches, steps):
                weight = weights[kept[which], None] * np.isfinite(found).all(1, keepdims=True)
                np.add.at(sums, origins, weight * np.nan_to_num(found))
                np.add.at(totals, origins, weight)
    return sums / totals


def forecasts_of(models: Models, stretches: Stretches, steps: int) -> Iterator[tuple[Whole, Whole, Values]]:
    """A position at a time: origins, a model of each one's series, and its forecasts from there."""
    form, waiting, ahead = models.form, stretches.origins_by_position(), np.arange(steps)
    values = np.pad(stretches.values[:, models.columns], ((0, 1), (0, 0)))
    trend_sums = np.cumsum(form.unpack(models.parameters)[4][:, None] ** (ahead + 1), 1)
    for position, (state, _) in enumerate(smooth(form, models.parameters, models.indices, values)):
        if (origins := waiting.get(position)) is not None:
            rows, which = np.nonzero(stretches.columns[origins, None] == models.columns)
            path = state.level[which, None] + state.trend[which, None] * trend_sums[which]
            season = repeated(np.array(state.seasons)[:, which], steps).T
            yield origins[rows], which, path * season if form.season == "multiplicative" else path + season

"""Quantiles of what will happen, from the errors on validation data.

An error is a scale times a standard error. A regression gives the scale, from the step ahead, the size of the forecast
and how far the members disagree. The standard errors' quantiles are counted, so they are as skewed as the data is.
With few errors, both stay near what is usual for a series.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtri, stdtrit

from seqflow.core.combiner import Weights
from seqflow.jobs.forecaster.forecasts import Forecasts, Recent
from seqflow.jobs.forecaster.panel import Values

LEVELS = np.array([0.01, 0.025, 0.05, *np.arange(1, 10) / 10, 0.95, 0.975, 0.99])
_FEWEST_ORIGINS = 50
_POINTS_A_TABLE, _MOST_TABLES = 400, 6
"""Independent errors for a table of quantiles. Noisier series are more skewed, so with many there are several."""
_USUAL_SLOPES = np.array([0.3, 0, 0.8, 0.2, 0, 0, 0, 0, 0])
FEATURES = len(_USUAL_SLOPES)
_BY_STEP = [0, 1, 5, 7]
"""The features that grow with the step."""
_USUAL_SCALE = 0.9
_DOUBTS = np.array([6.0, 80, 40, 40, 80, 80, 80, 80, 80, 20])
"""How many errors the usual scale and each usual slope are worth."""
_FEW = 60
"""Independent errors that count as much as what is usual, for the shape of a curve or a table."""
_MARGIN = 1.06
"""These errors chose the model, and the future strays further than the past."""


class Conditions(NamedTuple):
    """What the scale of each forecast's error depends on."""

    point: Values
    features: Values
    """(origins, steps, features)"""
    recent: Recent

    @classmethod
    def of(cls, found: Forecasts, weights: Weights, lag: int) -> "Conditions":
        point, recent = found.point(weights), found.recent
        change, size = (np.maximum(part, 1e-300)[:, None] for part in (recent.change, recent.size))
        step, is_sales = np.log(np.arange(1, point.shape[1] + 1) / lag), (recent.floor == 0)[:, None]
        noise = np.log(change / size).clip(-5, 1) + 2
        wandering = np.log(recent.deviation[:, None] / change + 0.2).clip(max=2)
        growth = np.log((np.abs(point) / size + 0.1) / 1.1).clip(max=3) * is_sales
        disagreement = np.log(found.disagreement(weights) / change + 0.2).clip(max=2) + 0.7 if len(weights) > 1 else 0
        features = (step, step * (step > 0), growth, disagreement, noise, noise * step, wandering, wandering * step)
        return cls(point, np.stack(np.broadcast_arrays(*features, recent.flagged), 2, dtype=np.float32), recent)

    def take(self, rows: Any) -> "Conditions":
        return Conditions(self.point[rows], self.features[rows], self.recent.take(rows))

    def noise(self, scale: Values) -> Values:
        """The scale beside the forecast, as a logarithm. A series that may be negative has no floor to be near."""
        ratio = np.log(scale / np.maximum(self.point, 1e-300) + 1e-9).clip(-6, 3)
        return np.where((self.recent.floor == 0)[:, None], ratio, -6)


@dataclass
class Errors:
    """Of one kind of series."""

    growth: list[float]
    """For each step."""
    slopes: list[float]
    noises: list[float]
    tables: list[list[float]]
    """For each of `noises`, the standard errors' quantiles at LEVELS."""
    tails: tuple[float, float]
    """The quantiles that are the interval's ends."""

    def scale(self, conditions: Conditions) -> Values:
        """Past the trained horizon, it grows as a random walk's would."""
        ahead, known = np.arange(conditions.point.shape[1]), len(self.growth)
        within = np.minimum(ahead, known - 1)
        growth = np.array(self.growth)[within] * np.sqrt(np.maximum((ahead + 1) / known, 1))
        terms, slopes = conditions.features, np.array(self.slopes, np.float32)
        if len(ahead) > known:
            terms = terms.copy()
            terms[..., _BY_STEP] = terms[:, within][..., _BY_STEP]
        return np.asarray(conditions.recent.change[:, None] * growth * np.exp(terms @ slopes))

    def quantiles(self, conditions: Conditions, levels: Sequence[float]) -> Values:
        """(levels, origins, steps). Tables are read on the normal distribution's scale, which extends them."""
        scale, scores = self.scale(conditions), ndtri(LEVELS)
        noise, floor, found = conditions.noise(scale), conditions.recent.floor[:, None], []
        for score in ndtri(levels):
            after = np.clip(scores.searchsorted(score), 1, len(scores) - 1)
            low, high = np.array(self.tables)[:, after - 1 : after + 1].T
            standard = low + (high - low) * (score - scores[after - 1]) / (scores[after] - scores[after - 1])
            found.append(np.maximum(conditions.point + scale * np.interp(noise, self.noises, standard), floor))
        return np.array(found)

    def answer(self, conditions: Conditions, levels: Sequence[float]) -> Values:
        """The interval's two ends, and then the quantiles."""
        found, point = self.quantiles(conditions, every := [*self.tails, *levels]), conditions.point
        # Where zero is a usual value, it is never ruled out for a forecast that is small beside the noise.
        holds_zero = (conditions.recent.has_zeros & (conditions.recent.floor == 0))[:, None] & (found[0] < point / 2)
        found[np.less_equal(every, self.tails[0] + 1e-9)] *= ~holds_zero
        found[0], found[1] = np.minimum(found[0], point), np.maximum(found[1], point)
        return found


@dataclass
class Intervals:
    lag: int
    kinds: list[Errors]
    """For windows without and with many zeros."""

    @classmethod
    def fit(cls, found: Forecasts, weights: Weights, actual: Values, level: float, lag: int, points: float) -> Self:
        """`points` is how many independent errors these are worth."""
        conditions, kinds = Conditions.of(found, weights, lag), []
        for has_zeros in (False, True):
            rows = conditions.recent.has_zeros == has_zeros
            rows |= rows.sum() < _FEWEST_ORIGINS
            own = _fit(conditions.take(rows), actual[rows], level, points * rows.mean())
            kinds.append(_with_upper_end(own, conditions.take(rows), actual[rows], level) if has_zeros else own)
        return cls(lag, kinds)

    @classmethod
    def from_json(cls, about: dict[str, Any]) -> Self:
        return cls(about["lag"], [Errors(**kind) for kind in about["kinds"]])

    def answer(self, found: Forecasts, weights: Weights, levels: Sequence[float] = ()) -> Values:
        """(3 + levels, origins, steps): the forecast, the interval's two ends, and the quantiles."""
        conditions = Conditions.of(found, weights, self.lag)
        answer = np.repeat(conditions.point[None], 3 + len(levels), 0)
        for has_zeros, kind in enumerate(self.kinds):
            if (rows := conditions.recent.has_zeros == has_zeros).any():
                answer[1:, rows] = kind.answer(conditions.take(rows), levels)
        return answer


def _fit(conditions: Conditions, actual: Values, level: float, points: float) -> Errors:
    change, tails = conditions.recent.change[:, None], ((1 - level) / 2, (1 + level) / 2)
    errors = (actual - conditions.point) / (units := np.where(change > 0, change, np.nan))
    is_seen, steps = np.isfinite(errors), errors.shape[1]
    points *= is_seen.sum() / max(np.isfinite(actual).sum(), 1)
    intercept, *slopes = _regression(conditions.features[is_seen], np.abs(errors[is_seen]), points)
    trust, fitted = points / (points + _FEW), Errors([np.exp(intercept)] * steps, slopes, [0], [], tails)
    if not np.nansum(np.abs(errors)):
        return replace(fitted, tables=[_usual_table(points).tolist()])

    fitted.growth = (np.exp(intercept) * _growth(errors, fitted.scale(conditions) / units, trust)).tolist()
    scale = fitted.scale(conditions)
    standard, noise = ((actual - conditions.point)[is_seen] / scale[is_seen]), conditions.noise(scale)[is_seen]
    count = int(np.clip(points // _POINTS_A_TABLE, 1, _MOST_TABLES))
    parts = {float(noise[part].mean()): standard[part] for part in np.array_split(noise.argsort(), count)}
    tables = [trust * np.quantile(part, LEVELS) + (1 - trust) * _usual_table(points) for part in parts.values()]
    return replace(fitted, noises=list(parts), tables=(_MARGIN * np.array(tables)).tolist())


def _regression(features: Values, sizes: Values, points: float) -> list[float]:
    """A gamma regression with a logarithmic link, by Fisher scoring. Returns the intercept, and then the slopes."""
    rows, usual = np.hstack([np.ones((len(sizes), 1)), features]), np.append(np.log(_USUAL_SCALE), _USUAL_SLOPES)
    weight, found = points / max(len(sizes), 1), usual.copy()
    inverse = np.linalg.inv(weight * rows.T @ rows + np.diag(_DOUBTS))
    for _ in range(10):
        surprises = np.minimum(sizes / np.exp(rows @ found), 6) - 1  # one spike must not widen every interval
        found += inverse @ (weight * surprises @ rows - _DOUBTS * (found - usual))
    return list(found.tolist())


def _growth(errors: Values, scales: Values, trust: float) -> Values:
    """What the regression left of how errors grow with the step. Their mean size may never fall."""
    is_seen = np.isfinite(errors)
    ratios = np.nansum(np.minimum(np.abs(errors) / scales, 6), 0) / np.maximum(is_seen.sum(0), 1)
    typical = np.exp(np.nanmean(np.log(scales), 0))
    wanted = typical * (1 + trust * (ratios - 1) * is_seen.any(0))
    return np.asarray(np.maximum(isotonic_regression(wanted).x / typical, 0.05))


def _usual_table(points: float) -> Values:
    """Student's t with a mean size of one, wider where that size is itself in doubt."""
    return np.asarray(stdtrit(5, LEVELS) / 0.949 * (1 + 1 / (points + 2)))


def _with_upper_end(errors: Errors, conditions: Conditions, actual: Values, level: float) -> Errors:
    """Nothing falls below an interval that starts at zero, so its upper end may be a lower quantile."""
    if not conditions.recent.has_zeros.all():
        return errors
    for tail in np.linspace(level, errors.tails[1], 6):
        lower, upper = (own := replace(errors, tails=(errors.tails[0], float(tail)))).answer(conditions, ())
        if ((lower <= actual) & (actual <= upper)).sum() >= level * np.isfinite(actual).sum():
            break
    return own

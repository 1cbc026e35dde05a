"""Scores of forecasts from rolling origins."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from seqflow.core.combiner import Weights
from seqflow.core.scores import Evaluation, Totals
from seqflow.jobs.forecaster.forecasts import Forecasts
from seqflow.jobs.forecaster.intervals import Intervals
from seqflow.jobs.forecaster.panel import Values
from seqflow.jobs.forecaster.request import Request
from seqflow.jobs.forecaster.sampling import scattered
from seqflow.jobs.forecaster.splitting import Origins
from seqflow.jobs.forecaster.windows import History
from seqflow.sources.calendars import Whole

MOST_BLOCKS = 100
_MOST_REFITTED = 30_000
_FEWEST_ROWS = 100
_POINTS_FOR_INTERVALS = 100_000
_DECILES = np.arange(1, 10) / 10
_ENOUGH_BLOCKS, _MANY_SERIES = 5, 20


@dataclass
class Backtest:
    history: History
    origins: Origins
    firsts: Whole
    ends: Whole
    """For each series, where the period that is scored starts and ends."""
    predictions: dict[str, Values] | None = None
    """By member, from before they learnt these times. Without them, a model's own members are asked."""

    @property
    def request(self) -> Request:
        """Where that is cheap, a series' own parameters are fitted anew at each origin."""
        frame = self.history.frame
        is_cheap = np.minimum(self.origins.positions, frame.fitted_length).sum() <= _MOST_REFITTED
        return Request(self.history, self.origins, frame.horizon, None if is_cheap else self.firsts)

    def take(self, rows: Whole) -> "Backtest":
        predictions = self.predictions and {name: found[rows] for name, found in self.predictions.items()}
        return replace(self, origins=self.origins.take(rows), predictions=predictions)

    def answered(self, predictions: dict[str, Values]) -> "Backtest":
        """The origins that every member has a forecast from."""
        rows = np.flatnonzero(np.all([np.isfinite(found[:, 0]) for found in predictions.values()], 0))
        whole = replace(self, predictions=predictions)
        return whole if len(rows) == len(self) else whole.take(rows)

    def then(self, later: "Backtest") -> "Backtest":
        """Both periods, with the members that both have."""
        ours, theirs = self.predictions or {}, later.predictions or {}
        origins = Origins(*map(np.append, self.origins, later.origins))
        return replace(
            later,
            origins=origins,
            firsts=self.firsts,
            predictions={name: np.vstack([ours[name], theirs[name]]) for name in theirs},
        )

    def intervals(self, found: Forecasts, weights: Weights, level: float) -> Intervals:
        return Intervals.fit(found, weights, self.actual, level, self.history.frame.noise_lag, self.independent_points)

    def without_spikes(self, found: Forecasts) -> "Backtest":
        """A value further from every forecast than its series' whole range says nothing of which is best."""
        every, tamed = np.array(list(found.by_member.values())), replace(self)
        tamed.actual = self.actual.clip(every.min(0) - self._ranges, every.max(0) + self._ranges)
        return tamed

    def some_rows(self, points: int) -> Whole:
        """Spread evenly, with no period that a season could share."""
        share = points / self.history.frame.horizon / len(self)
        return np.flatnonzero(scattered(np.arange(len(self))) < max(share, _FEWEST_ROWS / len(self)))

    def thinned(self, points: int) -> "Backtest":
        return self.take(self.some_rows(points))

    @cached_property
    def points(self) -> int:
        """The distinct values that are scored."""
        rows, steps = np.nonzero(np.isfinite(self.actual))
        return len(np.unique((self.history.offsets[self.origins.series] + self.origins.positions)[rows] + steps))

    @cached_property
    def independent_points(self) -> float:
        """What the errors are worth. Those of one forecast are alike, and so are those of different series."""
        series = len(np.unique(self.origins.series))
        return float(max(self.points / np.sqrt(max(self.tested_steps, 1)) / series**0.2, 1))

    @property
    def tested_steps(self) -> int:
        return int(np.flatnonzero(np.isfinite(self.actual).any(0)).max(initial=-1)) + 1

    def __len__(self) -> int:
        return len(self.origins.series)

    @cached_property
    def actual(self) -> Values:
        """(origins, horizon); NaN in a gap, which is never scored."""
        return self.history.future(self.origins, self.history.frame.horizon, ends=self.ends)

    def terms(self, metric: str, forecast: Values) -> Values:
        """What each point adds to a metric's mean; NaN where it adds nothing."""
        errors, series = np.abs(forecast - self.actual), self.origins.series[:, None]
        if metric == "smape":
            return np.asarray(200 * errors / np.maximum(np.abs(forecast) + np.abs(self.actual), 1e-300))
        if metric in ("scaled_mse", "mase"):
            units = self.history.deviation if metric == "scaled_mse" else self.history.naive_error
            errors /= np.where(units > 0, units, np.nan)[series]
        return errors**2 if metric.endswith("mse") else errors

    def defined(self, metric: str) -> str:
        """A constant series has no scale of its own."""
        metric = self.history.frame.addable(metric)
        return metric if np.isfinite(self.terms(metric, self.actual)).any() else "mae"

    def cost(self, metric: str, forecast: Values) -> float:
        """A series that slept through training has a tiny deviation, and must not outvote the rest."""
        terms = self.terms(metric, forecast)
        return float(np.nanmean(terms * self._damping if metric == "scaled_mse" else terms))

    def criterion(self, metric: str, forecast: Values) -> float:
        """What choices are made by."""
        return self.cost(metric, forecast) + (
            self.bias(metric, forecast) if self.history.frame.adds_bias(metric) else 0
        )

    def bias(self, metric: str, forecast: Values) -> float:
        """The size of the mean error. None counts for more than its series' range, or one spike would decide it."""
        errors, units = (forecast - self.actual).clip(-self._ranges, self._ranges), self.history.naive_error
        if metric == "mase":
            errors /= np.where(units > 0, units, np.nan)[self.origins.series, None]
        return abs(float(np.nanmean(errors)))

    @cached_property
    def _ranges(self) -> Values:
        before = (
            one.values[: max(first, 1)] for one, first in zip(self.history.panel.series, self.firsts, strict=True)
        )
        ranges = np.array([np.nanmax(own) - np.nanmin(own) for own in before])
        return np.where(ranges > 0, ranges, np.median(ranges))[self.origins.series, None]

    @cached_property
    def _damping(self) -> Values:
        series, is_observed = self.origins.series, np.isfinite(self.actual)
        offsets = np.where(is_observed, self.actual - self.history.mean[series, None], 0)
        squares, counts = (np.bincount(series, part.sum(1))[series] for part in (offsets**2, is_observed))
        variance = self.history.deviation[series] ** 2
        return np.asarray(1 / np.maximum(squares / np.maximum(4 * variance * counts, 1e-200), 1))[:, None]

    def evaluation(self, found: Forecasts, mixes: dict[str, Weights], intervals: dict[str, Intervals]) -> Evaluation:
        """Of each of `mixes`. In a long backtest, all but the model have their intervals scored on a sample."""
        is_observed = np.isfinite(self.actual)
        blocks = np.zeros(is_observed.shape, np.intp)
        blocks[is_observed] = np.unique(self._blocks()[is_observed], return_inverse=True)[1]
        totals, answers, rows = {}, dict[str, Any](), self.some_rows(_POINTS_FOR_INTERVALS)

        def summed(terms: Values, rows: Any = slice(None)) -> list[Values]:
            parts = np.nan_to_num(terms), np.isfinite(terms)
            return [np.bincount(blocks[rows].ravel(), part.ravel(), blocks.max() + 1).astype(float) for part in parts]

        for name, weights in mixes.items():
            answers[name] = [forecast := found.point(weights)]
            sums = [part for metric in METRICS for part in summed(self.terms(metric, forecast))]
            _, lower, upper, *deciles = intervals[name].answer(found.take(rows), weights, _DECILES.tolist())
            misses, bounded = self.actual[rows] - np.array(deciles), rows
            pinball = np.maximum(_DECILES[:, None, None] * misses, (_DECILES[:, None, None] - 1) * misses).mean(0)
            if name == "model":
                _, lower, upper = answers[name] = intervals[name].answer(found, weights)
                bounded = np.arange(len(self))
            actual = self.actual[bounded]
            sums += summed(((lower <= actual) & (actual <= upper)) + 0 * actual, bounded) + summed(2 * pinball, rows)
            sums += [summed(terms)[0] for terms in (forecast - self.actual, np.abs(self.actual))]
            totals[name] = np.stack(sums, 1, dtype=np.float64)
        size = {"series": len(np.unique(self.origins.series)), "forecasts": len(self)}
        return Evaluation(totals, _metrics, size, answers=answers)

    def _blocks(self) -> Whole:
        """Errors at nearby times are alike, in one series or in many, so a block is a stretch of time in all.

        Where the period is too short for that and series are many, a block is a group of series.
        """
        history, series = self.history, self.origins.series[:, None]
        anchors = -history.lengths if history.panel.calendar.unit == "number" else history.starts
        times = anchors[series] + self.origins.positions[:, None] + np.arange(history.frame.horizon)
        times = np.minimum(times, times[np.isfinite(self.actual)].max()) if self.tested_steps else times
        span = int(np.ptp(times)) + 1
        count = min(span // max(2 * history.frame.horizon, 4), MOST_BLOCKS)
        if count < _ENOUGH_BLOCKS and len(np.unique(series)) >= _MANY_SERIES:
            return np.broadcast_to(series % MOST_BLOCKS, times.shape)
        count = max(count, min(span // history.frame.horizon, _ENOUGH_BLOCKS), 1)
        return np.asarray((times - times.min()) * count // span)


METRICS = ("mae", "mse", "scaled_mse", "smape", "mase")


def _metrics(totals: Totals) -> dict[str, Any]:
    """Each is a ratio of two sums. Bias is by what share the total forecast overshoots."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            name: totals[..., 2 * at] / totals[..., 2 * at + 1]
            for at, name in enumerate((*METRICS, "coverage", "quantile_loss", "bias"))
        }

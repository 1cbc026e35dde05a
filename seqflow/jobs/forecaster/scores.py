"""Scores of forecasts from rolling origins."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from seqflow.core.scores import Evaluation, Totals
from seqflow.jobs.forecaster.forecasts import Request
from seqflow.jobs.forecaster.panel import Values
from seqflow.jobs.forecaster.splitting import Origins
from seqflow.jobs.forecaster.windows import History
from seqflow.sources.calendars import Whole

MOST_BLOCKS = 100
_ENOUGH_BLOCKS, _MANY_SERIES = 5, 20


@dataclass
class Backtest:
    history: History
    origins: Origins
    predictions: dict[str, Values] | None = None
    """By member, from before they learnt these times. Without them, a model's own members are asked."""

    @property
    def request(self) -> Request:
        return Request(self.history, self.origins, self.history.frame.horizon)

    def __len__(self) -> int:
        return len(self.origins.series)

    @cached_property
    def actual(self) -> Values:
        """(origins, horizon); NaN in a gap, which is never scored."""
        return self.history.future(self.origins, self.history.frame.horizon)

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
        return metric if np.isfinite(self.terms(metric, self.actual)).any() else "mae"

    def cost(self, metric: str, forecast: Values) -> float:
        """For choosing. A series that slept through training has a tiny deviation, and must not outvote the rest."""
        terms = self.terms(metric, forecast)
        return float(np.nanmean(terms * self._damping if metric == "scaled_mse" else terms))

    @cached_property
    def _damping(self) -> Values:
        series, is_observed = self.origins.series, np.isfinite(self.actual)
        offsets = np.where(is_observed, self.actual - self.history.mean[series, None], 0)
        squares, counts = (np.bincount(series, part.sum(1))[series] for part in (offsets**2, is_observed))
        variance = self.history.deviation[series] ** 2
        return np.asarray(1 / np.maximum(squares / np.maximum(4 * variance * counts, 1e-200), 1))[:, None]

    def evaluation(self, members: list[str], answer: Callable[[str], tuple[Values, Values, Values]]) -> Evaluation:
        """`answer` gives a member's forecasts, and their lower and upper bounds. Only the model's bounds are kept."""
        is_observed = np.isfinite(self.actual)
        blocks = np.unique(self._blocks()[is_observed], return_inverse=True)[1]
        totals, answers = {}, dict[str, Any]()
        for member in members:
            (forecast, lower, upper), sums = answer(member), []
            answers[member] = [forecast, lower, upper] if member == "model" else [forecast]
            for metric in METRICS:
                if metric == "coverage":
                    terms = ((lower <= self.actual) & (self.actual <= upper))[is_observed].astype(float)
                else:
                    terms = self.terms(metric, forecast)[is_observed]
                sums += [np.bincount(blocks, np.nan_to_num(terms)), np.bincount(blocks, np.isfinite(terms))]
            for terms in (forecast - self.actual, np.abs(self.actual)):
                sums.append(np.bincount(blocks, terms[is_observed]))
            totals[member] = np.stack(sums, 1, dtype=np.float64)
        size = {"series": len(np.unique(self.origins.series)), "forecasts": len(self)}
        return Evaluation(totals, _metrics, size, answers=answers)

    def _blocks(self) -> Whole:
        """Errors at nearby times are alike, in one series or in many, so a block is a stretch of time in all.

        Where the period is too short for that and series are many, a block is a group of series.
        """
        history, series = self.history, self.origins.series[:, None]
        anchors = -history.lengths if history.panel.calendar.unit == "number" else history.starts
        times = anchors[series] + self.origins.positions[:, None] + np.arange(history.frame.horizon)
        span = int(np.ptp(times)) + 1
        count = min(span // max(2 * history.frame.horizon, 4), MOST_BLOCKS)
        if count < _ENOUGH_BLOCKS and len(np.unique(series)) >= _MANY_SERIES:
            return np.broadcast_to(series % MOST_BLOCKS, times.shape)
        count = max(count, min(span // history.frame.horizon, _ENOUGH_BLOCKS), 1)
        return np.asarray((times - times.min()) * count // span)


METRICS = ("mae", "mse", "scaled_mse", "smape", "mase", "coverage")


def _metrics(totals: Totals) -> dict[str, Any]:
    """Each is a ratio of two sums. Bias is by what share the total forecast overshoots."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return {name: totals[..., 2 * at] / totals[..., 2 * at + 1] for at, name in enumerate((*METRICS, "bias"))}

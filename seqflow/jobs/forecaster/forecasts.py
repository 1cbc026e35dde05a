"""Members' forecasts from a set of origins, beside the naive ones, and what their intervals depend on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from seqflow.core.combiner import Weights
from seqflow.jobs.forecaster.intervals import half_widths, has_zeros, local_naive_error
from seqflow.jobs.forecaster.panel import Values
from seqflow.jobs.forecaster.splitting import Origins
from seqflow.jobs.forecaster.windows import History, Windows


class Request(NamedTuple):
    """What a member is asked. It answers with (origins, steps)."""

    history: History
    origins: Origins
    steps: int

    def by_window(self, forecast: Callable[[Windows], Values]) -> Values:
        """For a member that reads a window. Steps past those that it gives at once are fed back."""
        batches = self.history.batches(self.origins, self.steps)
        return np.vstack([windows.fed_back(forecast, self.steps) for _, windows in batches])


def last_value(windows: Windows) -> Values:
    return windows.past[:, -1:].repeat(windows.frame.horizon, 1)


def moving_average(windows: Windows) -> Values:
    """Over whole seasons, so that it does not depend on where in one the origin lies."""
    frame = windows.frame
    span = -(-2 * frame.horizon // frame.short_season) * frame.short_season
    return np.repeat(windows.past[:, -max(span, 4) :].mean(1, keepdims=True), frame.horizon, 1)


def seasonal_naive(windows: Windows) -> Values:
    frame = windows.frame
    return windows.past[:, np.arange(frame.horizon) % frame.season - frame.season]


NAIVE = {"last value": last_value, "moving average": moving_average, "seasonal naive": seasonal_naive}


@dataclass
class Forecasts:
    by_member: dict[str, Values]
    """(origins, steps)"""
    units: Values
    zeros: Values
    floor: Values
    """0 for a series that had been negative only by the odd return. These three: (origins,)"""

    @classmethod
    def of(cls, request: Request, predictions: Mapping[str, Values], with_naive: bool = False) -> Self:
        """A series with next to no history gets its mean, whatever a member says."""
        history, origins, steps = request
        naive, parts = {name: list[Values]() for name in NAIVE if with_naive}, []
        for batch, windows in history.batches(origins, steps):
            is_real = np.arange(history.frame.context_length, 0, -1) <= batch.positions[:, None]
            parts.append([local_naive_error(windows), has_zeros(windows), windows.past.mean(1, where=is_real)])
            for name, found in naive.items():
                found.append(windows.fed_back(NAIVE[name], steps))
        units, zeros, means = map(np.concatenate, zip(*parts, strict=True))
        is_short = origins.positions < history.frame.least_history
        floor = np.where(history.is_signed[history.offsets[origins.series] + origins.positions - 1], -np.inf, 0)
        by_member = {
            name: np.maximum(np.where(is_short[:, None], means[:, None], found), floor[:, None])
            for name, found in ({name: np.vstack(found) for name, found in naive.items()} | dict(predictions)).items()
        }
        # It says next to nothing of its noise either, so a guess from the level stands in.
        return cls(by_member, np.maximum(units, is_short * np.abs(means) / 4), zeros, floor)

    def point(self, weights: Weights) -> Values:
        return np.asarray(sum(weight * self.by_member[name] for name, weight in weights.items()))

    def bounded(self, weights: Weights, widths: list[list[float]]) -> tuple[Values, Values, Values]:
        point = self.point(weights)
        half = half_widths(widths, self.units, self.zeros, point.shape[1])
        # Where zero is a usual value, it is never ruled out for a forecast that is small beside the noise.
        holds_zero = (self.zeros & (self.floor == 0))[:, None] & (point < 2 * half)
        return point, np.where(holds_zero, 0, np.maximum(point - half, self.floor[:, None])), point + half

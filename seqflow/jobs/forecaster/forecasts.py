"""Members' forecasts from a set of origins, beside the naive ones, and what their intervals depend on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from seqflow.core.combiner import Weights
from seqflow.jobs.forecaster.panel import Flags, Values
from seqflow.jobs.forecaster.request import Request
from seqflow.jobs.forecaster.splitting import FEWEST_POINTS
from seqflow.jobs.forecaster.windows import Windows
from seqflow.sources.calendars import Whole

_ZERO_SHARE = 0.1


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


class Recent(NamedTuple):
    """What the values before each origin say of the errors to come. Each is (origins,), but for the last."""

    change: Values
    """The mean change over a season. It grows with a growing series, and needs no validation data of its own."""
    size: Values
    deviation: Values
    has_zeros: Flags
    floor: Values
    """0 for a series that had been negative only by the odd return."""
    flagged: Flags
    """(origins, steps): whether a promotion or a holiday is on."""

    @classmethod
    def of(cls, windows: Windows, positions: Whole, floor: Values, steps: int) -> "Recent":
        frame, length = windows.frame, windows.frame.noise_length
        past = np.where(np.arange(length, 0, -1) <= positions[:, None], windows.past[:, -length:], np.nan)
        change, size = _mean_change(past, frame.noise_lag, windows.naive_error[:, 0]), np.nanmean(np.abs(past), 1)
        # A few values say next to nothing of their noise, so a guess from their size stands in.
        change = np.maximum(change, (positions < FEWEST_POINTS) * size / (2 * positions))
        flags = windows.known[:, frame.window : frame.window + steps, frame.flag_places]
        has_zeros = (windows.past[:, -frame.context_length :] == 0).mean(1) > _ZERO_SHARE
        return cls(change, size, np.nanstd(past, 1), has_zeros, floor, np.asarray((flags > 0).any(2)))

    def take(self, rows: Whole) -> "Recent":
        return Recent._make(part[rows] for part in self)


def _mean_change(past: Values, lag: int, overall: Values) -> Values:
    """The last quarter counts extra. A short window says little, so the series' own counts as some more points."""
    changes = np.abs(past[:, lag:] - past[:, :-lag])
    parts = changes, changes[:, -max(changes.shape[1] // 4, 4) :]
    local = sum(np.nansum(part, 1) / np.maximum(np.isfinite(part).sum(1), 1) for part in parts) / 2
    share = (count := np.isfinite(changes).sum(1)) / (count + 8)
    return np.asarray(share * local + (1 - share) * overall)


@dataclass
class Forecasts:
    by_member: dict[str, Values]
    """(origins, steps)"""
    recent: Recent

    @classmethod
    def of(cls, request: Request, predictions: Mapping[str, Values], with_naive: bool = False) -> Self:
        history, steps = request.history, request.steps
        naive, parts = {name: list[Values]() for name in NAIVE if with_naive}, []
        for batch, windows in history.batches(request.origins, steps):
            floor = np.where(history.is_signed[history.offsets[batch.series] + batch.positions - 1], -np.inf, 0)
            parts.append(Recent.of(windows, batch.positions, floor, steps))
            for name, found in naive.items():
                found.append(windows.fed_back(NAIVE[name], steps))
        recent = Recent(*map(np.concatenate, zip(*parts, strict=True)))
        every = {name: np.vstack(found) for name, found in naive.items()} | dict(predictions)
        return cls({name: np.maximum(found, recent.floor[:, None]) for name, found in every.items()}, recent)

    def take(self, rows: Whole) -> "Forecasts":
        return Forecasts({name: found[rows] for name, found in self.by_member.items()}, self.recent.take(rows))

    def point(self, weights: Weights) -> Values:
        return np.asarray(sum(weight * self.by_member[name] for name, weight in weights.items()))

    def disagreement(self, weights: Weights) -> Values:
        point = self.point(weights)
        return np.asarray(sum(weight * np.abs(self.by_member[name] - point) for name, weight in weights.items()))

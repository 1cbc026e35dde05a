"""Demand that is mostly zero, by the method of Teunter, Syntetos and Babai (2011).

The chance of a sale and the size of one are smoothed apart. Unlike Croston's method, it fades for a product that has
stopped selling.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from seqflow.base.settings import Settings
from seqflow.core.member import FitContext, Fitted, Situation, Skipped
from seqflow.jobs.forecaster.local import LocalMember
from seqflow.jobs.forecaster.panel import Values
from seqflow.jobs.forecaster.prepared import Prepared
from seqflow.jobs.forecaster.stretches import Stretches
from seqflow.jobs.forecaster.windows import History

LEAST_ZERO_SHARE = 0.2
_CHANCE_RATES, _SIZE_RATES = (0.01, 0.03, 0.06, 0.1, 0.15, 0.25), (0.05, 0.2)
_CHECKED_POINTS = 30_000


@dataclass
class Intermittent(LocalMember):
    name = "intermittent"

    chance_rate: float = 0.1
    size_rate: float = 0.1
    """One series has too few sales to choose these by, so the whole panel shares them."""

    @classmethod
    def plan(cls, settings: Settings, situation: Situation) -> Settings:
        if situation.stages["scale"]["training_zero_share"] < LEAST_ZERO_SHARE and not situation.is_required:
            raise Skipped("few values are zero", is_expected=True)
        return settings

    @classmethod
    def fit(cls, data: Prepared, settings: Settings, context: FitContext) -> Fitted:
        valid = data.backtest("valid").thinned(_CHECKED_POINTS)
        metric, request = "mae" if data.frame.loss == "absolute" else "mse", valid.request
        tried = [replace(cls(), chance_rate=one, size_rate=other) for one, other in product(_CHANCE_RATES, _SIZE_RATES)]
        return min(tried, key=lambda member: valid.cost(metric, member.predict(request))).backtested(data)

    def forecast(self, stretches: Stretches, history: History, steps: int) -> Values:
        values, at = stretches.values, (stretches.positions - 1, stretches.columns)
        # Zeros before a launch say nothing of the chance. A launch starts with three sales in a row.
        is_sale = values > 0
        has_run = np.logical_or.accumulate(
            is_sale & np.roll(is_sale, 1, 0) & np.roll(is_sale, 2, 0) & (is_sale.cumsum(0) == 3)
        )
        chances = (
            smoothed(np.where(np.isfinite(values) & counted, is_sale, np.nan), self.chance_rate)
            for counted in (is_sale.cumsum(0) > 0, True)
        )
        chance = np.where(has_run, *chances)[at]
        size = smoothed(np.where(values > 0, values, np.nan), self.size_rate)[at]
        mean = chance * size
        # The median is zero until sales are more likely than not. It then rises to the usual size.
        median = np.sqrt(np.maximum(2 * chance - 1, 0)) * size
        return np.repeat((median if history.frame.loss == "absolute" else mean)[:, None], steps, 1)


def smoothed(values: Values, rate: float) -> Values:
    """After each value, leaving out NaN. The weights so far sum to one, so the first value counts no more than any."""
    found, mean, weight = np.empty_like(values), np.zeros(values.shape[1]), np.zeros(values.shape[1])
    for time, (value, is_seen) in enumerate(zip(np.nan_to_num(values), np.isfinite(values), strict=True)):
        weight = weight + is_seen * (1 - rate * weight)
        found[time] = mean = mean + is_seen * (value - mean) / np.maximum(weight, 1)
    return found

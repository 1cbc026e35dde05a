"""Weighing a forecaster's members by the error of their weighted mean."""

from seqflow.core.combiner import Combiner, Weights
from seqflow.jobs.forecaster.forecasts import Forecasts
from seqflow.jobs.forecaster.scores import Backtest


class ForecastCombiner(Combiner):
    margin = 0.002

    def __init__(self, forecasts: Forecasts, valid: Backtest, metric: str) -> None:
        self.forecasts, self.valid, self.metric = forecasts, valid, valid.defined(metric)

    def cost(self, weights: Weights) -> float:
        return self.valid.cost(self.metric, self.forecasts.point(weights))

"""Weighing a forecaster's members by the error of their weighted mean, from equal weights on."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from seqflow.core.combiner import Combiner, Mix, Weights
from seqflow.jobs.forecaster.forecasts import Forecasts
from seqflow.jobs.forecaster.scores import Backtest

PRIOR = {"naive": 0.1, "ridge": 0.3, "network": 0.5}
"""Each member's weight before any validation, beside the others' 1."""
_DOUBT, _LEAST_DOUBT, _UNSEEN_DOUBT = 5.0, 0.015, 0.4
_LEAST_WEIGHT = 0.03


class ForecastCombiner(Combiner):
    """Few origins cannot tell members apart, and a mean of sound ones beats a choice made on noise. So straying from
    the prior costs its relative entropy, at a price that falls as the independent errors grow in number.
    """

    def __init__(self, forecasts: Forecasts, valid: Backtest, metric: str, unseen_share: float = 0) -> None:
        """`unseen_share` is of the series that are too short to be validated. They may want other weights."""
        self.forecasts, self.valid, self.metric = forecasts, valid.without_spikes(forecasts), valid.defined(metric)
        # A squared error moves twice as much as an absolute one.
        self.price = (_DOUBT / valid.independent_points**1.2 + _LEAST_DOUBT + _UNSEEN_DOUBT * unseen_share) * (
            2 if self.metric.endswith("mse") else 1
        )

    def cost(self, weights: Weights) -> float:
        return self.valid.criterion(self.metric, self.forecasts.point(weights))

    def mix(self, names: list[str]) -> Mix:
        prior = np.array([PRIOR.get(name, 1) for name in names])
        if len(names) == 1:
            return Mix(weights := {names[0]: 1.0}, self.cost(weights))

        def weights_of(offsets: np.ndarray) -> Weights:
            return dict(zip(names, softmax(np.log(prior) + offsets).tolist(), strict=True))

        def penalised(offsets: np.ndarray) -> float:
            shares = np.array(list((weights := weights_of(offsets)).values()))
            return float(np.log(self.cost(weights) + 1e-300) + self.price * shares @ np.log(shares / prior))

        options = {"eps": 1e-3, "maxiter": 25, "ftol": 1e-6}
        weights = weights_of(minimize(penalised, 0 * prior, bounds=[(-8, 8)] * len(names), options=options).x)
        kept = {name: weight for name, weight in weights.items() if weight >= _LEAST_WEIGHT}
        weights = {name: weight / sum(kept.values()) for name, weight in kept.items()}
        return Mix(weights, self.cost(weights))

    def preferred(self, options: list[Mix]) -> Mix:
        return options[-1]

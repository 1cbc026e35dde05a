"""Exponential smoothing: a level, a trend that may be damped, and a season, for each series by itself."""

from seqflow.jobs.forecaster import smoothing
from seqflow.jobs.forecaster.local import LocalMember
from seqflow.jobs.forecaster.panel import Values
from seqflow.jobs.forecaster.stretches import Stretches
from seqflow.jobs.forecaster.windows import History


class Ets(LocalMember):
    name = "ets"

    def forecast(self, stretches: Stretches, history: History, steps: int) -> Values:
        return smoothing.forecast(stretches, history.frame.cycle, steps)

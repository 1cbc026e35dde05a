"""Whichever validates best of the forecasts that learn nothing."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from seqflow.base.files import read_json, write_json
from seqflow.base.settings import Settings
from seqflow.core.member import FitContext, Fitted, Member
from seqflow.jobs.forecaster.config import score_of
from seqflow.jobs.forecaster.forecasts import NAIVE, Forecasts
from seqflow.jobs.forecaster.panel import Values
from seqflow.jobs.forecaster.prepared import Prepared
from seqflow.jobs.forecaster.request import Request


class Metric(Settings):
    metric: str


@dataclass
class Naive(Member):
    name = "naive"
    is_baseline = True
    settings = Metric

    method: str

    @classmethod
    def fit(cls, data: Prepared, settings: Metric, context: FitContext) -> Fitted:
        valid = data.backtest("valid")
        found, metric = (
            Forecasts.of(valid.request, {}, with_naive=True).by_member,
            valid.defined(score_of(settings.metric)),
        )
        return data.backtested([cls(min(found, key=lambda method: valid.criterion(metric, found[method])))] * 2)

    def predict(self, inputs: Request) -> Values:
        return inputs.by_window(NAIVE[self.method])

    def save(self, folder: Path) -> None:
        write_json(folder / "naive.json", {"method": self.method})

    @classmethod
    def load(cls, folder: Path, device: str) -> Self:
        return cls(**read_json(folder / "naive.json"))

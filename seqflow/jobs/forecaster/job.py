"""The forecaster, as the commands know it."""

from typing import Any

from seqflow.core.job import Job, is_small
from seqflow.jobs.forecaster.config import ForecasterConfig, Forecasting, SeriesReading
from seqflow.sources.frames import as_parquet
from seqflow.sources.text import Files


class ForecasterJob(Job):
    config = ForecasterConfig
    flow = "seqflow.flows.forecaster:train_forecaster"
    model = "seqflow.jobs.forecaster.predictor:Forecaster"
    members = {
        "naive": "seqflow.jobs.forecaster.members.naive:Naive",
        "ridge": "seqflow.jobs.forecaster.members.ridge:Ridge",
        "ets": "seqflow.jobs.forecaster.members.ets:Ets",
        "theta": "seqflow.jobs.forecaster.members.theta:Theta",
        "intermittent": "seqflow.jobs.forecaster.members.intermittent:Intermittent",
        "pretrained": "seqflow.jobs.forecaster.members.pretrained:PretrainedForecaster",
        "network": "seqflow.jobs.forecaster.members.network:Network",
    }
    options = Forecasting
    reading = SeriesReading

    def needs_input(self, options: dict[str, Any]) -> bool:
        return False

    def as_file(self, data: Any, settings: dict[str, Any]) -> tuple[str | bytes, str]:
        return as_parquet(data), "series-{digest}.parquet"

    def check(self, config: ForecasterConfig, files: Files, is_complete: bool) -> None:
        if config.holidays:
            from seqflow.jobs.forecaster.holidays import holiday_code

            holiday_code(config.holidays)
        if is_complete and is_small(files):
            from seqflow.jobs.forecaster.prepared import clean_series, split_series

            split_series(*clean_series(files, config.part(SeriesReading))[:2], config.horizon, config.split)

    def summary(self, result: dict[str, Any], model: str) -> tuple[list[str], list[list[str]]]:
        return [], [["predict", model], ["predict", model, "--file", "newer.csv", "--output", "forecast.csv"]]

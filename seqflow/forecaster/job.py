"""The forecaster's side of the contract between jobs and stages."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from seqflow.contract import Lineage
from seqflow.forecaster.baseline import PENALTIES, fit_ridges
from seqflow.forecaster.config import ForecastChoice, Forecasting, NetworkSettings, Publishing, SeriesReading
from seqflow.forecaster.ensemble import Members, choose_blend
from seqflow.forecaster.findings import findings
from seqflow.forecaster.network import Committee
from seqflow.forecaster.objective import Predicting
from seqflow.forecaster.panel import Panel
from seqflow.forecaster.predictor import Forecaster
from seqflow.forecaster.prepared import Prepared
from seqflow.forecaster.scores import METRICS, Backtest
from seqflow.forecaster.sizing import REFIT_SHARE, choose_sizes
from seqflow.forecaster.splitting import Origins
from seqflow.nn.training import Plan
from seqflow.scores import Evaluation
from seqflow.settings import Settings, Training

_MOST_WINDOWS = 2_000_000
_CHECKED_POINTS = 250_000


class ForecasterJob:
    options: ClassVar[type[Settings]] = Forecasting
    answer: ClassVar[dict[str, type]] = {"series": str, "time": str, "forecast": float, "lower": float, "upper": float}
    reading: ClassVar[type[Settings]] = SeriesReading
    example: ClassVar[Any] = [""]

    def fit_baseline(self, encoded: Path, statistics: Path) -> Forecaster:
        data = Prepared.load(encoded)
        valid, ridges = data.backtest("valid", _CHECKED_POINTS), fit_ridges(data.history, data.training_ends)
        batches = [windows for _, windows in data.history.batches(valid.origins, data.frame.horizon)]
        metric = valid.defined("scaled_mse")
        best = int(np.argmin([valid.cost(metric, np.vstack(list(map(ridge, batches)))) for ridge in ridges]))
        [refitted] = fit_ridges(data.history, data.cuts.learnt, PENALTIES[best : best + 1])
        return _model(data, Members(ridge=refitted), Members(ridge=ridges[best]))

    def objective(
        self, encoded: Path, settings: NetworkSettings, training: Training, device: torch.device
    ) -> Predicting:
        data = Prepared.load(encoded)
        steps = data.frame.horizon if settings.strategy == "direct" else 1
        origins = data.history.training_origins(data.training_ends, steps, _MOST_WINDOWS)
        sizes = choose_sizes(data.frame, len(origins.series), settings, training, device)
        valid = data.backtest("valid", min(_CHECKED_POINTS, 8000 * data.frame.horizon)).origins
        return Predicting(data, origins, valid, Committee(sizes.shape).to(device), sizes.plan, sizes.batch_size)

    def refit(self, objective: Predicting, epochs: float) -> Predicting:
        """Go on from the weights that were kept after `epochs`, at a lower rate, on all the data."""
        data, plan, tested = objective.data, objective.plan, objective.network
        every = data.history.training_origins(data.cuts.learnt, tested.shape.steps, _MOST_WINDOWS)
        # The windows that are new to it count double.
        is_new = every.positions + tested.shape.steps > data.training_ends[every.series]
        origins = Origins(*(np.append(column, column[is_new]) for column in every))
        # A schedule that validation cut short at once may mean that the series changed, which leaves more to learn.
        epochs = max(epochs, plan.epochs / 2)
        passes = epochs * len(objective.origins.series) / len(origins.series) * REFIT_SHARE / (1 - REFIT_SHARE)
        again = Plan(passes, plan.learning_rate / 2, plan.weight_decay, checks=0, time_share=REFIT_SHARE)
        network = copy.deepcopy(tested).to(next(tested.parameters()).device)
        return Predicting(data, origins, None, network, again, objective.batch_size, tested=tested)

    def trained_model(self, encoded: Path, objective: Predicting) -> tuple[Forecaster, dict[str, Any]]:
        shape = objective.network.shape
        body = (
            f"a {shape.layers}-layer LSTM of width {shape.width}, which reads {shape.window} steps "
            f"{shape.patch} at a time"
            if shape.kind == "lstm"
            else f"a {shape.layers}-layer MLP of width {shape.width} over {shape.window} steps"
        )
        how = "one step, which is fed back" if shape.steps < objective.data.frame.horizon else "the horizon at once"
        how += f". It is {shape.members} such networks, averaged" * (shape.members > 1)
        model = _model(objective.data, Members(network=objective.network), Members(network=objective.tested))
        return model, {"description": f"The network is {body}, and predicts {how}."}

    def combine(
        self, baseline: Forecaster, network: Forecaster | None, examples: Path, choice: Publishing
    ) -> Forecaster:
        data, model = Prepared.load(examples), baseline
        assert model.tested
        if network and network.tested:
            model.members.network, model.tested.network = network.members.network, network.tested.network
        valid = data.backtest("valid")
        found = model.tested.forecasts(data.history, valid.origins, data.frame.horizon)
        blend = choose_blend(found, valid, choice.part(ForecastChoice))
        costs = {metric: valid.cost(valid.defined(metric), blend.point(found)) for metric in METRICS[:-1]}
        newest = int((data.panel.starts + data.cuts.learnt).max())
        lineage = Lineage(
            choice.recipe, data.panel.digest("values"), data.panel.digest("known"), data.split_digest, newest, costs
        )
        return replace(model, blend=blend, lineage=lineage, tested=None if data.tests_on_a_file else model.tested)

    def held_out(self, examples: Path, split: str) -> Backtest:
        return Prepared.load(examples).backtest(split)

    def showcase(self, model: Forecaster, examples: Path, on_test: Evaluation) -> dict[str, Any]:
        return findings(model, on_test.answers["backtest"].source, on_test)

    def published(self, model: Forecaster) -> Forecaster:
        return replace(model, tested=None)

    def load(self, folder: Path, device: torch.device) -> Forecaster:
        return Forecaster.load(folder, device)


def _model(data: Prepared, members: Members, tested: Members) -> Forecaster:
    learnt = data.panel.up_to(data.cuts.learnt)
    recent = []
    for one in learnt.series:
        # From an observed value, and a season further back, so that gaps are filled as they would be in the whole.
        seen, wanted = np.flatnonzero(np.isfinite(one.values)), data.frame.reach + data.frame.short_season
        first = int(seen[seen <= len(one.values) - wanted].max(initial=0))
        recent.append(one.between(first, len(one.values)))
    scales = {one.name: scale for one, scale in zip(learnt.series, data.scales, strict=True)}
    never_negative = [one.name for one in learnt.series if not (one.values < 0).any()]
    panel = Panel(learnt.calendar, recent)
    return Forecaster(data.layout, data.frame, panel, scales, never_negative, members, tested=tested)

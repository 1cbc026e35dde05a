"""The forecaster's side of the contract between jobs and stages."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from seqflow.base.settings import Settings, Training
from seqflow.core.inputs import Lineage
from seqflow.core.scores import Evaluation
from seqflow.jobs.forecaster.baseline import PENALTIES, fit_ridges
from seqflow.jobs.forecaster.config import ForecastChoice, Forecasting, NetworkSettings, Publishing, SeriesReading
from seqflow.jobs.forecaster.drift import data_concerns
from seqflow.jobs.forecaster.ensemble import Members, choose_blend
from seqflow.jobs.forecaster.findings import findings
from seqflow.jobs.forecaster.network import Committee
from seqflow.jobs.forecaster.objective import Predicting
from seqflow.jobs.forecaster.panel import Panel
from seqflow.jobs.forecaster.predictor import Forecaster
from seqflow.jobs.forecaster.prepared import Prepared
from seqflow.jobs.forecaster.scores import METRICS, Backtest
from seqflow.jobs.forecaster.sizing import REFIT_SHARE, choose_sizes
from seqflow.jobs.forecaster.splitting import Origins
from seqflow.jobs.forecaster.windows import is_signed
from seqflow.nn.training import Plan

_MOST_WINDOWS = 2_000_000
_CHECKED_POINTS = 250_000
_REFIT_SHARES = (REFIT_SHARE, 0.07)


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
        refitted = (fit_ridges(data.history, ends, PENALTIES[best : best + 1])[0] for ends in data.refit_ends)
        return _model(data, [Members(ridge=ridge) for ridge in (ridges[best], *refitted)])

    def objective(
        self, encoded: Path, settings: NetworkSettings, training: Training, device: torch.device
    ) -> Predicting:
        data = Prepared.load(encoded)
        steps = data.frame.horizon if settings.strategy == "direct" else 1
        origins = data.history.training_origins(data.training_ends, steps, _MOST_WINDOWS)
        sizes = choose_sizes(data.frame, len(origins.series), settings, training, device)
        valid = data.backtest("valid", min(_CHECKED_POINTS, 8000 * data.frame.horizon)).origins
        plan = replace(sizes.plan, time_share=1 - sum(_REFIT_SHARES[: len(data.refit_ends)]))
        return Predicting(data, origins, valid, Committee(sizes.shape).to(device), plan, sizes.batch_size)

    def refits(self, objective: Predicting, epochs: float) -> Iterator[Predicting]:
        """Go on from the weights that were kept after `epochs`, at a lower rate, on more of the data."""
        data, plan, networks, learnt = objective.data, objective.plan, [objective.network], objective.data.training_ends
        # A schedule that validation cut short at once may mean that the series changed, which leaves more to learn.
        windows, steps = max(epochs, plan.epochs / 2) * len(objective.origins.series), networks[0].shape.steps
        for ends, share in zip(data.refit_ends, _REFIT_SHARES, strict=False):
            every = data.history.training_origins(ends, steps, _MOST_WINDOWS)
            # The windows that are new to it count double.
            is_new = every.positions + steps > learnt[every.series]
            origins = Origins(*(np.append(column, column[is_new]) for column in every))
            passes = windows / len(origins.series) * share / (1 - REFIT_SHARE)
            again = Plan(passes, plan.learning_rate / 2, plan.weight_decay, checks=0, time_share=share)
            network = copy.deepcopy(networks[-1]).to(next(networks[0].parameters()).device)
            yield Predicting(data, origins, None, network, again, objective.batch_size, earlier=networks)
            networks, learnt = [*networks, network], ends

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
        model = _model(
            objective.data, [Members(network=network) for network in (*objective.earlier, objective.network)]
        )
        return model, {"description": f"The network is {body}, and predicts {how}."}

    def combine(
        self, baseline: Forecaster, network: Forecaster | None, examples: Path, choice: Publishing
    ) -> Forecaster:
        data, model = Prepared.load(examples), baseline
        for name in ("members", "tested", "validated") if network else ():
            if members := getattr(model, name):
                members.network = getattr(network, name).network
        valid, validated = data.backtest("valid"), model.validated or model.tested
        assert validated
        found = validated.forecasts(data.history, valid.origins, data.frame.horizon)
        blend = choose_blend(found, valid, choice.part(ForecastChoice))
        costs = {metric: valid.cost(valid.defined(metric), blend.point(found)) for metric in METRICS[:-1]}
        panel, newest = data.panel, int((data.panel.starts + data.panel.lengths).max())
        # Which columns these are is checked apart, and their names may change.
        recipe = {name: value for name, value in choice.recipe.items() if name not in ("time", "series", "target")}
        digests = panel.digest("values"), panel.digest("known"), data.split_digest
        return replace(model, blend=blend, lineage=Lineage(recipe, *digests, newest, costs, int(panel.lengths.sum())))

    def held_out(self, examples: Path, split: str) -> Backtest:
        return Prepared.load(examples).backtest(split)

    def showcase(self, model: Forecaster, examples: Path, on_test: Evaluation) -> dict[str, Any]:
        return findings(model, on_test.answers["backtest"].source, on_test)

    def published(self, model: Forecaster) -> Forecaster:
        return replace(model, tested=None, validated=None)

    def data_concerns(
        self, model: Forecaster, champion: Forecaster, examples: Path, scores: dict[str, float]
    ) -> Iterator[str]:
        return data_concerns(Prepared.load(examples).panel, champion)

    def load(self, folder: Path, device: torch.device) -> Forecaster:
        return Forecaster.load(folder, device)


def _model(data: Prepared, fits: list[Members]) -> Forecaster:
    """fits: the members from the training data, and from each refit."""
    learnt, recent = data.panel, []
    for one in learnt.series:
        # From an observed value, and a season further back, so that gaps are filled as they would be in the whole.
        seen, wanted = np.flatnonzero(np.isfinite(one.values)), data.frame.context_length + data.frame.short_season
        first = int(seen[seen <= len(one.values) - wanted].max(initial=0))
        recent.append(one.between(first, len(one.values)))
    scales = {one.name: scale for one, scale in zip(learnt.series, data.scales, strict=True)}
    never_negative = [one.name for one in learnt.series if not is_signed(one.values)[-1]]
    panel = Panel(learnt.calendar, recent)
    return Forecaster(data.layout, data.frame, panel, scales, never_negative, fits[-1], None, None, *fits[-2::-1])

"""The members of a forecaster, and how their forecasts become one with an interval."""

from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from seqflow.jobs.forecaster.baseline import SIMPLE, Ridge
from seqflow.jobs.forecaster.config import ForecastChoice
from seqflow.jobs.forecaster.intervals import fit_widths, half_widths, has_zeros, local_naive_error
from seqflow.jobs.forecaster.network import Committee
from seqflow.jobs.forecaster.panel import Values
from seqflow.jobs.forecaster.scores import Backtest
from seqflow.jobs.forecaster.splitting import Origins
from seqflow.jobs.forecaster.windows import History, Windows
from seqflow.nn.checkpoint import load_tensors, save_tensors

_WORTHWHILE = 0.002
"""A blend must lower the validation error by this share to be worth its second member."""


@dataclass
class Forecasts:
    by_member: dict[str, Values]
    """(origins, steps)"""
    units: Values
    zeros: Values
    floor: Values
    """0 for a series that had been negative only by the odd return. These three: (origins,)"""


@dataclass
class Members:
    """Those that learn."""

    ridge: Ridge | None = None
    network: Committee | None = None

    def forecasts(
        self, history: History, origins: Origins, steps: int, only: Collection[str] | None = None
    ) -> Forecasts:
        methods: dict[str, Callable[[Windows], Values] | None] = {**SIMPLE, "ridge": self.ridge}
        methods["network"] = self.network.predict if self.network else None
        chosen = {name: method for name, method in methods.items() if method and (only is None or name in only)}
        found, units, zeros = {name: list[Values]() for name in chosen}, [], []
        for batch, windows in history.batches(origins, steps):
            is_short = batch.positions < history.frame.least_history
            is_real = np.arange(history.frame.context_length, 0, -1) <= batch.positions[:, None]
            for name, method in chosen.items():
                found[name].append(windows.fed_back(method, steps))
                if is_short.any():
                    found[name][-1][is_short] = windows.past.mean(1, where=is_real)[is_short, None]
            # Next to no history says next to nothing of the noise, so a guess from the level stands in.
            units.append(np.maximum(local_naive_error(windows), is_short * np.abs(windows.past.mean(1)) / 4))
            zeros.append(has_zeros(windows))
        floor = np.where(history.is_signed[history.offsets[origins.series] + origins.positions - 1], -np.inf, 0)
        by_member = {name: np.maximum(np.vstack(parts), floor[:, None]) for name, parts in found.items()}
        return Forecasts(by_member, np.concatenate(units), np.concatenate(zeros), floor)

    def save(self, path: Path) -> None:
        tensors = {"ridge": torch.from_numpy(self.ridge.weights)} if self.ridge else {}
        record = {"shape": asdict(self.network.shape)} if self.network else {}
        save_tensors(path, tensors | (self.network.state_dict() if self.network else {}), record)

    @classmethod
    def load(cls, path: Path, device: torch.device) -> Self:
        tensors, record = load_tensors(path)
        members = cls(Ridge(tensors.pop("ridge").numpy()) if "ridge" in tensors else None)
        if "shape" in record:
            members.network = Committee.restored(tensors, record["shape"], device)
        return members


@dataclass
class Blend:
    """All of it is chosen on validation data."""

    baseline: str
    """The best of them."""
    weights: dict[str, float]
    level: float
    widths: dict[str, list[list[float]]] = field(default_factory=dict)
    validation: dict[str, float] = field(default_factory=dict)
    """Each member's error there."""

    @property
    def uses(self) -> str:
        return "blend" if len(self.weights) > 1 else "network" if "network" in self.weights else "baseline"

    def point(self, found: Forecasts, member: str = "model") -> Values:
        weights = self.weights if member == "model" else {self.baseline if member == "baseline" else member: 1}
        return np.asarray(sum(weight * found.by_member[name] for name, weight in weights.items()))

    def bounded(self, found: Forecasts, member: str = "model") -> tuple[Values, Values, Values]:
        point = self.point(found, member)
        widths = self.widths[self.baseline if member == "baseline" else member]
        half = half_widths(widths, found.units, found.zeros, point.shape[1])
        # Where zero is a usual value, it is never ruled out for a forecast that is small beside the noise.
        holds_zero = (found.zeros & (found.floor == 0))[:, None] & (point < 2 * half)
        return point, np.where(holds_zero, 0, np.maximum(point - half, found.floor[:, None])), point + half


def choose_blend(found: Forecasts, valid: Backtest, choice: ForecastChoice) -> Blend:
    metric = valid.defined(choice.metric)
    costs: dict[str, Any] = {name: valid.cost(metric, forecast) for name, forecast in found.by_member.items()}
    baseline = min((name for name in costs if name != "network"), key=costs.__getitem__)
    blend = Blend(baseline, {"network" if choice.use == "network" else baseline: 1.0}, choice.level, validation=costs)
    if choice.use == "best" and "network" in costs:
        mixed = {
            share: valid.cost(metric, share * found.by_member["network"] + (1 - share) * found.by_member[baseline])
            for share in (np.arange(1, 10) / 10).tolist()
        }
        share = min(mixed, key=mixed.__getitem__)
        if mixed[share] < (1 - _WORTHWHILE) * min(costs["network"], costs[baseline]):
            blend.weights = {"network": share, baseline: round(1 - share, 1)}
        elif costs["network"] < (1 - _WORTHWHILE) * costs[baseline]:
            blend.weights = {"network": 1.0}
    points = len(valid) + (valid.history.frame.horizon - 1) * len(np.unique(valid.origins.series))
    for member in (*found.by_member, "model"):
        errors = blend.point(found, member) - valid.actual
        blend.widths[member] = fit_widths(errors, found.units, found.zeros, choice.level, points)
    return blend

"""Ridge regression from the window and the known inputs to each step."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file, save_file

from seqflow.base.settings import Settings
from seqflow.core.member import FitContext, Fitted, Member, Situation
from seqflow.jobs.forecaster.members.theta import with_theta_for_short_series
from seqflow.jobs.forecaster.panel import Values
from seqflow.jobs.forecaster.prepared import CHECKED_POINTS, Prepared, require_windows
from seqflow.jobs.forecaster.request import Request
from seqflow.jobs.forecaster.splitting import Origins
from seqflow.jobs.forecaster.windows import Floats, History, Windows
from seqflow.sources.calendars import Whole

PENALTIES = (1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1, 10)
"""For each window, so that the same one suits more data."""
FEWEST_WINDOWS = 15
_MOST_WINDOWS, _MOST_PRODUCTS = 200_000, 3e10


@dataclass
class Ridge(Member):
    name = "ridge"
    stage = "baseline"
    is_baseline = True

    weights: Floats
    """(features, horizon)"""

    @classmethod
    def plan(cls, settings: Settings, situation: Situation) -> Settings:
        require_windows(situation, FEWEST_WINDOWS)
        return settings

    @classmethod
    def fit(cls, data: Prepared, settings: Settings, context: FitContext) -> Fitted:
        valid = data.backtest("valid", CHECKED_POINTS)
        ridges = list(map(cls, _solve(data.history, data.training_ends, PENALTIES)))
        batches = [windows for _, windows in data.history.batches(valid.origins, data.frame.horizon)]
        metric = valid.defined("scaled_mse")
        best = int(np.argmin([valid.cost(metric, np.vstack(list(map(one.forecast, batches)))) for one in ridges]))
        refits = (cls(*_solve(data.history, ends, PENALTIES[best : best + 1])) for ends in data.refit_ends)
        return data.backtested([ridges[best], *refits])

    def forecast(self, windows: Windows) -> Values:
        return windows.standard.back(_features(windows) @ self.weights)

    def predict(self, inputs: Request) -> Values:
        return with_theta_for_short_series(inputs, inputs.by_window(self.forecast))

    def save(self, folder: Path) -> None:
        save_file({"weights": self.weights}, folder / "ridge.safetensors")

    @classmethod
    def load(cls, folder: Path, device: str) -> Self:
        return cls(**load_file(folder / "ridge.safetensors"))


def _features(windows: Windows) -> Floats:
    """The window, a constant, and the inputs over the horizon beside their mean over the window."""
    frame, past = windows.frame, windows.standard.past
    given = windows.known[:, : frame.window + frame.horizon, : frame.given]
    ahead = given[:, frame.window :] - given[:, : frame.window].mean(1, keepdims=True)
    time_of_year = windows.known[:, frame.window, frame.given :]
    # Large, so that the penalty, which is there for the window's many like values, hardly touches them.
    others = 5 * np.hstack([np.ones((len(past), 1), np.float32), time_of_year, ahead.reshape(len(past), -1)])
    return np.hstack([past, others])


def _solve(history: History, ends: Whole, penalties: tuple[float, ...]) -> list[Floats]:
    """Weights for each penalty, from normal equations that are summed a batch at a time."""
    horizon = history.frame.horizon
    size = _features(history.windows(Origins(ends[:1] * 0, ends[:1] * 0 + 1), horizon)).shape[1]
    most = int(min(_MOST_WINDOWS, max(_MOST_PRODUCTS / size**2, 4 * size)))
    gram, moments, total = np.zeros((size, size)), np.zeros((size, horizon)), 1e-9
    for origins, windows in history.batches(history.training_origins(ends, horizon, most), horizon):
        weights = windows.weights
        targets = windows.standard.forward(history.future(origins, horizon, filled=True)).clip(-30, 30)
        rows = (_features(windows) * weights).astype(np.float64)
        gram += rows.T @ rows
        moments += rows.T @ (targets * weights)
        total += float((weights**2).sum())
    # Holidays are rare, and are held back no more than a common input is.
    frame, shares = history.frame, np.ones(size)
    places = (
        size
        - horizon * frame.given
        + np.flatnonzero(np.arange(horizon * frame.given) % max(frame.given, 1) >= len(frame.flags))
    )
    shares[places] = (gram.diagonal()[places] / total / 25).clip(1e-3, 1)
    return [
        np.linalg.solve(gram + np.diag(penalty * total * shares), moments).astype(np.float32) for penalty in penalties
    ]

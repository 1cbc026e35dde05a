"""The baselines: three that learn nothing, and ridge regression on the window."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from seqflow.jobs.forecaster.panel import Values
from seqflow.jobs.forecaster.splitting import Origins
from seqflow.jobs.forecaster.windows import Floats, History, Windows
from seqflow.sources.calendars import Whole

PENALTIES = (1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1, 10)
"""For each window, so that the same one suits more data."""
_MOST_WINDOWS, _MOST_PRODUCTS = 200_000, 3e10


def last_value(windows: Windows) -> Values:
    return windows.past[:, -1:].repeat(windows.frame.horizon, 1)


def moving_average(windows: Windows) -> Values:
    """Over whole seasons, so that it does not depend on where in one the origin lies."""
    frame = windows.frame
    span = -(-2 * frame.horizon // frame.short_season) * frame.short_season
    return np.repeat(windows.past[:, -max(span, 4) :].mean(1, keepdims=True), frame.horizon, 1)


def seasonal_naive(windows: Windows) -> Values:
    frame = windows.frame
    return windows.past[:, np.arange(frame.horizon) % frame.season - frame.season]


SIMPLE: dict[str, Callable[[Windows], Values]] = {
    "last value": last_value,
    "moving average": moving_average,
    "seasonal naive": seasonal_naive,
}


def _features(windows: Windows) -> Floats:
    """The window, a constant, and the inputs over the horizon beside their mean over the window."""
    frame, past = windows.frame, windows.standard.past
    given = windows.known[:, : frame.window + frame.horizon, : len(frame.flags)]
    ahead = given[:, frame.window :] - given[:, : frame.window].mean(1, keepdims=True)
    time_of_year = windows.known[:, frame.window, len(frame.flags) :]
    # Large, so that the penalty, which is there for the window's many like values, hardly touches them.
    others = 5 * np.hstack([np.ones((len(past), 1), np.float32), time_of_year, ahead.reshape(len(past), -1)])
    return np.hstack([past, others])


@dataclass
class Ridge:
    weights: Floats
    """(features, horizon)"""

    def __call__(self, windows: Windows) -> Values:
        # torch's threads, since NumPy's own would spin and starve the network that runs next.
        return windows.standard.back((torch.from_numpy(_features(windows)) @ torch.from_numpy(self.weights)).numpy())


def fit_ridges(history: History, ends: Whole, penalties: tuple[float, ...] = PENALTIES) -> list[Ridge]:
    """One for each penalty, from normal equations that are summed a batch at a time."""
    frame = history.frame
    size = _features(history.windows(Origins(ends[:1] * 0, ends[:1] * 0 + 1), frame.horizon)).shape[1]
    most = int(min(_MOST_WINDOWS, max(_MOST_PRODUCTS / size**2, 4 * size)))
    gram, moments = torch.zeros(size, size).double(), torch.zeros(size, frame.horizon).double()
    total = 1e-9
    for origins, windows in history.batches(history.training_origins(ends, frame.horizon, most), frame.horizon):
        weights = windows.weights
        targets = windows.standard.forward(history.future(origins, frame.horizon, filled=True)).clip(-30, 30)
        rows = torch.from_numpy(_features(windows) * weights).double()
        gram += rows.T @ rows
        moments += rows.T @ torch.from_numpy(targets * weights).double()
        total += float((weights**2).sum())
    solved = (torch.linalg.solve(gram + penalty * total * torch.eye(size), moments) for penalty in penalties)
    return [Ridge(weights.float().contiguous().numpy()) for weights in solved]

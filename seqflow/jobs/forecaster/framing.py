"""How series become windows to learn from. All of it is settled on training data."""

import warnings
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqflow.base.errors import InputError
from seqflow.jobs.forecaster.config import MAX_WINDOW, Framing
from seqflow.jobs.forecaster.panel import Panel, Series
from seqflow.jobs.forecaster.seasons import find_season, follows_the_year
from seqflow.jobs.forecaster.splitting import FEWEST_POINTS, Cuts

LONGEST_SHORT_SEASON = 200
MEDIAN_SHORTFALL = 0.03
"""If medians would miss the total by more than this, the mean is learnt."""


@dataclass(frozen=True)
class Frame:
    horizon: int
    season: int
    window: int
    scaling: Literal["window", "series"]
    loss: Literal["absolute", "squared"]
    logarithms: bool
    yearly: bool
    """Whether the time of year is an input."""
    flags: list[bool]
    """For each known input, whether it is only ever on or off."""

    @property
    def context_length(self) -> int:
        """How far back any member looks."""
        return max(self.window, self.season)

    @property
    def short_season(self) -> int:
        """The season, if it is short enough to fill a gap from and to average over."""
        return self.season if self.season <= LONGEST_SHORT_SEASON else 1

    @property
    def least_history(self) -> int:
        """With fewer points, a series gets the mean of what there is."""
        return min(self.window, max(2 * self.short_season, FEWEST_POINTS))

    @property
    def inputs(self) -> int:
        return len(self.flags) + 4 * self.yearly


def choose_frame(training: Panel, horizon: int, settings: Framing) -> Frame:
    usable = [one for one in training.series if np.isfinite(one.values).sum() >= FEWEST_POINTS]
    if not usable:
        raise InputError(f"No series has {FEWEST_POINTS} known values in its training part. Give more history.")
    training = Panel(training.calendar, usable)
    season, longest = settings.season or find_season(training), int(training.lengths.max())
    if season > longest:
        raise InputError(f"--season is {season:,}, and the training data has {longest:,} points. Lower it.")
    if settings.window and settings.window + horizon > longest:
        raise InputError(
            f"The training data has {longest:,} points, and a window of {settings.window:,} with a horizon of "
            f"{horizon:,} needs {settings.window + horizon:,}.\nLower --window or --horizon, or give more history."
        )
    loss = settings.loss
    if loss == "auto":
        loss = "squared" if median_shortfall(training, season) > MEDIAN_SHORTFALL else "absolute"
    is_positive = all(np.nanmin(one.values) > 0 for one in usable)
    known = np.concatenate([one.known[: len(one.values)] for one in usable])
    return Frame(
        horizon,
        season,
        settings.window or _window(training, horizon, season),
        settings.scaling,
        loss,
        logarithms=is_positive and loss == "absolute" and settings.scaling == "window",
        yearly=settings.scaling == "window" and follows_the_year(training),
        flags=((known == 0) | (known == 1) | np.isnan(known)).all(0).tolist(),
    )


def _window(training: Panel, horizon: int, season: int) -> int:
    """Many seasons and several horizons, as long as most of the data is left to be targets."""
    cycle = season if season <= LONGEST_SHORT_SEASON else 1
    wanted = min(max(14 * cycle, 3 * horizon, 48), max(3 * cycle, 2 * horizon, 512), MAX_WINDOW)
    spare = int(np.quantile(training.lengths, 0.75)) - horizon
    # Many short series have windows enough between them.
    crowded = min(max(4 * cycle, 2 * horizon), 0.7 * spare) if len(training.series) >= 20 else 0
    window = int(min(wanted, max(0.3 * spare, crowded)))
    if window < cycle <= spare - FEWEST_POINTS:
        return cycle
    return max(window // cycle * cycle or window, min(2, int(training.lengths.max()) - horizon))


def median_shortfall(panel: Panel, season: int) -> float:
    """The share of a series' total that medians of like times would miss: all of it, if it sells on few days."""
    cycle, shortfalls = season if season <= LONGEST_SHORT_SEASON else 1, []
    for one in panel.series[:: -(-len(panel.series) // 500)]:
        each = cycle if len(one.values) >= 9 * cycle else 1
        blocks = one.values[len(one.values) % (9 * each) :].reshape(-1, 9, each)
        with warnings.catch_warnings(action="ignore"):  # of blocks that are all gaps
            if np.nanmin(one.values) >= 0 and (total := np.nansum(np.nanmean(blocks, 1))) > 0:
                shortfalls.append(1 - np.nansum(np.nanmedian(blocks, 1)) / total)
    return abs(float(np.mean(shortfalls))) if shortfalls else 0.0


class Scale(NamedTuple):
    """A series' own units."""

    mean: float
    deviation: float
    naive_error: float
    """The mean change over a season, which MASE divides by."""
    known_deviations: list[float]


def scale_of(series: Series, season: int, train_end: int | None = None, valid_end: int | None = None) -> Scale:
    training, before_test = series.values[:train_end], series.values[:valid_end]
    lag = season if len(before_test) > season else 1
    with warnings.catch_warnings(action="ignore"):
        mean, naive = np.nanmean(training), np.nanmean(np.abs(before_test[lag:] - before_test[:-lag]))
        deviation = float(np.nanstd(training))
        known = np.nanstd(series.known[: len(training)].astype(np.float64), 0)
    deviation = deviation if deviation > 1e-12 * abs(mean) else 0  # the rounding error of a constant
    return Scale(*np.nan_to_num([mean, deviation, naive]).tolist(), np.nan_to_num(known).tolist())  # type: ignore[call-arg]


def is_scored(panel: Panel, cuts: Cuts) -> NDArray[np.bool_]:
    return np.array([np.isfinite(one.values).sum() >= FEWEST_POINTS for one in panel.up_to(cuts.train).series])


def scales_of(panel: Panel, cuts: Cuts, season: int) -> list[Scale]:
    """From training data. A series that is too new to have any is never scored, and so may use all that it has."""
    ends = np.where(is_scored(panel, cuts), [cuts.train, cuts.valid], cuts.learnt).T.tolist()
    return [scale_of(one, season, *own) for one, own in zip(panel.series, ends, strict=True)]

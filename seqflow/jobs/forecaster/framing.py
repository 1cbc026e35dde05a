"""How series become windows to learn from. All of it is settled on training data."""

import warnings
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqflow.base.errors import InputError
from seqflow.jobs.forecaster.config import MAX_WINDOW, Framing
from seqflow.jobs.forecaster.holidays import holiday_code, holiday_names
from seqflow.jobs.forecaster.panel import Panel, Series, Values
from seqflow.jobs.forecaster.seasons import find_season, follows_the_year
from seqflow.jobs.forecaster.splitting import FEWEST_POINTS, Cuts, fewest_to_score
from seqflow.sources.calendars import Whole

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
    cycle: int = 1
    """The season that a member which fits each series by itself may look for."""
    least_context: int = 2
    holidays: str | None = None
    holiday_names: list[str] = field(default_factory=list)
    mixed_units: bool = False
    """Whether the series are of several columns, whose errors cannot be added up."""

    @property
    def context_length(self) -> int:
        """How far back the members that read a window look."""
        return max(self.window, self.season, self.least_context)

    @property
    def longest_context(self) -> int:
        """How far back any member looks."""
        return max(min(max(2 * self.window, 3 * self.season, 512), 2048), self.context_length)

    @property
    def fitted_length(self) -> int:
        """The last values that a series' own parameters are fitted to."""
        return min(max(14 * self.cycle, 400), self.longest_context)

    @property
    def noise_length(self) -> int:
        """The last values that show how much a series changes."""
        return max(self.window, self.least_context)

    @property
    def noise_lag(self) -> int:
        return self.short_season if self.noise_length >= self.short_season + 4 else 1

    @property
    def short_season(self) -> int:
        """The season, if it is short enough to fill a gap from and to average over."""
        return self.season if self.season <= LONGEST_SHORT_SEASON else 1

    @property
    def least_history(self) -> int:
        """With fewer points, a series cannot fill a window."""
        return min(self.window, max(2 * self.short_season, FEWEST_POINTS))

    @property
    def given(self) -> int:
        """The user's inputs, and three for holidays: the day itself, the eve, and the day after."""
        return len(self.flags) + 3 * bool(self.holidays)

    @property
    def flag_places(self) -> list[int]:
        return [place for place in range(self.given) if place >= len(self.flags) or self.flags[place]]

    @property
    def inputs(self) -> int:
        return self.given + 4 * self.yearly

    def addable(self, metric: str) -> str:
        return "mase" if metric == "mae" and self.mixed_units else metric

    def adds_bias(self, metric: str) -> bool:
        """An absolute error favours medians. Where those would miss the total, the mean error is added to it."""
        return metric in ("mae", "mase") and self.loss == "squared"


def choose_frame(panel: Panel, cuts: Cuts, horizon: int, settings: Framing, mixed_units: bool) -> Frame:
    calendar, training = panel.calendar, panel.up_to(cuts.train)
    usable = [one for one, is_usable in zip(training.series, has_history(panel, cuts.train), strict=True) if is_usable]
    if not usable:
        raise InputError("No series has enough known values in its training part. Give more history.")
    training = Panel(calendar, usable)
    season, longest = settings.season or find_season(training), int(training.lengths.max())
    cycles = [season] * (season > 1 or bool(settings.season)) + calendar.cycles
    code = holiday_code(settings.holidays) if settings.holidays else None
    if season > panel.lengths.max():
        raise InputError(f"--season is {season:,}, and the data has {panel.lengths.max():,} points. Lower it.")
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
        cycle=next((cycle for cycle in cycles if cycle <= LONGEST_SHORT_SEASON), 1),
        least_context=max(12, 2 * season * (season <= LONGEST_SHORT_SEASON)),
        holidays=code,
        holiday_names=holiday_names(code, calendar, panel.starts.min(), (panel.starts + cuts.learnt).max())
        if code
        else [],
        mixed_units=mixed_units,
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
    return max(window // cycle * cycle or window, 2)


def median_shortfall(panel: Panel, season: int) -> float:
    """The share of a series' total that medians of like times would miss: all of it, if it sells on few days."""
    cycle, shortfalls = season if season <= LONGEST_SHORT_SEASON else 1, []
    for one in panel.series[:: -(-len(panel.series) // 500)]:
        each = cycle if len(one.values) >= 9 * cycle else 1
        blocks = _without_peak(one.values)[len(one.values) % (9 * each) :].reshape(-1, 9, each)
        with warnings.catch_warnings(action="ignore"):  # of blocks that are all gaps
            if np.nanmin(one.values) >= 0 and (total := np.nansum(np.nanmean(blocks, 1))) > 0:
                shortfalls.append(1 - np.nansum(np.nanmedian(blocks, 1)) / total)
    return abs(float(np.mean(shortfalls))) if shortfalls else 0.0


def _without_peak(values: Values) -> Values:
    """One spike must not decide, unless sales are so rare that each is one."""
    sold = np.sort(values[values > 0])
    return np.minimum(values, sold[-2]) if len(sold) >= FEWEST_POINTS else values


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


def has_history(panel: Panel, ends: Whole) -> NDArray[np.bool_]:
    """Whether each series has enough values before its end to be learnt from, and scored after it."""
    counts = np.array([np.isfinite(one.values).sum() for one in panel.up_to(ends).series])
    return np.asarray(counts >= fewest_to_score(counts))


def scales_of(panel: Panel, cuts: Cuts, season: int) -> list[Scale]:
    """From training data. A series that is too new to have any may use all that comes before it is first scored."""
    later = np.where(has_history(panel, cuts.valid), cuts.valid, cuts.learnt)
    ends = np.where(has_history(panel, cuts.train), [cuts.train, cuts.valid], later).T.tolist()
    return [scale_of(one, season, *own) for one, own in zip(panel.series, ends, strict=True)]

"""Windows are cut on demand from one copy of the data, so memory never grows with data times window."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seqflow.jobs.forecaster.framing import Frame, Scale
from seqflow.jobs.forecaster.panel import Panel, Series, Values
from seqflow.jobs.forecaster.splitting import Origins, rolling_origins
from seqflow.sources.calendars import Whole

Floats = NDArray[np.float32]
_BATCH_VALUES = 1_000_000


@dataclass
class Standard:
    """Windows as ridge and the network see them, and the way back to the user's units."""

    past: Floats
    """(batch, window)"""
    centre: Values
    spread: Values
    logged: NDArray[np.bool_]
    """These three: (batch, 1)"""

    def forward(self, values: Values) -> Floats:
        if self.logged.any():
            values = np.where(self.logged, np.log(np.maximum(values, 1e-3 * np.exp(self.centre * self.logged))), values)
        return ((values - self.centre) / np.where(self.spread > 0, self.spread, np.inf)).astype(np.float32)

    def back(self, standard: NDArray[np.floating]) -> Values:
        values = self.centre + self.spread * standard
        return np.where(self.logged, np.exp(np.minimum(values, self.centre + 5) * self.logged), values)


@dataclass
class Windows:
    """All that a forecast may see."""

    frame: Frame
    past: Values
    """(batch, context length), with gaps filled."""
    known: Floats
    """(batch, window + steps, inputs)"""
    mean: Values
    deviation: Values
    naive_error: Values
    """These three are the series' own: (batch, 1)"""

    @cached_property
    def standard(self) -> Standard:
        past = self.past[:, -self.frame.window :]
        logged = (past.min(1, keepdims=True) > 0) & self.frame.logarithms
        centre, spread = self.mean, self.deviation
        if self.frame.scaling == "window":
            past = np.log(past, out=past.copy(), where=logged) if logged.any() else past
            centre = past.mean(1, keepdims=True)
            # A calm window must not be blown up to look like a wild one.
            spread = np.hypot(past.std(1, keepdims=True), np.where(logged, 0, 0.1 * self.deviation))
            spread[spread < 1e-12 * np.abs(centre)] = 0
        scaled = (past - centre) / np.where(spread > 0, spread, np.inf)
        return Standard(scaled.astype(np.float32), centre, spread, logged)

    @property
    def weights(self) -> Floats:
        """What turns an error in a window's units into one in its series' units. (batch, 1)"""
        standard = self.standard
        ratio = standard.spread / np.where(self.deviation > 0, self.deviation, np.maximum(standard.spread, 1e-300))
        return np.where(standard.logged, 1, np.minimum(ratio, 4)).astype(np.float32)

    def fed_back(self, predict: Callable[["Windows"], Values], steps: int) -> Values:
        """Forecast any number of steps, by treating forecasts as if they had happened."""
        windows, found = self, [predict(self)]
        while (size := found[-1].shape[1]) * len(found) < steps:
            past = np.hstack([windows.past, found[-1]])[:, size:]
            windows = replace(windows, past=past, known=windows.known[:, size:])
            found.append(predict(windows))
        return np.hstack(found)[:, :steps]


class History:
    """A panel laid end to end. A gap is filled only from what came before it, so no window sees past its origin."""

    def __init__(self, panel: Panel, frame: Frame, scales: list[Scale]) -> None:
        self.panel, self.frame, self.lengths, self.starts = panel, frame, panel.lengths, panel.starts
        self.offsets = self.lengths.cumsum() - self.lengths
        self.observed = np.concatenate([one.values for one in panel.series])
        self.filled = self.observed
        if np.isnan(self.observed).any():
            self.filled = np.concatenate([_filled(one.values, frame.short_season) for one in panel.series])
        self.is_signed = np.concatenate([is_signed(one.values) for one in panel.series])
        self.mean, self.deviation, self.naive_error = np.array([scale[:3] for scale in scales]).T
        known = [_known(one, scale, frame.flags) for one, scale in zip(panel.series, scales, strict=True)]
        self.known, self.known_lengths = np.concatenate(known), np.array([len(rows) for rows in known])
        self.known_offsets = self.known_lengths.cumsum() - self.known_lengths

    def windows(self, origins: Origins, steps: int) -> Windows:
        frame, series, positions = self.frame, origins.series[:, None], origins.positions[:, None]
        behind = positions + np.arange(-frame.context_length, 0)
        if origins.positions.min() < frame.context_length:  # before a series began, its first season repeats
            behind = np.where(behind < 0, behind % np.minimum(positions, max(frame.short_season, 7)), behind)
        known = np.empty((len(series), frame.window + steps + frame.horizon, frame.inputs), np.float32)
        if frame.inputs:
            around = np.hstack([behind[:, -frame.window :], positions + np.arange(steps + frame.horizon)])
            self._fill_inputs(known, series, around)
        past = self.filled.take(self.offsets[series] + behind)
        return Windows(frame, past, known, self.mean[series], self.deviation[series], self.naive_error[series])

    def _fill_inputs(self, known: Floats, series: Whole, positions: Whole) -> None:
        frame, flags = self.frame, np.array(self.frame.flags, bool)
        rows = self.known.take(self.known_offsets[series] + np.minimum(positions, self.known_lengths[series] - 1), 0)
        # A price tells by how it differs from the window's.
        usual = rows[:, : frame.window].mean(1, keepdims=True) * ~flags
        known[..., : len(flags)] = (rows - usual).clip(-6, 6)
        if frame.yearly:
            years = (self.starts[series] + positions) / self.panel.calendar.steps_a_year % 1
            angles = (2 * np.pi * years).astype(np.float32)[..., None] * np.array([1, 2], np.float32)
            known[..., len(flags) :] = np.concatenate([np.sin(angles), np.cos(angles)], 2)

    def future(self, origins: Origins, steps: int, filled: bool = False) -> Values:
        """What happened. NaN where nothing was observed."""
        series, ahead = origins.series[:, None], origins.positions[:, None] + np.arange(steps)
        values = (self.filled if filled else self.observed).take(self.offsets[series] + ahead, mode="clip")
        return np.where(ahead < self.lengths[series], values, np.nan)

    def batches(self, origins: Origins, steps: int) -> Iterator[tuple[Origins, Windows]]:
        size = max(_BATCH_VALUES // ((self.frame.context_length + 2 * steps) * (1 + self.frame.inputs)), 1)
        for first in range(0, len(origins.series), size):
            batch = origins.take(slice(first, first + size))
            yield batch, self.windows(batch, steps)

    def training_origins(self, ends: Whole, steps: int, most: int) -> Origins:
        """Of the windows whose targets lie before `ends`. Only a series too short for any whole one is padded."""
        frame = self.frame
        first = np.maximum(np.minimum(frame.window, ends - 2 * steps), frame.least_history)
        first = np.where(ends >= frame.window + steps, np.minimum(frame.window, np.maximum(first, ends // 2)), first)
        origins = rolling_origins(first, ends, steps, most, frame.season)
        seen = np.append(0, np.isfinite(self.observed).cumsum(dtype=np.int32))
        at = self.offsets[origins.series] + origins.positions
        targets_seen = seen[at + steps] - seen[at]
        return origins.take(np.flatnonzero(2 * targets_seen >= targets_seen.max(initial=1)))


def is_signed(values: Values) -> NDArray[np.bool_]:
    """At each point, whether the series has so far been negative often or for long. The odd return is neither."""
    if not (is_negative := values < 0).any():
        return is_negative
    so_far = is_negative.cumsum()
    has_run = np.logical_or.accumulate(np.convolve(is_negative, np.ones(3))[: len(values)] == 3)
    return np.asarray(has_run | (so_far > np.maximum(0.1 * (np.abs(values) > 0).cumsum(), 2)))


def _filled(values: Values, season: int) -> Values:
    """From the season before, or else from the step before."""
    if not np.isnan(values).any():
        return values
    column = pd.Series(values)
    return np.asarray(column.groupby(np.arange(len(values)) % season).ffill().ffill().fillna(0))


def _known(series: Series, scale: Scale, flags: list[bool]) -> Floats:
    """In the series' own deviations, with one more row for times that nothing is known of."""
    if not flags:
        return np.empty((1, 0), np.float32)
    rows = pd.DataFrame(np.vstack([series.known, np.full(len(flags), np.nan)]))
    rows = rows.fillna({place: 0 for place, is_flag in enumerate(flags) if is_flag}).ffill().bfill().fillna(0)
    deviations = np.array(scale.known_deviations)
    units = np.where(flags, 1, np.where(deviations > 0, deviations, np.abs(rows.iloc[0]) / 4 + 1e-9))
    return np.asarray((rows - rows.iloc[0] * ~np.array(flags)) / units, np.float32)

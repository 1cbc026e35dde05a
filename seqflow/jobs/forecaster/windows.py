"""Windows are cut on demand from one copy of the data, so memory never grows with data times window."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seqflow.jobs.forecaster.framing import Frame, Scale
from seqflow.jobs.forecaster.holidays import holiday_flags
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
        known = [_known(one, frame.flags) for one in panel.series]
        self.known, self.known_lengths = np.concatenate(known), np.array([len(rows) for rows in known])
        self.known_offsets = self.known_lengths.cumsum() - self.known_lengths
        deviations, firsts = np.array([scale.known_deviations for scale in scales]), self.known[self.known_offsets]
        self.known_units = np.where(frame.flags, 1, np.where(deviations > 0, deviations, np.abs(firsts) / 4 + 1e-9))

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

    def inputs(self, series: Whole, positions: Whole, by_holiday: bool = False) -> Values:
        """As they were given, and then the holidays' flags: (*positions.shape, inputs)"""
        frame = self.frame
        rows = self.known.take(self.known_offsets[series] + np.minimum(positions, self.known_lengths[series] - 1), 0)
        if not frame.holidays:
            return np.asarray(rows, float)
        names, steps = frame.holiday_names * by_holiday, self.starts[series] + positions
        flags = holiday_flags(frame.holidays, names, self.panel.calendar, steps)
        return np.asarray(np.concatenate([rows, flags], -1), float)

    def _fill_inputs(self, known: Floats, series: Whole, positions: Whole) -> None:
        frame, flags, rows = self.frame, np.array(self.frame.flags, bool), self.inputs(series, positions)
        known[..., : frame.given], own = rows, rows[..., : len(flags)]
        # A price tells by how it differs from the window's.
        usual = own[:, : frame.window].mean(1, keepdims=True) * ~flags
        known[..., : len(flags)] = ((own - usual) / self.known_units[series]).clip(-6, 6)
        if frame.yearly:
            years = (self.starts[series] + positions) / self.panel.calendar.steps_a_year % 1
            angles = (2 * np.pi * years).astype(np.float32)[..., None] * np.array([1, 2], np.float32)
            known[..., frame.given :] = np.concatenate([np.sin(angles), np.cos(angles)], 2)

    def future(self, origins: Origins, steps: int, filled: bool = False, ends: Whole | None = None) -> Values:
        """What happened. NaN where nothing was observed, and from each series' place in `ends` on."""
        series, ahead = origins.series[:, None], origins.positions[:, None] + np.arange(steps)
        values = (self.filled if filled else self.observed).take(self.offsets[series] + ahead, mode="clip")
        return np.where((ahead >= 0) & (ahead < (self.lengths if ends is None else ends)[series]), values, np.nan)

    def between(self, firsts: Origins, ends: Whole) -> Values:
        """A row from each of `firsts` up to its end, and then NaN."""
        counts = ends - firsts.positions
        return np.where(np.arange(counts.max()) < counts[:, None], self.future(firsts, int(counts.max())), np.nan)

    def first_seen(self, series: Whole, ends: Whole, count: int) -> Whole:
        """Where the last `count` values before each end start: at one that was observed."""
        return np.asarray(self._latest_seen[self.offsets[series] + np.maximum(ends - count, 0)] - self.offsets[series])

    @cached_property
    def _latest_seen(self) -> Whole:
        return np.maximum.accumulate(np.arange(len(self.observed), dtype=np.int32) * np.isfinite(self.observed))

    def batches(self, origins: Origins, steps: int) -> Iterator[tuple[Origins, Windows]]:
        size = max(_BATCH_VALUES // ((self.frame.context_length + 2 * steps) * (1 + self.frame.inputs)), 1)
        for first in range(0, len(origins.series), size):
            batch = origins.take(slice(first, first + size))
            yield batch, self.windows(batch, steps)

    def training_origins(self, ends: Whole, steps: int, most: int) -> Origins:
        """Of the windows whose targets lie before `ends`. Only where series are short are they padded."""
        frame = self.frame
        first = np.maximum(np.minimum(frame.window, ends - 2 * steps), frame.least_history)
        first = np.where(ends >= frame.window + steps, np.minimum(frame.window, np.maximum(first, ends // 2)), first)
        if np.mean(self.lengths < frame.window + steps) > 0.1:  # so it learns from padded windows as it will meet them
            first = np.minimum(first, frame.least_history)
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
    # In a short series, two in a row are as many as there has been time for.
    has_run |= np.logical_or.accumulate(is_negative & np.append(False, is_negative[:-1])) & (
        np.arange(len(values)) < 40
    )
    return np.asarray(has_run | (so_far > np.maximum(0.1 * (np.abs(values) > 0).cumsum(), 2)))


def _filled(values: Values, season: int) -> Values:
    """From the season before, or else from the step before."""
    if not np.isnan(values).any():
        return values
    column = pd.Series(values)
    return np.asarray(column.groupby(np.arange(len(values)) % season).ffill().ffill().fillna(0))


def _known(series: Series, flags: list[bool]) -> Floats:
    """Without gaps, and with one more row for times that nothing is known of: flags are off, and the rest stay."""
    if not flags:
        return np.empty((1, 0), np.float32)
    rows = np.vstack([series.known, np.full(len(flags), np.nan, np.float32)])
    is_known = np.isfinite(rows)
    latest = np.maximum.accumulate(np.where(is_known, np.arange(len(rows))[:, None], is_known.argmax(0)))
    return np.nan_to_num(np.where(flags, rows, np.take_along_axis(rows, latest, 0)))

"""What the members that fit each series by itself have in common. They keep no parameters, and fit when asked."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from seqflow.base.files import read_json, write_json
from seqflow.base.progress import check_wanted
from seqflow.base.settings import Settings
from seqflow.core.member import FitContext, Fitted, Member
from seqflow.jobs.forecaster.decomposition import mean_of
from seqflow.jobs.forecaster.effects import Effects
from seqflow.jobs.forecaster.panel import Values
from seqflow.jobs.forecaster.prepared import Prepared
from seqflow.jobs.forecaster.request import Request
from seqflow.jobs.forecaster.sampling import of_some_series
from seqflow.jobs.forecaster.splitting import Origins
from seqflow.jobs.forecaster.stretches import Stretches
from seqflow.jobs.forecaster.windows import History
from seqflow.sources.calendars import Whole

FEWEST_FITTED = 3
"""A series with fewer values gets their mean."""
MOST_VALUES = 1_500_000
"""To fit to in one backtest. A larger panel is judged on a sample."""
_BATCH, _SERIES_FOR_EFFECTS = 128, 300
_CLOSED = 0.15
"""What sold in a step whose inputs leave less than this share of the usual says nothing of the others."""


@dataclass
class LocalMember(Member):
    effects: Effects | None = None

    def forecast(self, stretches: Stretches, history: History, steps: int) -> Values:
        """(origins, steps), for series without known inputs."""
        raise NotImplementedError

    @classmethod
    def fit(cls, data: Prepared, settings: Settings, context: FitContext) -> Fitted:
        return cls().backtested(data)

    def backtested(self, data: Prepared) -> Fitted:
        fits = [replace(self, effects=_effects(data.history, ends)) for ends in (data.training_ends, *data.refit_ends)]
        most = MOST_VALUES // int(np.minimum(data.panel.lengths, data.frame.fitted_length).mean())
        return data.backtested(fits, lambda member, request: of_some_series(member.predict, request, most))

    def predict(self, inputs: Request) -> Values:
        history, steps = inputs.history, inputs.steps
        found = np.empty((len(inputs.origins.series), steps))
        for rows, series, firsts, stretches in _batches(inputs):
            check_wanted()
            unit, shift = _unit_and_shift(training := stretches.training)
            columns, positions = stretches.columns, stretches.positions
            ahead, factors = (positions[:, None] + np.arange(steps), columns[:, None]), 1.0
            values = stretches.values / unit
            if self.effects:
                given = _inputs(history, series, firsts, len(values) + steps)
                every = self.effects.factors(training / unit + shift, given, history.frame.short_season)
                past, factors = every[: len(values)], every[ahead]
                is_closed = (past < _CLOSED) & (np.arange(len(past)) > 0)[:, None] & (values < _CLOSED / 2)
                values = np.where(is_closed, np.nan, (values + shift) / past - shift)
            with np.errstate(all="ignore"):  # a model that blows up has an infinite cost, and loses
                own = self.forecast(stretches._replace(values=values), history, steps)
            means = (np.nancumsum(values, 0) / np.isfinite(values).cumsum(0))[positions - 1, columns]
            is_fitted = (np.isfinite(training).sum(0) >= FEWEST_FITTED) & (np.nanmax(values, 0) > np.nanmin(values, 0))
            own = np.where(is_fitted[columns, None] & np.isfinite(own), own, means[:, None])
            found[rows] = ((own + shift[columns, None]) * factors - shift[columns, None]) * unit[columns, None]
        return found

    def save(self, folder: Path) -> None:
        write_json(folder / f"{self.name}.json", asdict(self))

    @classmethod
    def load(cls, folder: Path, device: str) -> Self:
        about = read_json(folder / f"{cls.name}.json")
        return cls(**about | {"effects": about["effects"] and Effects(**about["effects"])})


def _batches(request: Request) -> Iterator[tuple[Whole, Whole, Whole, Stretches]]:
    """Rows of the request; the series and the first position of each stretch; and the stretches, of like lengths."""
    history, (series, positions) = request.history, request.origins
    learnt = positions if request.learnt is None else request.learnt[series]
    (series, learnt), columns = np.unique([series, learnt], axis=1, return_inverse=True)
    firsts, ends = history.first_seen(series, learnt, history.frame.fitted_length), np.zeros_like(learnt)
    np.maximum.at(ends, columns, positions)
    order = np.argsort(ends - firsts, kind="stable")
    places = np.argsort(order)[columns]
    by_place = np.argsort(places, kind="stable")
    batches = np.split(by_place, places[by_place].searchsorted(np.arange(_BATCH, len(order), _BATCH)))
    for start, rows in zip(range(0, len(order), _BATCH), batches, strict=True):
        own = order[start : start + _BATCH]
        values = history.between(Origins(series[own], firsts[own]), ends[own]).T
        origins = places[rows] - start, positions[rows] - firsts[columns[rows]]
        yield rows, series[own], firsts[own], Stretches(np.ascontiguousarray(values), (learnt - firsts)[own], *origins)


def _unit_and_shift(values: Values) -> tuple[Values, Values]:
    """Effects multiply. Far from zero that is much like adding, so a signed series is shifted there first."""
    unit = mean_of(np.abs(values))
    unit = np.where(unit > 0, unit, 1)
    least, most = np.nanmin(values, 0) / unit, np.nanmax(values, 0) / unit
    return unit, (least < 0) * np.where((values < 0).mean(0) > 0.05, 2 * (most - least) - least, -least)


def _inputs(history: History, series: Whole, firsts: Whole, length: int) -> Values:
    return history.inputs(series, firsts + np.arange(length)[:, None], by_holiday=True)


def _effects(history: History, ends: Whole) -> Effects | None:
    if not history.frame.given:
        return None
    series = np.flatnonzero(ends)
    series = series[:: -(-len(series) // _SERIES_FOR_EFFECTS)]
    firsts = history.first_seen(series, ends[series], history.frame.fitted_length)
    values = history.between(Origins(series, firsts), ends[series]).T
    unit, shift = _unit_and_shift(values)
    return Effects.fit(values / unit + shift, _inputs(history, series, firsts, len(values)), history.frame.short_season)


def without_effects(history: History, series: Whole, count: int) -> Values:
    """The last values of those series as they would have been with usual inputs, in any unit: (count, series)"""
    ends = history.lengths[series]
    values = history.between(Origins(series, ends - count), ends).T
    if not history.frame.given:
        return values
    unit, shift = _unit_and_shift(values)
    values, season = values / unit + shift, history.frame.short_season
    given = history.inputs(series, np.maximum(ends + np.arange(-count, 0)[:, None], 0), by_holiday=True)
    return values / Effects.fit(values, given, season).factors(values, given, season)

"""From series to the rows that `predict` gives."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from seqflow.base.errors import InputError, did_you_mean
from seqflow.base.progress import log
from seqflow.jobs.forecaster.aggregation import SPREAD_LEVELS, total
from seqflow.jobs.forecaster.config import Forecasting
from seqflow.jobs.forecaster.data import Layout
from seqflow.jobs.forecaster.known_ranges import unusual_inputs
from seqflow.jobs.forecaster.panel import Panel, Series, Values
from seqflow.jobs.forecaster.request import Request
from seqflow.sources.headers import name_key
from seqflow.sources.writing import Moment

if TYPE_CHECKING:
    from seqflow.jobs.forecaster.predictor import Forecaster

MAX_FORECASTS = 50_000_000
FIELDS = {"series": str, "time": str, "forecast": float, "lower": float, "upper": float}
EVERYTHING = "all"

Row = dict[str, Any]


class Asked(NamedTuple):
    panel: Panel
    layout: Layout
    """That knows each series' ids."""


def id_fields(layout: Layout) -> dict[str, str]:
    """For each id column, its name in an answer. A lone one called series is that field already."""
    columns = layout.reading.series
    if [*map(name_key, columns)] == ["series"] and len(layout.reading.target) == 1:
        return {}
    return {column: f"{column}_id" if name_key(column) in (*FIELDS, "quantiles") else column for column in columns}


def answers(model: "Forecaster", asked: Asked, options: Forecasting) -> Iterator[Row]:
    panel, steps = asked.panel, options.horizon or model.frame.horizon
    if steps * len(panel.series) > MAX_FORECASTS:
        raise InputError(f"That is over {MAX_FORECASTS:,} forecasts, the limit. Lower --horizon.")
    _check_plan(model, panel, steps, options)
    groups = _groups(asked, options.total_by, steps) if options.total_by else {}
    if groups:
        panel = Panel(panel.calendar, [one for _, parts in groups.values() for one in parts])
    for note in cautions(model, panel, steps):
        log.warning(note)
    if groups:
        yield from _totals(model, panel, groups, steps, options.quantiles)
        return
    found = model.forecast(Request.from_the_end(model.history(panel), steps), options.quantiles)
    fields = id_fields(asked.layout)
    for one, own in zip(panel.series, found.swapaxes(0, 1), strict=True):
        ids = asked.layout.ids_of(one.name)
        named = {field: ids[column] for column, field in fields.items()}
        yield from _rows(panel, one, one.name, named, _rounded(own), options.quantiles)


def _rounded(answer: Values) -> Values:
    """To six digits of the series' spread, or of its size: more would be noise."""
    size = np.abs(answer[:3]).max() or 1
    return np.round(answer, 5 - math.floor(math.log10(min(size, 10 * (answer[2] - answer[1]).max() or size)))) + 0


def _rows(panel: Panel, last: Series, name: str, ids: Row, answer: Values, levels: list[float]) -> Iterator[Row]:
    times, keys = panel.calendar.written(last.end + np.arange(answer.shape[1]), last.name), list(map(str, levels))
    for time, (forecast, lower, upper, *quantiles) in zip(times, answer.T.tolist(), strict=True):
        row = {"series": name, "time": Moment(time) if isinstance(time, str) else time}
        row |= {"forecast": forecast, "lower": lower, "upper": upper} | ids
        yield row | {"quantiles": dict(zip(keys, quantiles, strict=True))} if levels else row


Groups = dict[str, tuple[Row, list[Series]]]
"""By name: the ids that a total's parts share, and the parts."""


def _groups(asked: Asked, given: list[str], steps: int) -> Groups:
    layout, fields, columns = asked.layout, id_fields(asked.layout), []
    by_key = {name_key(column): column for column in layout.reading.series}
    for name in given:
        if name_key(name) not in (*by_key, EVERYTHING):
            raise InputError(
                f'The model has no id column "{name:.40}".{did_you_mean(name, by_key.values())} --total-by takes '
                f"{', '.join(by_key.values())}{' or ' * bool(by_key)}{EVERYTHING}."
            )
        columns += [by_key[name_key(name)]] if name_key(name) in by_key else []
    found = defaultdict(list)
    for one in asked.panel.series:
        ids = layout.ids_of(one.name)
        # Targets of one table may be in different units, and are never added up across its ids.
        target = one.name.removeprefix("/".join(ids.values()) + "/") if ids and len(layout.reading.target) > 1 else ""
        found[tuple(ids[column] for column in columns), target].append(one)
    groups, apart, common = Groups(), [], asked.panel.common_end
    for (cells, target), parts in found.items():
        # Whole numbers need be no shared clock, and then each total has an end of its own.
        end = common or Counter(one.end for one in parts).most_common(1)[0][0]
        apart += [one.name for one in parts if one.end + steps <= end]
        for one in (one for one in parts if one.end > end):
            last, usual = asked.panel.calendar.written([one.end - 1, end - 1])
            raise InputError(
                f"A total's parts must be forecast for the same times, and {one.name} runs to {last} where most end "
                f"at {usual}.\nGive a --file in which they end together."
            )
        named = {fields[column]: cell for column, cell in zip(columns, cells, strict=True) if column in fields}
        name = "/".join(filter(None, [*(cells or [EVERYTHING]), target]))
        if parts := [one.up_to(end) for one in parts if one.end + steps > end]:
            groups[name + " " * (name in groups)] = named, parts
    if apart:
        log.warning(f"Series that ended long before the rest are left out of the totals: {_some(apart)}.")
    if len(layout.reading.target) > 1 and not layout.reading.series:
        log.warning(f"The total adds up the columns {', '.join(layout.reading.target)}, which must share a unit.")
    return groups


def _totals(model: "Forecaster", panel: Panel, groups: Groups, steps: int, levels: list[float]) -> Iterator[Row]:
    history = model.history(panel)
    tails, first = model.intervals["model"].kinds[0].tails, 0
    found = model.forecast(Request.from_the_end(history, steps), [*tails, *levels, *SPREAD_LEVELS])
    for name, (ids, parts) in groups.items():
        places, first = np.arange(first, first + len(parts)), first + len(parts)
        answer = _rounded(total(history, places, np.delete(found[:, places], [1, 2], 0), [*tails, *levels]))
        answer[0] = np.sum([_rounded(found[:, place])[0] for place in places], 0).round(
            10
        )  # of the parts as they are shown
        answer[1], answer[2] = np.minimum(answer[1], answer[0]), np.maximum(answer[2], answer[0])
        yield from _rows(panel, parts[0], name, ids, answer, levels)


def _check_plan(model: "Forecaster", panel: Panel, steps: int, options: Forecasting) -> None:
    plan = np.concatenate([one.known[len(one.values) :] for one in panel.series])
    # An empty flag is off, but an empty price is unknown.
    is_lacking = ~np.isfinite(plan).any(0) & (np.logical_not(model.frame.flags) | (not len(plan)))
    if is_lacking.any() and not options.assume_usual:
        titles = dict.fromkeys(np.array(model.layout.input_titles)[is_lacking])
        raise InputError(
            f"This model needs {', '.join(titles)} for the {steps} steps ahead, and no row "
            "has that.\nGive a --file that ends with those rows, with the target left empty. "
            "Or add --assume-usual, for flags that are off and values that stay as they are."
        )
    unusual = (
        [] if options.extrapolate else list(unusual_inputs(panel, steps, model.ranges, model.layout, model.recent))
    )
    if unusual:
        more = f" So it is for {len(unusual) - 1:,} more series." * (len(unusual) > 1)
        raise InputError(f"{unusual[0]}{more}\nCheck its unit. If the value is right, add --extrapolate.")


def cautions(model: "Forecaster", panel: Panel, steps: int) -> list[str]:
    notes, frame = [], model.frame
    if short := [one.name for one in panel.series if len(one.values) < frame.least_history]:
        notes.append(f"Series with under {frame.least_history} points get a rough forecast: {_some(short)}.")
    newest = max(one.end for one in panel.series) if panel.calendar.unit != "number" else -math.inf
    if ended := [one.name for one in panel.series if one.end + steps <= newest]:
        notes.append(f"Series that end long before the others are continued from their own last time: {_some(ended)}.")
    if steps > model.tested_steps:
        notes.append(
            f"The model could be tested only up to step {model.tested_steps}. Later steps carry it on, and their "
            "intervals are a guess."
        )
    if frame.flags and (unknown := sum(len(one.known) < len(one.values) + steps for one in panel.series)):
        notes.append(
            f"Series whose --known columns do not reach {steps} steps ahead: {unknown:,}. Beyond their rows, "
            "flags are taken to be off, and the rest to stay as they are."
        )
    return notes


def _some(names: list[str]) -> str:
    return f"{len(names):,} ({', '.join(names[:5])}{' and more' * (len(names) > 5)})"

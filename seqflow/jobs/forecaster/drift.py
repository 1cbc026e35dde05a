"""Whether new series carry the champion's on. A promotion or a new product does; a change of unit does not."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from seqflow.core.contest import shrinkage
from seqflow.jobs.forecaster.panel import Panel, Series, Values, series_key
from seqflow.jobs.forecaster.request import Request
from seqflow.jobs.forecaster.splitting import FEWEST_POINTS

if TYPE_CHECKING:
    from seqflow.jobs.forecaster.predictor import Forecaster

MOST_LOST = 0.15
"""The share of series that may go at once, and of the values in common that may be revised."""
OFF_SCALE, FAR_OFF = 20, 5
"""How many times its largest value a series may reach, and how many times off its forecast most new values may be."""
_MOST_FORECAST = 300

Pairs = list[tuple[Series, Series]]
"""What the champion has kept of a series, and that series as it is now."""


def data_concerns(panel: Panel, champion: "Forecaster") -> Iterator[str]:
    now, calendar = {series_key(one.name): one for one in panel.series}, panel.calendar
    newest = max(one.end for one in champion.recent.series)
    current = [one for one in champion.recent.series if calendar.unit == "number" or newest - one.end < FEWEST_POINTS]
    lost = [one.name for one in current if series_key(one.name) not in now]
    if len(lost) > max(MOST_LOST * len(current), 1) or 2 * len(lost) >= len(current):
        yield f"{len(lost):,} of the champion's {len(current):,} series are missing, such as {', '.join(lost[:3])}"
    else:
        yield from shrinkage(int(panel.lengths.sum()), champion.lineage.points, "points")

    windows = (
        kept.last(champion.frame.context_length + champion.frame.short_season) for kept in champion.recent.series
    )
    pairs = [(kept, now[key]) for kept in windows if (key := series_key(kept.name)) in now]
    if not champion.layout.reading.time:  # rows may have dropped off the top, so no two are known to be the same
        yield from _other_level([(kept.values, one.values[-len(kept.values) :]) for kept, one in pairs], "values")
    elif (end := max(one.end for one in panel.series)) < newest:
        ours, theirs = calendar.written([end - 1, newest - 1])
        yield f"the data ends at {ours}, and the champion's at {theirs}"
    elif pairs := [(kept, one) for kept, one in pairs if one.start < kept.end <= one.end] or pairs:
        yield from next(filter(None, (list(check(pairs, champion)) for check in _CHECKS)), [])


def _revised(pairs: Pairs, champion: "Forecaster") -> Iterator[str]:
    """A series' last value is often corrected, and any may be revised a little."""
    shared = [(one.at(kept.start, kept.end - 1), kept.values[:-1]) for kept, one in pairs]
    new, old = (np.concatenate(side) for side in zip(*shared, strict=True))
    new, old = (values[np.isfinite(new) & np.isfinite(old)] for values in (new, old))
    if len(old) < 3:  # such as an export of only the latest period
        yield from _other_level([(kept.values, one.values) for kept, one in pairs], "values")
        return
    change = np.abs(new - old)
    differs = change > 0.1 * np.maximum(np.abs(new), np.abs(old))
    if differs.sum() > max(MOST_LOST * len(old), 2) or change.sum() > np.abs(old).sum():
        row = int(change.argmax())
        yield (
            f"{differs.sum():,} of the last {len(old):,} values that the champion learnt have changed, as from "
            f"{old[row]:,.6g} to {new[row]:,.6g}"
        )


def _off_scale(pairs: Pairs, champion: "Forecaster") -> Iterator[str]:
    """In a large panel some small series always jumps, so those that do must outweigh the rest."""
    jumps, total = [], 0.0
    for kept, one in pairs:
        old, new = np.split(np.nan_to_num(np.abs(one.values)), [max(kept.end - 1 - one.start, 0)])
        total += new.sum()
        if np.count_nonzero(old) >= FEWEST_POINTS and new.max(initial=0) > OFF_SCALE * old.max():
            jumps.append((new.max(), old.max(), one.name))
    steps = max(float(np.mean([one.end - kept.end for kept, one in pairs])), 1)
    if jumps and sum(size for size, *_ in jumps) > total / steps / 2:
        new, old, name = max(jumps)
        yield (
            f"{len(jumps):,} series have new values of over {OFF_SCALE} times their largest so far, such as {name} "
            f"with {new:,.0f} after at most {old:,.6g}"
        )


def _far_from_forecast(pairs: Pairs, champion: "Forecaster") -> Iterator[str]:
    """Most new values are many times what the champion forecast, or a small part of it, as no past error explains."""
    grown = [(kept, one) for kept, one in pairs if one.start + FEWEST_POINTS <= kept.end < one.end]
    grown = grown[:: -(-len(grown) // _MOST_FORECAST) or 1]
    if not grown:
        return
    steps = min(max(one.end - kept.end for kept, one in grown), 4 * champion.frame.horizon)
    # With the promotions and prices that came, where the champion takes those.
    series = [
        kept._replace(known=one.known[kept.start - one.start :])
        if one.start <= kept.start and one.known.shape[1] == kept.known.shape[1]
        else kept
        for kept, one in grown
    ]
    history = champion.history(Panel(champion.recent.calendar, series))
    forecast, _, upper = champion.forecast(request := Request.from_the_end(history, steps))
    actual = np.array([one.at(kept.end, kept.end + steps) for kept, one in grown])
    flags = history.windows(request.origins, steps).known[:, champion.frame.window :, champion.frame.flag_places]
    actual[(flags[:, :steps] > 0).any(2) & (actual > forecast)] = np.nan  # a promotion may do far more than the last
    pasts = [one.values[: kept.end - one.start] for kept, one in grown]
    least, most = (np.array([extreme(past) for past in pasts])[:, None] for extreme in (np.nanmin, np.nanmax))
    count = int(np.isfinite(actual).sum())
    factor, sizes = FAR_OFF if count > 3 else OFF_SCALE, np.sort(np.abs([actual, forecast]), 0)
    is_unusual = (np.abs(actual - forecast) > 3 * (upper - forecast)) & (least != 0)
    is_off = (sizes[1] > factor * sizes[0]) & (is_unusual | (actual < least) | (actual > 2 * most))
    if is_off.sum() > count / 2:
        yield (
            f"{is_off.sum():,} of the {count:,} new values are over {factor} times off the champion's forecast: they "
            f"average {actual[is_off].mean():,.6g}, where it expected {forecast[is_off].mean():,.6g}"
        )


def _other_inputs(pairs: Pairs, champion: "Forecaster") -> Iterator[str]:
    """Such as prices that are in cents from some row on."""
    alike = [(kept, one) for kept, one in pairs if one.known.shape[1] == kept.known.shape[1]]
    for place in (place for place, is_flag in enumerate(champion.frame.flags) if not is_flag):
        parts = [np.split(one.known[:, place].astype(float), [max(kept.end - one.start, 0)]) for kept, one in alike]
        yield from _other_level([(old, new) for old, new in parts if (old > 0).all()], "--known values")


def _other_level(parts: list[tuple[Values, Values]], what: str) -> Iterator[str]:
    """parts: each series' old values and its new ones."""
    sizes = [[np.abs(values[np.isfinite(values)]) for values in part] for part in parts]
    ratios = [new.mean() / old.mean() for old, new in sizes if len(new) and old.sum()]
    if ratios and not 1 / FAR_OFF < (ratio := float(np.median(ratios))) < FAR_OFF:
        yield f"the new {what} are {ratio:,.4g} times the size of those that the champion learnt"


_CHECKS = (_revised, _off_scale, _other_inputs, _far_from_forecast)
"""Only the first that finds something is reported, since one fault trips several."""

"""Planned inputs far from any that were learnt, such as prices in cents. A model would answer them with nonsense."""

from collections.abc import Iterator

import numpy as np

from seqflow.jobs.forecaster.data import Layout
from seqflow.jobs.forecaster.panel import Panel

SPANS, TIMES = 3, 10
"""How many of its range's widths an input may lie outside it, and how many times a series' own values."""

Ranges = list[list[float]]
"""The least and the greatest value of each input."""


def ranges_of(panel: Panel) -> Ranges:
    known = np.concatenate([one.known[: len(one.values)] for one in panel.series]).astype(float)
    return list(np.nan_to_num([np.fmin.reduce(known), np.fmax.reduce(known)]).T.tolist())


def unusual_inputs(panel: Panel, steps: int, ranges: Ranges, layout: Layout, kept: Panel) -> Iterator[str]:
    """A sentence for each such value. `kept` is what the model has of each series."""
    titles = layout.input_titles
    low, high = np.reshape(ranges, (-1, 2)).T
    margin = SPANS * np.where(high > low, high - low, np.maximum(np.abs(high), high == 0))
    learnt = {one.name: one.known[: len(one.values)] for one in kept.series}
    for one in panel.series if titles else ():
        plan, own = one.known[len(one.values) :][:steps], learnt.get(one.name, np.array([low, high]))
        least, most = np.fmin.reduce(own), np.fmax.reduce(own)
        # A price is never zero, so its unit shows in a ratio. Among the odd zero, one more is no surprise.
        is_price = (own > 0).sum(0) >= 0.95 * np.isfinite(own).sum(0).clip(1)
        lowest = np.fmin.reduce(np.where(own > 0, own, np.nan))
        is_off = is_price & ((plan > TIMES * most) | (plan < lowest / TIMES)) & (plan != least)
        for row, place in np.argwhere(is_off | (plan > high + margin) | (plan < low - margin))[:1]:
            [time] = panel.calendar.written([one.end + row], one.name)
            yield (
                f'Column "{titles[place]}" is {plan[row, place]:g} for {one.name} at {time}, far from what the model '
                f"learnt: {least[place]:g} to {most[place]:g}."
            )

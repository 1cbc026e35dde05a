"""Stretches of series as one array, for the members that fit each series by itself."""

from typing import NamedTuple

import numpy as np

from seqflow.jobs.forecaster.panel import Flags, Values
from seqflow.sources.calendars import Whole


class Stretches(NamedTuple):
    """Parameters are fitted once, to the start of each. Only the states are carried on to its origins."""

    values: Values
    """(time, stretches), of about unit size. NaN is a gap, or lies past a stretch's end."""
    learnt: Whole
    """(stretches,): how many of its values may be fitted to."""
    columns: Whole
    positions: Whole
    """These two: (origins,)"""

    @property
    def training(self) -> Values:
        times = np.arange(self.learnt.max())[:, None]
        return np.where(times < self.learnt, self.values[: len(times)], np.nan)

    @property
    def is_positive(self) -> Flags:
        return np.asarray(~(self.training <= 0).any(0))

    def origins_by_position(self) -> dict[int, Whole]:
        order = np.argsort(self.positions, kind="stable")
        positions, firsts = np.unique(self.positions[order], return_index=True)
        return dict(zip(positions.tolist(), np.split(order, firsts[1:]), strict=True))

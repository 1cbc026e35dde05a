"""What a forecaster's member is asked."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from seqflow.jobs.forecaster.panel import Values
from seqflow.jobs.forecaster.splitting import Origins
from seqflow.jobs.forecaster.windows import History, Windows
from seqflow.sources.calendars import Whole


class Request(NamedTuple):
    """It answers with (origins, steps)."""

    history: History
    origins: Origins
    steps: int
    learnt: Whole | None = None
    """For each series, how far a member that fits it when asked may learn it. By default, up to each origin."""

    @classmethod
    def from_the_end(cls, history: History, steps: int) -> "Request":
        return cls(history, Origins(np.arange(len(history.lengths)), history.lengths), steps)

    def take(self, rows: Whole) -> "Request":
        return self._replace(origins=self.origins.take(rows))

    def by_window(self, forecast: Callable[[Windows], Values]) -> Values:
        """For a member that reads a window. Steps past those that it gives at once are fed back."""
        batches = self.history.batches(self.origins, self.steps)
        return np.vstack([windows.fed_back(forecast, self.steps) for _, windows in batches])

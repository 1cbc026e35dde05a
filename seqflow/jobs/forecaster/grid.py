"""Putting rows in their places on the calendar."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from seqflow.base.errors import InputError
from seqflow.jobs.forecaster.config import SeriesReading
from seqflow.jobs.forecaster.panel import Panel, Series, Values
from seqflow.sources.calendars import Calendar, Whole

MAX_POINTS = 100_000_000
_MOST_ZEROS_A_ROW, _FEW_POINTS = 500, 500_000


@dataclass
class Grid:
    source: str
    reading: SeriesReading
    notes: list[str]
    calendar: Calendar
    names: list[str]
    targets: list[str]
    takes_plans: bool
    """Whether a series may have only its known future, because a model has its past."""

    def combined(self, owners: Whole, steps: Whole, values: Values, known: Any) -> tuple[Whole, Whole, Values, Any]:
        """In order, with one row for each series and time."""
        order = np.lexsort((steps, owners))
        owners, steps, values, known = owners[order], steps[order], values[order], known[order]
        is_first = np.append(True, (np.diff(owners) != 0) | (np.diff(steps) != 0))
        if is_first.all():
            return owners, steps, values, known
        rule, groups = self.reading.repeats, pd.DataFrame(values).groupby(is_first.cumsum())
        differing = np.flatnonzero(is_first)[(groups.max() > groups.min()).any(axis=1).to_numpy()]
        shown = ", ".join(map(str, self.calendar.written(steps[differing[:3]]))) + " and more" * (len(differing) > 3)
        sizes, few = groups.size().to_numpy(), max(0.03 * is_first.sum(), 2)
        # A file that was pasted twice has each row twice. A list of sales of one each has any number.
        if rule == "auto" and (len(differing) > few or (sizes > 2).sum() > few):
            raise InputError(
                f"In {self.source}, {(sizes > 1).sum():,} times have several rows, such as "
                f"{self.calendar.written(steps[~is_first][:1])[0]}.\n"
                "If they are of different series, name the column that says which with --series. "
                "To combine them, add --repeats sum, mean or last."
            )
        rule = "mean" if rule == "auto" else rule
        note = f"Rows that repeat a time: {(~is_first).sum():,}."
        if len(differing):
            note += f" Where their values differ ({shown}), the {rule} was taken (--repeats)."
        self.notes.append(note)
        values = (groups.sum(min_count=1) if rule == "sum" else getattr(groups, rule)()).to_numpy()
        known = pd.DataFrame(known).groupby(is_first.cumsum()).max().to_numpy(np.float32)
        return owners[is_first], steps[is_first], values, known.reshape(len(values), -1)

    def panel(self, owners: Whole, steps: Whole, values: Values, known: Any) -> Panel:
        is_observed = np.isfinite(values).any(1)
        if not is_observed.any() and not self.takes_plans:
            raise InputError(f"{self.source} has no value in {', '.join(self.targets)}. Check --target.")
        bounds = np.searchsorted(owners, np.arange(len(self.names) + 1))
        last = int(steps[is_observed].max(initial=steps.min() - 1))
        spans = steps[bounds[1:] - 1] - steps[bounds[:-1]] + 1
        are_zero = self._absent_are_zero(owners, steps, values)
        if are_zero:  # also after a series' last row, for as long as the others go on
            spans = np.maximum(spans, last - steps[bounds[:-1]] + 1)
        self._limit(spans, steps, are_zero)
        series, gaps, zeros, empty = [], [steps[:0]], 0, []
        for name, first, end, span in zip(self.names, bounds, bounds[1:], spans, strict=False):
            start, rows = int(steps[first]), steps[first:end] - steps[first]
            grid = np.full((len(self.targets), span), np.nan)
            inputs = np.full((span, known.shape[1]), np.nan, np.float32)
            if are_zero:
                grid[:, : max(last - start + 1, 0)] = 0
                zeros += max(last - start + 1, 0) - int((steps[first:end] <= last).sum())
            grid[:, rows], inputs[rows] = values[first:end].T, known[first:end]
            for target, column in zip(self.targets, grid, strict=True):
                title = "/".join([name, target] if self.reading.series and len(self.targets) > 1 else [name or target])
                if len(seen := np.flatnonzero(np.isfinite(column))):
                    series.append(Series(title, start, column, inputs).between(int(seen[0]), int(seen[-1]) + 1))
                    gaps.append(series[-1].start + np.flatnonzero(np.isnan(series[-1].values)))
                elif self.takes_plans:
                    series.append(Series(title, start, column[:0], inputs))
                else:
                    empty.append(title)
        self._say(np.concatenate(gaps), zeros, empty)
        return Panel(self.calendar, series)

    def _limit(self, spans: Whole, steps: Whole, are_zero: bool) -> None:
        most = max(_MOST_ZEROS_A_ROW * len(steps), _FEW_POINTS) if are_zero else 20 * len(steps)
        most = min(most, MAX_POINTS // len(self.targets))
        if (count := spans.sum(dtype=float)) > most:
            first, last = self.calendar.written([steps.min(), steps.max()])
            raise InputError(
                f"{self.source} has {len(steps):,} rows for {count:,.0f} steps ({self.calendar.name}, "
                f"{first} to {last}). The limit for so many rows is {most:,}.\n"
                "Check the first and the last time, or gather rows into longer steps, as in: --frequency day"
            )

    def _absent_are_zero(self, owners: Whole, steps: Whole, values: Values) -> bool:
        """A sales ledger has no row for a day without sales. It shows in many scattered gaps, and never a 0."""
        settled = self.reading
        scattered = np.mean(np.append(np.diff(steps)[np.diff(owners) == 0] > 1, False))
        are_sales = np.mean(values < 0) < 0.1 < np.mean(values > 0)
        if settled.absent != "auto" or not scattered or (values == 0).any() or not are_sales:
            return settled.absent == "zero"
        least = values[values > 0].min()  # the odd return does not count
        are_counts = least == 1 and bool(np.all(np.nan_to_num(values) % 1 == 0))
        if (are_counts and scattered > 0.01) or (settled.repeats == "sum" and scattered > 0.05):
            self.reading = self.reading.model_copy(update={"absent": "zero"})
        elif scattered > 0.1 and least < 0.35 * np.nanmedian(values):
            raise InputError(
                f"In {self.source}, {scattered:.0%} of rows are followed by times that have none, and no value "
                "is 0.\nIf no row means nothing happened, add --absent zero. If it means not known, add "
                "--absent missing."
            )
        return self.reading.absent == "zero"

    def _say(self, gaps: Whole, zeros: int, empty: list[str]) -> None:
        notes = self.notes
        if len(gaps):
            distinct = np.unique(gaps)
            shown = ", ".join(map(str, self.calendar.written(distinct[:7]))) + " and more" * (len(distinct) > 7)
            notes.append(
                f"Missing values: {len(gaps):,} ({shown}). They are filled from earlier ones as input, and are never "
                "scored. If a time without a row means zero, add --absent zero."
            )
        if zeros:
            notes.append(f"Times without a row were read as zero: {zeros:,}. If unknown, add --absent missing.")
        if empty:
            notes.append(f"Series without any value get no forecast: {len(empty):,}, such as {', '.join(empty[:5])}.")

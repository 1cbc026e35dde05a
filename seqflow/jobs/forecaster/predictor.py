"""A forecaster as it is published: series in, dated forecasts with intervals out."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from seqflow.base.errors import InputError, did_you_mean
from seqflow.base.files import read_json, write_json
from seqflow.base.progress import log
from seqflow.base.settings import Choice
from seqflow.core.contest import Decision
from seqflow.core.inputs import Inputs
from seqflow.core.member import HeldOut, Member
from seqflow.core.model import Model
from seqflow.core.scores import Evaluation
from seqflow.jobs.forecaster.combiner import ForecastCombiner
from seqflow.jobs.forecaster.config import Forecasting, Publishing, SeriesReading
from seqflow.jobs.forecaster.data import Cleaned, Layout, SeriesReader
from seqflow.jobs.forecaster.drift import data_concerns
from seqflow.jobs.forecaster.forecasts import Forecasts, Request
from seqflow.jobs.forecaster.framing import Frame, Scale, scale_of
from seqflow.jobs.forecaster.intervals import fit_widths
from seqflow.jobs.forecaster.last_period import without_incomplete
from seqflow.jobs.forecaster.lineage import Lineage
from seqflow.jobs.forecaster.panel import Panel, Series, Values, series_key
from seqflow.jobs.forecaster.prepared import MOST_SCORED, Prepared, read_series
from seqflow.jobs.forecaster.scores import METRICS, Backtest
from seqflow.jobs.forecaster.splitting import FEWEST_POINTS, Origins, rolling_origins
from seqflow.jobs.forecaster.windows import History, is_signed
from seqflow.sources.columnar import Columnar
from seqflow.sources.frames import are_files, arrow_table
from seqflow.sources.headers import name_key

MAX_FORECASTS = 50_000_000
_LONGEST_GAP = 10_000


@dataclass(kw_only=True)
class Forecaster(Model):
    job = "forecaster"
    data = Prepared
    answer: ClassVar[dict[str, type]] = {"series": str, "time": str, "forecast": float, "lower": float, "upper": float}
    example: ClassVar[Any] = [""]
    requirements = ("dateparser", "scipy")

    layout: Layout
    frame: Frame
    recent: Panel
    """The last window of each series that it learnt from."""
    scales: dict[str, Scale]
    never_negative: list[str]
    widths: dict[str, list[list[float]]]
    """Of the intervals: each member's, each naive forecast's, and the "model"'s."""
    validation: dict[str, float]
    """Their errors on validation data."""
    lineage: Lineage

    @classmethod
    def combine(
        cls, data: Prepared, members: dict[str, Member], held_out: dict[str, HeldOut], choice: Publishing
    ) -> Self:
        valid, panel = data.backtest("valid"), data.panel
        found = Forecasts.of(valid.request, {name: held_out[name]["valid"] for name in members}, with_naive=True)
        mix, baseline = (combiner := ForecastCombiner(found, valid, choice.metric)).choose(members, choice)
        points = len(valid) + (data.frame.horizon - 1) * len(np.unique(valid.origins.series))
        forecasts = found.by_member | {"model": found.point(mix.weights)}
        costs = {metric: valid.cost(valid.defined(metric), forecasts["model"]) for metric in METRICS[:-1]}
        # Which columns these are is checked apart, and their names may change.
        recipe = {name: value for name, value in choice.recipe.items() if name not in ("time", "series", "target")}
        digests = panel.digest("values"), panel.digest("known"), data.split_digest
        return cls(
            members=members,
            weights=mix.weights,
            baseline=baseline,
            layout=data.layout,
            frame=data.frame,
            recent=Panel(panel.calendar, [_last_window(one, data.frame) for one in panel.series]),
            scales={one.name: scale for one, scale in zip(panel.series, data.scales, strict=True)},
            never_negative=[one.name for one in panel.series if not is_signed(one.values)[-1]],
            widths={
                name: fit_widths(own - valid.actual, found.units, found.zeros, choice.level, points)
                for name, own in forecasts.items()
            },
            validation={name: combiner.cost({name: 1}) for name in found.by_member},
            lineage=Lineage(recipe, *digests, costs, int(panel.lengths.sum())),
        )

    def forecast(self, request: Request) -> tuple[Values, Values, Values]:
        """With its lower and upper bounds."""
        found = Forecasts.of(request, {name: self.members[name].predict(request) for name in self.weights})
        return found.bounded(self.weights, self.widths["model"])

    def history(self, panel: Panel) -> History:
        scales = [self.scales.get(one.name) or scale_of(one, self.frame.season) for one in panel.series]
        history = History(panel, self.frame, scales)
        was_negative = self.scales.keys() - self.never_negative
        history.is_signed |= np.repeat([one.name in was_negative for one in panel.series], panel.lengths)
        return history

    def answers(self, inputs: Iterable[Panel], options: Forecasting) -> Iterator[dict[str, Any]]:
        [panel] = inputs
        steps, lengths = options.horizon or self.frame.horizon, panel.lengths
        if steps * len(lengths) > MAX_FORECASTS:
            raise InputError(f"That is over {MAX_FORECASTS:,} forecasts, the limit. Lower --horizon.")
        self._check_future(panel, steps, options.assume_usual)
        for note in self.cautions(panel, steps):
            log.warning(note)
        request = Request(self.history(panel), Origins(np.arange(len(lengths)), lengths), steps)
        for one, *bounds in zip(panel.series, *self.forecast(request), strict=True):
            # Six digits of the series' spread, or of its size: more would be noise.
            size = np.abs(bounds).max() or 1
            digits = 5 - math.floor(math.log10(min(size, 10 * (bounds[2] - bounds[1]).max() or size)))
            times = panel.calendar.written(one.end + np.arange(steps), one.name)
            for time, (forecast, lower, upper) in zip(times, (np.round(bounds, digits).T + 0).tolist(), strict=True):
                yield {"series": one.name, "time": time, "forecast": forecast, "lower": lower, "upper": upper}

    def cautions(self, panel: Panel, steps: int) -> list[str]:
        notes, least = [], self.frame.least_history
        if short := [one.name for one in panel.series if len(one.values) < least]:
            notes.append(
                f"Series with under {least} points get the mean of what they have: {len(short):,} "
                f"({', '.join(short[:5])}{' and more' * (len(short) > 5)})."
            )
        newest = max(one.end for one in panel.series) if panel.calendar.unit != "number" else -math.inf
        if ended := [one.name for one in panel.series if one.end + steps <= newest]:
            notes.append(
                f"Series that end long before the others are continued from their own last time: {len(ended):,} "
                f"({', '.join(ended[:5])}{' and more' * (len(ended) > 5)})."
            )
        if steps > self.frame.horizon:
            notes.append(
                f"The model was tested up to step {self.frame.horizon}. Later steps feed forecasts back, and their "
                "intervals are a guess."
            )
        if self.frame.flags and (unknown := sum(len(one.known) < len(one.values) + steps for one in panel.series)):
            notes.append(
                f"Series whose --known columns do not reach {steps} steps ahead: {unknown:,}. Beyond their rows, "
                "flags are taken to be off, and the rest to stay as they are."
            )
        return notes

    def _check_future(self, panel: Panel, steps: int, assume_usual: bool) -> None:
        if self.frame.flags and not assume_usual and all(len(one.known) == len(one.values) for one in panel.series):
            raise InputError(
                f"This model needs {', '.join(self.layout.reading.known)} for the {steps} steps ahead, and no row "
                "has that.\nGive a --file that ends with those rows, with the target left empty. "
                "Or add --assume-usual, for flags that are off and values that stay as they are."
            )

    def inputs(self, data: Any, reading: SeriesReading) -> Inputs:
        """A table to continue; or the names of series that it was trained on; or nothing, for all of those."""
        if are_files(data):
            return Inputs([self._joined(read_series(data, reading, self.layout))])
        if (table := arrow_table(data)) is not None and table.num_columns:
            columns = Columnar.of_arrow("the DataFrame", table)
            return Inputs([self._joined(SeriesReader(columns, reading, self.layout).read())])
        names = [] if data is None or table is not None else [data] if isinstance(data, str) else list(data)
        own = {one.name: one for one in self.recent.series}
        for name in (name for name in names if name and str(name) not in own):
            raise InputError(
                f'The model has no series "{name!s:.40}".{did_you_mean(str(name), own)} It has {len(own):,}, such as '
                f"{', '.join(list(own)[:3])}.\nName those, or none for all, or give a table to continue with --file."
            )
        return Inputs([Panel(self.recent.calendar, [own[str(name)] for name in names if name] or self.recent.series)])

    def _joined(self, data: Cleaned) -> Panel:
        """A file of only the newest rows goes on from those that the model has kept."""
        own, series = {one.name: one for one in self.recent.series}, []
        is_timed = bool(data.layout.reading.time and self.layout.reading.time)
        spellings, names = {series_key(name): name for name in own}, {one.name for one in data.panel.series}
        for index, one in enumerate(data.panel.series):
            if one.name not in own and (usual := spellings.get(series_key(one.name), one.name)) not in names:
                data.panel.series[index] = one._replace(name=usual)
        is_ledger = is_timed and data.layout.reading.absent == "zero"
        for one in (data.panel.with_unsold(self.recent) if is_ledger else data.panel).series:
            kept = own.get(one.name) if is_timed else None
            # Rows that fill a window and are unlike the kept ones are another series under the same name.
            is_whole = len(one.values) >= self.frame.context_length
            if kept and one.end < kept.end and 0 < len(one.values) < self.frame.least_history:
                series.append(kept.corrected(one))
            elif kept and kept.start < one.start <= kept.end + _LONGEST_GAP and (not is_whole or _agree(kept, one)):
                joined = kept.then(one, 0 if is_ledger else np.nan)
                series.append(joined if is_ledger else joined.corrected(kept).corrected(one))
            elif len(one.values):
                series.append(one)
        if not series:
            raise InputError("The data has no values, and its times do not go on from the model's. Give some history.")
        panel, notes = Panel(data.panel.calendar, series), list[str]()
        if data.panel.lengths.max() < FEWEST_POINTS:  # too few rows to have shown that their last is incomplete
            panel, notes = without_incomplete(panel, data.layout.reading)
        for note in data.notes + notes:
            log.warning(note)
        return panel

    def read(self, files: list[Path], reading: SeriesReading) -> Backtest:
        """Only the times after those that it has learnt from are scored."""
        data = read_series(files, reading, self.layout)
        panel, own = self._joined(data), {one.name: one for one in self.recent.series}
        is_dated = panel.calendar.unit != "number"
        newest, first = max(one.end for one in own.values()), []
        for one in panel.series:
            kept = own.get(one.name)
            # Whole numbers are no dates: another series may well count from 1 under the same name.
            was_learnt = kept and (is_dated or _agree(kept, one, at_least=1))
            first.append((kept.end if kept and was_learnt else newest if is_dated else one.start) - one.start)
        horizon = self.frame.horizon
        starts = np.maximum(first, self.frame.least_history)
        # With less than a horizon of new data, there is one origin, and the steps that are there are scored.
        ends = np.where(panel.lengths > starts, np.maximum(panel.lengths, starts + horizon), 0)
        origins = rolling_origins(starts, ends, horizon, MOST_SCORED // horizon, self.frame.season)
        if not len(origins.series):
            [last] = self.recent.calendar.written([newest - 1])
            raise InputError(
                f"The model has learnt from everything up to {last}, and the data has nothing later to score it on.\n"
                "Give newer data. Its scores from before it learnt the newest times are in its report."
            )
        return Backtest(self.history(panel), origins)

    def test_examples(self, data: Prepared, held_out: dict[str, HeldOut]) -> Backtest:
        return replace(data.backtest("test"), predictions={name: own["test"] for name, own in held_out.items()})

    def score(self, examples: Backtest) -> Evaluation:
        asked = examples.predictions or {name: own.predict(examples.request) for name, own in self.members.items()}
        found = Forecasts.of(examples.request, asked, with_naive=True)
        weights = {"model": self.weights} | {name: {name: 1.0} for name in found.by_member}
        return examples.evaluation(list(weights), lambda name: found.bounded(weights[name], self.widths[name]))

    def validation_cost(self, data: Prepared, choice: Choice) -> float:
        return self.lineage.costs[choice.metric]

    def contest(self, champion: Self, valid: Backtest, metric: str) -> Decision:
        return self.lineage.contest(champion.lineage, metric)

    def settings_to_retrain(self, champion: Self) -> dict[str, Any] | None:
        return self.lineage.settings_to_retrain(champion.lineage)

    def data_concerns(self, champion: Self, data: Prepared, scores: dict[str, float]) -> Iterator[str]:
        return data_concerns(data.panel, champion)

    def incompatibility(self, champion: Self, metric: str) -> str | None:
        ours, theirs = (model.layout.reading.series + model.layout.reading.target for model in (self, champion))
        if list(map(name_key, ours)) != list(map(name_key, theirs)):
            return f"it forecasts {', '.join(ours)} and the champion {', '.join(theirs)}"
        if self.layout.calendar.name != champion.layout.calendar.name:
            return f"its times are {self.layout.calendar.name} and the champion's {champion.layout.calendar.name}"
        # A horizon that was left to the data may grow with it.
        is_free = self.lineage.recipe["horizon"] is None and champion.lineage.recipe["horizon"] is None
        if self.frame.horizon != champion.frame.horizon and not is_free:
            return f"its horizon is {self.frame.horizon} and the champion's {champion.frame.horizon}"
        if (
            metric == "mase"
            and self.frame.season != champion.frame.season
            and self.lineage.data == champion.lineage.data
        ):
            return "MASE depends on the season, and the champion has another"
        return None

    def save_own(self, folder: Path) -> None:
        self.recent.save(folder / "recent.parquet")
        about = {name: getattr(self, name) for name in ("scales", "never_negative", "widths", "validation")}
        about |= {"layout": self.layout.to_json(), "frame": asdict(self.frame), "lineage": asdict(self.lineage)}
        write_json(folder / "forecaster.json", about)

    @classmethod
    def load_own(cls, folder: Path) -> dict[str, Any]:
        about: dict[str, Any] = read_json(folder / "forecaster.json")
        return about | {
            "layout": Layout.from_json(about["layout"]),
            "frame": Frame(**about["frame"]),
            "recent": Panel.load(folder / "recent.parquet"),
            "scales": {name: Scale(*scale) for name, scale in about["scales"].items()},
            "lineage": Lineage(**about["lineage"]),
        }


def _last_window(series: Series, frame: Frame) -> Series:
    """From an observed value, and a season further back, so that gaps are filled as they would be in the whole."""
    seen, start = (
        np.flatnonzero(np.isfinite(series.values)),
        len(series.values) - frame.context_length - frame.short_season,
    )
    return series.between(int(seen[seen <= start].max(initial=0)), len(series.values))


def _agree(kept: Series, other: Series, at_least: int = 0) -> bool:
    """Whether two series have the same values at the times that both have."""
    first, end = max(kept.start, other.start), min(kept.end, other.end)
    ours, theirs = (one.values[first - one.start : max(end, first) - one.start] for one in (kept, other))
    both = np.isfinite(ours) & np.isfinite(theirs)
    return bool(both.sum() >= at_least and np.isclose(ours, theirs)[both].sum() >= both.sum() / 2)

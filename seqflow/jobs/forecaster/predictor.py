"""A forecaster as it is published: series in, dated forecasts with intervals out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from safetensors.numpy import load_file, save_file

from seqflow.base.errors import InputError, did_you_mean
from seqflow.base.files import read_json, write_json
from seqflow.base.progress import log
from seqflow.base.settings import Choice
from seqflow.core.contest import Decision
from seqflow.core.inputs import Inputs
from seqflow.core.member import HeldOut, Member
from seqflow.core.model import Model
from seqflow.core.scores import Evaluation
from seqflow.jobs.forecaster.answering import FIELDS, Asked, answers, id_fields
from seqflow.jobs.forecaster.combiner import ForecastCombiner
from seqflow.jobs.forecaster.config import Forecasting, Publishing, SeriesReading
from seqflow.jobs.forecaster.data import Cleaned, Layout, SeriesReader
from seqflow.jobs.forecaster.drift import data_concerns
from seqflow.jobs.forecaster.forecasts import Forecasts
from seqflow.jobs.forecaster.framing import Frame, Scale, scale_of
from seqflow.jobs.forecaster.intervals import Intervals
from seqflow.jobs.forecaster.known_ranges import Ranges, ranges_of
from seqflow.jobs.forecaster.last_period import without_incomplete
from seqflow.jobs.forecaster.lineage import Lineage, validation_costs
from seqflow.jobs.forecaster.panel import Panel, Series, Values, series_key
from seqflow.jobs.forecaster.prepared import MOST_SCORED, Prepared, read_series
from seqflow.jobs.forecaster.request import Request
from seqflow.jobs.forecaster.scores import Backtest
from seqflow.jobs.forecaster.splitting import FEWEST_POINTS, rolling_origins
from seqflow.jobs.forecaster.windows import History, is_signed
from seqflow.sources.calendars import Whole
from seqflow.sources.columnar import Columnar
from seqflow.sources.frames import are_files, arrow_table
from seqflow.sources.headers import name_key

_POINTS_FOR_CHOICES = 100_000
PUBLISHED = "published"
_ABOUT = "forecaster.json"
_LONGEST_GAP = 10_000


@dataclass(kw_only=True)
class Forecaster(Model):
    job = "forecaster"
    data = Prepared
    answer: ClassVar[dict[str, type]] = FIELDS
    example: ClassVar[Any] = [""]
    requirements = ("dateparser", "holidays", "scipy")

    layout: Layout
    frame: Frame
    recent: Panel
    """The last values of each series that it learnt from."""
    scales: dict[str, Scale]
    never_negative: list[str]
    ranges: Ranges
    intervals: dict[str, Intervals]
    """Each member's, each naive forecast's, and the "model"'s, from validation errors. Like its members, the
    published model has learnt the test period too, so its intervals are also from the errors there.
    """
    tested_steps: int
    ahead: dict[str, Values]
    """By member, the forecasts past the end of `recent`, so that `predict` need not make them again. NaN if unmade."""
    validation: dict[str, float]
    """Their errors on validation data."""
    lineage: Lineage

    @classmethod
    def combine(
        cls, data: Prepared, members: dict[str, Member], held_out: dict[str, HeldOut], choice: Publishing
    ) -> Self:
        whole, panel = data.backtest("valid"), data.panel
        valid = whole.answered({name: held_out[name]["valid"] for name in members}).thinned(_POINTS_FOR_CHOICES)
        found = Forecasts.of(valid.request, valid.predictions or {}, with_naive=True)
        combiner = ForecastCombiner(found, valid, choice.score, float(np.mean(data.training_ends == 0)))
        mix, baseline = combiner.choose(members, choice)
        mixes = {"model": mix.weights} | {name: {name: 1.0} for name in found.by_member}
        costs = validation_costs(
            whole, valid, found.point(mix.weights), {name: held_out[name]["valid"] for name in members}
        )
        test = data.backtest("test").answered({name: held_out[name]["test"] for name in mix.weights})
        intervals = {name: valid.intervals(found, own, choice.level) for name, own in mixes.items()}
        both = valid.then(test.thinned(_POINTS_FOR_CHOICES))
        intervals[PUBLISHED] = both.intervals(
            Forecasts.of(both.request, both.predictions or {}), mix.weights, choice.level
        )
        # Which columns these are is checked apart, and their names may change.
        recipe = {name: value for name, value in choice.recipe.items() if name not in ("time", "series", "target")}
        digests = panel.digest("values"), panel.digest("known"), data.split_digest
        return cls(
            members=members,
            weights=mix.weights,
            baseline=baseline,
            layout=data.layout,
            frame=data.frame,
            recent=data.recent,
            scales={one.name: scale for one, scale in zip(panel.series, data.scales, strict=True)},
            never_negative=[one.name for one in panel.series if not is_signed(one.values)[-1]],
            ranges=ranges_of(panel),
            intervals=intervals,
            tested_steps=test.tested_steps,
            ahead={name: held_out[name]["ahead"] for name in mix.weights},
            validation={name: combiner.cost({name: 1}) for name in found.by_member},
            lineage=Lineage(recipe, *digests, costs, int(panel.lengths.sum())),
        )

    @classmethod
    def answer_of(cls, folder: Path) -> dict[str, Any]:
        return FIELDS | dict.fromkeys(id_fields(Layout.from_json(read_json(folder / _ABOUT)["layout"])).values(), str)

    def forecast(self, request: Request, levels: Sequence[float] = ()) -> Values:
        """(3 + levels, origins, steps): the forecast, the interval's two ends, and the quantiles."""
        places, predictions = self._places_in_ahead(request), {}
        for name in self.weights:
            predictions[name] = found = np.full((len(places), request.steps), np.nan)
            if name in self.ahead and (is_kept := places >= 0).any():
                found[is_kept] = self.ahead[name][places[is_kept], : request.steps]
            if len(rows := np.flatnonzero(np.isnan(found[:, 0]))):
                found[rows] = self.members[name].predict(request.take(rows))
        return self.intervals[PUBLISHED].answer(Forecasts.of(request, predictions), self.weights, levels)

    @cached_property
    def _aligned(self) -> dict[str, tuple[int, Series]]:
        return {one.name: (place, one) for place, one in enumerate(self.recent.aligned(self.frame.horizon).series)}

    def _places_in_ahead(self, request: Request) -> Whole:
        """For each origin, the place of a kept series that it is the end of, value for value; or else -1."""
        places = np.full(len(request.origins.series), -1)
        for row, (series, position) in enumerate(zip(*request.origins, strict=True)):
            one = request.history.panel.series[series]
            place, kept = self._aligned.get(one.name, (-1, one))
            if request.steps <= self.frame.horizon and one.start <= kept.start and one.start + position == kept.end:
                own = one.between(kept.start - one.start, position)
                is_same = np.array_equal(own.values, kept.values, True) and np.array_equal(own.known, kept.known, True)
                places[row] = place if is_same else -1
        return places

    def history(self, panel: Panel) -> History:
        scales = [self.scales.get(one.name) or scale_of(one, self.frame.season) for one in panel.series]
        history = History(panel, self.frame, scales)
        was_negative = self.scales.keys() - self.never_negative
        history.is_signed |= np.repeat([one.name in was_negative for one in panel.series], panel.lengths)
        return history

    def answers(self, inputs: Iterable[Asked], options: Forecasting) -> Iterator[dict[str, Any]]:
        [asked] = inputs
        return answers(self, asked, options)

    def inputs(self, data: Any, reading: SeriesReading) -> Inputs:
        """A table to continue; or the names of series that it was trained on; or nothing, for all of those."""
        if are_files(data):
            return Inputs([self._asked(read_series(data, reading, self.layout))])
        if (table := arrow_table(data)) is not None and table.num_columns:
            columns = Columnar.of_arrow("the DataFrame", table)
            return Inputs([self._asked(SeriesReader(columns, reading, self.layout).read())])
        names = [] if data is None or table is not None else [data] if isinstance(data, str) else list(data)
        own = {name: one for name, (_, one) in self._aligned.items()}
        for name in (name for name in names if name and str(name) not in own):
            raise InputError(
                f'The model has no series "{name!s:.40}".{did_you_mean(str(name), own)} It has {len(own):,}, such as '
                f"{', '.join(list(own)[:3])}.\nName those, or none for all, or give a table to continue with --file."
            )
        series = [own[name] for name in dict.fromkeys(str(name) for name in names if name)] or list(own.values())
        return Inputs([Asked(Panel(self.recent.calendar, series), self.layout)])

    def _asked(self, data: Cleaned) -> Asked:
        """Under the names that the columns had in training."""
        return Asked(self._joined(data).aligned(self.frame.horizon), replace(self.layout, ids=data.layout.ids))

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
            else:
                data.notes.append(f"{one.name} has no history, and so no forecast.")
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
        return Backtest(self.history(panel), origins, starts, panel.lengths)

    def test_examples(self, data: Prepared, held_out: dict[str, HeldOut]) -> Backtest:
        return data.backtest("test").answered({name: own["test"] for name, own in held_out.items()})

    def score(self, examples: Backtest) -> Evaluation:
        intervals = self.intervals
        if not examples.predictions:
            intervals = intervals | {"model": intervals[PUBLISHED]}
            asked = {name: getattr(own, "backtest", own.predict) for name, own in self.members.items()}
            examples = examples.answered({name: ask(examples.request) for name, ask in asked.items()})
        found = Forecasts.of(examples.request, examples.predictions or {}, with_naive=True)
        mixes = {"model": self.weights} | {name: {name: 1.0} for name in found.by_member}
        return examples.evaluation(found, mixes, intervals)

    def validation_cost(self, data: Prepared, choice: Choice) -> float:
        return self.lineage.cost(choice.score, self.frame)

    def contest(self, champion: Self, valid: Backtest, metric: str) -> Decision:
        return self.lineage.contest(champion.lineage, metric, self.frame)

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
        about = {
            name: getattr(self, name) for name in ("scales", "never_negative", "ranges", "tested_steps", "validation")
        }
        about["intervals"] = {name: asdict(own) for name, own in self.intervals.items()}
        save_file({name: np.ascontiguousarray(own) for name, own in self.ahead.items()}, folder / "ahead.safetensors")
        about |= {"layout": self.layout.to_json(), "frame": asdict(self.frame), "lineage": asdict(self.lineage)}
        write_json(folder / _ABOUT, about)

    @classmethod
    def load_own(cls, folder: Path) -> dict[str, Any]:
        about: dict[str, Any] = read_json(folder / _ABOUT)
        return about | {
            "layout": Layout.from_json(about["layout"]),
            "frame": Frame(**about["frame"]),
            "recent": Panel.load(folder / "recent.parquet"),
            "scales": {name: Scale(*scale) for name, scale in about["scales"].items()},
            "intervals": {name: Intervals.from_json(own) for name, own in about["intervals"].items()},
            "ahead": load_file(folder / "ahead.safetensors"),
            "lineage": Lineage(**about["lineage"]),
        }


def _agree(kept: Series, other: Series, at_least: int = 0) -> bool:
    """Whether two series have the same values at the times that both have."""
    first, end = max(kept.start, other.start), min(kept.end, other.end)
    ours, theirs = (one.values[first - one.start : max(end, first) - one.start] for one in (kept, other))
    both = np.isfinite(ours) & np.isfinite(theirs)
    return bool(both.sum() >= at_least and np.isclose(ours, theirs)[both].sum() >= both.sum() / 2)

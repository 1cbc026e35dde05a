"""The stages that prepare series: clean, split and scale."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from seqflow.base.errors import InputError
from seqflow.base.files import read_json, value_digest, write_json
from seqflow.base.settings import Split
from seqflow.core.member import Fitted, Member, Situation, Skipped
from seqflow.jobs.forecaster.config import Framing, SeriesReading
from seqflow.jobs.forecaster.data import Cleaned, Layout, SeriesReader
from seqflow.jobs.forecaster.framing import Frame, Scale, choose_frame, has_history, scales_of
from seqflow.jobs.forecaster.panel import Panel, Values
from seqflow.jobs.forecaster.request import Request
from seqflow.jobs.forecaster.scores import Backtest
from seqflow.jobs.forecaster.splitting import Cuts, default_horizon, rolling_origins, split_by_time
from seqflow.jobs.forecaster.windows import History
from seqflow.sources.calendars import Whole
from seqflow.sources.columnar import read_columns
from seqflow.sources.text import Files

PANEL_FILE = "examples.parquet"
MOST_SCORED = 2_000_000
"""Points in a backtest. Beyond this, origins are spaced out."""
CHECKED_POINTS = 250_000
"""The same, for choices within a member."""


def read_series(files: list[Path], reading: SeriesReading, like: Layout | None = None) -> Cleaned:
    named = (reading, like.reading) if like else (reading,)
    expected = [name for own in named for names in (own.time, own.target, own.series, own.known) for name in names]
    return SeriesReader(read_columns(files, reading, expected), reading, like).read()


def clean_series(files: Files, reading: SeriesReading) -> tuple[Panel, dict[str, Whole], dict[str, Any]]:
    """All the files as one panel, where each held-out file starts in each series, and the metadata about DATA."""
    data = read_series(files["train"], reading)
    panel, layout, given = data.panel, data.layout, dict[str, Whole]()
    first, last = panel.calendar.written([panel.starts.min(), (panel.starts + panel.lengths).max() - 1])
    metadata = {"rows": data.rows, "dropped": dict(data.dropped), "first_time": first, "last_time": last}
    metadata |= {"frequency": panel.calendar.name, "series": len(panel.series), "points": int(panel.lengths.sum())}
    held_out = reading.model_copy(update={"time": [], "target": [], "series": [], "known": []})
    for split in (split for split in ("valid", "test") if split in files):
        later, given[split] = read_series(files[split], held_out, layout), panel.lengths
        data.notes += [f"In the {split} data: {note}" for note in later.notes]
        if new := {one.name for one in later.panel.series} - {one.name for one in panel.series}:
            data.notes.append(f"Series that only the {split} data has are left out: {len(new):,}, such as {min(new)}.")
        panel = _continued(panel, later.panel, split, later.layout.reading)
    return panel, given, metadata | {"layout": layout.to_json(), "notes": data.notes}


def _continued(panel: Panel, later: Panel, split: str, reading: SeriesReading) -> Panel:
    is_timed, is_ledger = bool(reading.time), reading.absent == "zero"
    later = later.with_unsold(panel) if is_ledger else later
    by_name, series = {one.name: one for one in later.series}, []
    for one in panel.series:
        rest = by_name.pop(one.name, None)
        if rest and is_timed and not one.end <= rest.start < one.end + 10 * len(one.values):
            end, start = panel.calendar.written([one.end - 1, rest.start])
            raise InputError(
                f'The {split} data of "{one.name}" starts at {start}, and the data before it ends at {end}.\n'
                f"--{split} must go on from there, so that nothing in it has been seen."
            )
        series.append(
            one.then(rest if is_timed else rest._replace(start=one.end), 0 if is_ledger else np.nan) if rest else one
        )
    if len(by_name) == len(later.series):
        raise InputError(f'The {split} data has none of the series in DATA, such as "{panel.series[0].name}".')
    return Panel(panel.calendar, series)


def split_series(panel: Panel, given: dict[str, Whole], horizon: int | None, split: Split | None) -> tuple[int, Cuts]:
    horizon = horizon or default_horizon(panel)
    return horizon, split_by_time(panel, given, horizon, split)


@dataclass
class Prepared:
    stages: ClassVar[tuple[str, ...]] = ("scale",)

    panel: Panel
    layout: Layout
    cuts: Cuts
    frame: Frame
    scales: list[Scale]

    @classmethod
    def of(cls, panel: Panel, layout: Layout, cuts: Cuts, horizon: int, settings: Framing) -> Self:
        frame = choose_frame(panel, cuts, horizon, settings, mixed_units=len(layout.reading.target) > 1)
        data = cls(panel, layout, cuts, frame, scales_of(panel, cuts, frame.season))
        for split, words in (("valid", "validation"), ("test", "test")):
            if not np.isfinite(data.backtest(split).actual).any():
                raise InputError(f"The {words} period has only gaps. Choose another with --split.")
        return data

    @cached_property
    def history(self) -> History:
        return History(self.panel, self.frame, self.scales)

    @cached_property
    def training_ends(self) -> Whole:
        return self.cuts.train * has_history(self.panel, self.cuts.train)

    @cached_property
    def _is_scored(self) -> dict[str, Any]:
        is_trained = self.training_ends > 0
        return {"valid": is_trained, "test": is_trained | has_history(self.panel, self.cuts.valid)}

    @cached_property
    def recent(self) -> Panel:
        """What a model keeps: a season more than it looks at, so that gaps are filled as they would be in the whole."""
        count = self.frame.longest_context + self.frame.short_season
        return Panel(self.panel.calendar, [one.last(count) for one in self.panel.series])

    @cached_property
    def ahead(self) -> Request:
        """Past the end of the data."""
        horizon = self.frame.horizon
        return Request.from_the_end(History(self.recent.aligned(horizon), self.frame, self.scales), horizon)

    @property
    def summary(self) -> dict[str, Any]:
        """For the report, and for members to plan by."""
        names = ("horizon", "season", "window", "loss", "logarithms", "holidays", "given")
        training = np.concatenate([one.values for one in self.panel.up_to(self.cuts.train).series])
        return {name: getattr(self.frame, name) for name in names} | {
            "series": len(self.panel.series),
            "mean_context": float(np.minimum(self.panel.lengths, self.frame.longest_context).mean()),
            "training_zero_share": float((training == 0).sum() / np.isfinite(training).sum()),
            "training_windows": len(self.history.training_origins(self.training_ends, self.frame.horizon, 1000).series),
        }

    def backtest(self, split: str, most: int = MOST_SCORED) -> Backtest:
        """In a period too short for several whole horizons, a forecast is scored as far as the period goes."""
        first, end = self.cuts[:2] if split == "valid" else self.cuts[1:3]
        horizon, end = self.frame.horizon, end * self._is_scored[split]
        period = int((end - first).max())
        reach = horizon if split == "test" and period >= horizon else min(horizon, -(-period // 2))
        origins = rolling_origins(first, end, reach, max(most // horizon, 1), self.frame.season)
        return Backtest(self.history, origins, first, end)

    def held_out(self, split: str) -> Backtest:
        return self.backtest(split)

    def backtested(self, fits: Sequence[Member], ask: Callable[[Any, Request], Values] | None = None) -> Fitted:
        """fits: a member as fitted to the training data, and then up to each of `refit_ends`.

        `ask` may leave rows unanswered, as NaN.
        """
        asked = {"valid": (fits[0], self.backtest("valid").request), "test": (fits[-2], self.backtest("test").request)}
        asked["ahead"] = fits[-1], self.ahead
        return Fitted(fits[-1], {name: (ask or type(fit).predict)(fit, own) for name, (fit, own) in asked.items()})

    @property
    def refit_ends(self) -> list[Whole]:
        """How far each refit learns: the last, everything. A test file is scored by one that learnt all before it."""
        tests_on_a_file = (self.cuts.learnt <= self.cuts.valid).all()
        return [self.cuts.learnt] * bool(tests_on_a_file) + [self.panel.lengths]

    @property
    def split_digest(self) -> str:
        return value_digest([cut.tolist() for cut in self.cuts])

    def save(self, folder: Path) -> None:
        self.panel.save(folder / PANEL_FILE)
        about = {"layout": self.layout.to_json(), "frame": asdict(self.frame), "scales": self.scales}
        write_json(folder / "examples.json", about | {"cuts": [cut.tolist() for cut in self.cuts]})

    @classmethod
    def load(cls, folders: Mapping[str, Path]) -> Self:
        about = read_json((folder := folders["scale"]) / "examples.json")
        layout, scales = Layout.from_json(about["layout"]), [Scale(*scale) for scale in about["scales"]]
        return cls(Panel.load(folder / PANEL_FILE), layout, cuts_of(about["cuts"]), Frame(**about["frame"]), scales)


def require_windows(situation: Situation, fewest: int) -> None:
    """For a member that learns from windows, each followed by a whole horizon."""
    if situation.stages["scale"]["training_windows"] < (1 if situation.is_required else fewest):
        raise Skipped("the training data is too short for it to learn this horizon from", is_expected=True)


def cuts_of(lists: Sequence[Sequence[int]]) -> Cuts:
    return Cuts(*(np.array(cut, np.int64) for cut in lists))

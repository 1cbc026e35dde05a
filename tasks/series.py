"""The stages that prepare series: clean, split, scale and statistics."""

import numpy as np

from seqflow.files import read_json, write_json
from seqflow.forecaster import prepared
from seqflow.forecaster.config import Framing, SeriesReading
from seqflow.forecaster.data import Layout
from seqflow.forecaster.panel import Panel
from seqflow.forecaster.prepared import PANEL_FILE, Prepared
from seqflow.settings import Split
from seqflow.tasks.download import Download
from seqflow.tasks.stage import Draft, Facts, Output, stage

_POSITIONS_FILE = "examples.json"


@stage
def clean_series(out: Draft, data: Download, reading: SeriesReading) -> Facts:
    panel, given, facts = prepared.clean_series(data.files, reading)
    data.require_unchanged()
    panel.save(out.folder / PANEL_FILE)
    write_json(out.folder / _POSITIONS_FILE, {split: starts.tolist() for split, starts in given.items()})
    return facts


@stage
def split_series(out: Draft, cleaned: Output, horizon: int | None, shares: Split | None) -> Facts:
    given = {split: np.array(starts) for split, starts in read_json(cleaned.folder / _POSITIONS_FILE).items()}
    horizon, cuts = prepared.split_series(Panel.load(cleaned.folder / PANEL_FILE), given, horizon, shares)
    write_json(out.folder / _POSITIONS_FILE, [cut.tolist() for cut in cuts])
    sizes = np.diff([cut.sum() for cut in cuts[:3]], prepend=0).tolist()
    return {"horizon": horizon, "splits": dict(zip(("training", "validation", "test"), sizes, strict=True))}


@stage
def scale_series(out: Draft, cleaned: Output, split: Output, settings: Framing) -> Facts:
    panel, layout = Panel.load(cleaned.folder / PANEL_FILE), Layout.from_json(cleaned.facts["layout"])
    cuts = prepared.cuts_of(read_json(split.folder / _POSITIONS_FILE))
    data = Prepared.of(panel, layout, cuts, split.facts["horizon"], settings)
    data.save(out.folder)
    return {name: getattr(data.frame, name) for name in ("horizon", "season", "window", "loss", "logarithms")}


@stage
def statistics_series(out: Draft, cleaned: Output) -> Facts:
    panel = Panel.load(cleaned.folder / PANEL_FILE)
    values = np.concatenate([one.values for one in panel.series])
    return {
        "gap_share": float(np.isnan(values).mean()),
        "zero_share": float((values == 0).mean()),
        "shortest": int(panel.lengths.min()),
        "longest": int(panel.lengths.max()),
    }

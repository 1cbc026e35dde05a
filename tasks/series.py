"""The stages that prepare series: clean, split, scale and statistics."""

import numpy as np

from seqflow.base.files import read_json, write_json
from seqflow.base.settings import Split
from seqflow.jobs.forecaster import prepared
from seqflow.jobs.forecaster.config import Framing, SeriesReading
from seqflow.jobs.forecaster.data import Layout
from seqflow.jobs.forecaster.panel import Panel
from seqflow.jobs.forecaster.prepared import PANEL_FILE, Prepared
from seqflow.runtime.stage import Metadata, Output, StageContext, stage
from seqflow.tasks.download import Download

_POSITIONS_FILE = "examples.json"


@stage
def clean_series(out: StageContext, data: Download, reading: SeriesReading) -> Metadata:
    panel, given, metadata = prepared.clean_series(data.files, reading)
    data.require_unchanged()
    panel.save(out.folder / PANEL_FILE)
    write_json(out.folder / _POSITIONS_FILE, {split: starts.tolist() for split, starts in given.items()})
    return metadata


@stage
def split_series(out: StageContext, cleaned: Output, horizon: int | None, shares: Split | None) -> Metadata:
    given = {split: np.array(starts) for split, starts in read_json(cleaned.folder / _POSITIONS_FILE).items()}
    horizon, cuts = prepared.split_series(Panel.load(cleaned.folder / PANEL_FILE), given, horizon, shares)
    write_json(out.folder / _POSITIONS_FILE, [cut.tolist() for cut in cuts])
    sizes = np.diff([cut.sum() for cut in cuts[:3]], prepend=0).tolist()
    return {"horizon": horizon, "splits": dict(zip(("training", "validation", "test"), sizes, strict=True))}


@stage
def scale_series(out: StageContext, cleaned: Output, split: Output, settings: Framing) -> Metadata:
    panel, layout = Panel.load(cleaned.folder / PANEL_FILE), Layout.from_json(cleaned.metadata["layout"])
    cuts = prepared.cuts_of(read_json(split.folder / _POSITIONS_FILE))
    data = Prepared.of(panel, layout, cuts, split.metadata["horizon"], settings)
    data.save(out.folder)
    return data.summary


@stage
def statistics_series(out: StageContext, cleaned: Output) -> Metadata:
    panel = Panel.load(cleaned.folder / PANEL_FILE)
    values = np.concatenate([one.values for one in panel.series])
    return {
        "gap_share": float(np.isnan(values).mean()),
        "zero_share": float((values == 0).mean()),
        "shortest": int(panel.lengths.min()),
        "longest": int(panel.lengths.max()),
    }

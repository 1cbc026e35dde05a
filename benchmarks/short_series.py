"""Forecasts past the end of a collection's training file, scored on its test file."""

import time

import pandas as pd
from common import fetched, predictions, seqflow

COLLECTIONS = {"m3-monthly": (18, 12), "m3-quarterly": (8, 4), "m3-yearly": (6, 1), "carparts": (12, 1)}
"""The horizon, and the lag of the change that MASE divides by."""


def mase(name, forecasts):
    """A constant series is left out. `forecasts` are in the test file's order."""
    past, actual = (pd.read_csv(fetched(name, split)) for split in ("train", "test"))
    changes = past.groupby("series")["value"].diff(COLLECTIONS[name][1]).abs().groupby(past["series"]).mean()
    return ((actual["value"] - forecasts).abs().groupby(actual["series"]).mean() / changes[changes > 0]).mean()


def forecast_and_score(workspace, name, *options):
    """MASE, the share that the intervals held, and the run, whose time includes `predict`."""
    finished = seqflow(
        workspace,
        "train",
        "forecaster",
        fetched(name, "train"),
        "--horizon",
        COLLECTIONS[name][0],
        "--name",
        name,
        *options,
    )
    started = time.perf_counter()
    found = predictions(workspace, f"{name}:{finished.output['version']}")
    finished.seconds += time.perf_counter() - started
    weights = {member: round(own["weight"], 2) for member, own in finished.output["members"].items()}
    print(f"      {finished.seconds:.0f} s, {finished.peak_megabytes:.0f} MB: {weights}")
    found = pd.read_csv(fetched(name, "test")).merge(found, "left")
    return mase(name, found["forecast"]), found["value"].between(found["lower"], found["upper"]).mean(), finished

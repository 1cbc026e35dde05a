"""Each stage at the usual size and at ten times that. Training is left out, since its length is a setting."""

import sys
from pathlib import Path

import inputs
from common import run, run_parts, seqflow, state


def _compare(workspace, write, name, command, *options):
    files = (write(Path(workspace, f"{times}-{name}"), times) for times in (1, 10))
    small, large = (seqflow(Path(workspace, "w"), *command.split(), file, *options) for file in files)
    for one, ten in zip(small.output["stages"], large.output["stages"], strict=True):
        ratio = ten["seconds"] / one["seconds"]
        state(
            f"{name}, {one['name']}",
            f"{one['seconds']:.2f} s and {ten['seconds']:.2f} s, {ratio:.1f}x",
            "12x",
            ratio <= 12,
        )
    print(f"      {small.peak_megabytes:,.0f} MB and {large.peak_megabytes:,.0f} MB", flush=True)
    return large


def corpus(workspace):
    peak = _compare(workspace, inputs.write_corpus, "corpus.txt", "stats").peak_megabytes
    state("memory for 660 MB", f"{peak:,.0f} MB", "under 4,000 MB", peak < 4000)


def reviews(workspace):
    _compare(workspace, inputs.write_reviews, "reviews.csv", "train classifier", "--use", "baseline")
    for times in (1, 10):
        files = ["--file", Path(workspace, f"{times}-reviews.csv"), "--output", Path(workspace, "out.csv")]
        finished = run(
            sys.executable, "-m", "seqflow", "predict", "1-reviews", *files, "--workspace", Path(workspace, "w")
        )
        print(f"      predict for {25_000 * times:,} rows: {finished.seconds:.1f} s, {finished.peak_megabytes:,.0f} MB")


def pairs(workspace):
    _compare(workspace, inputs.write_pairs, "pairs.csv", "train translator", "--use", "baseline")


def series(workspace):
    _compare(workspace, inputs.write_series, "series.csv", "train forecaster", "--horizon", 48, "--use", "baseline")


run_parts(__doc__, corpus, reviews, pairs, series)

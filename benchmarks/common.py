"""What the benchmarks share: running seqflow as a user would, and stating a figure beside its target."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ANSWERING = Path(__file__).parent / "drivers" / "answering.py"


@dataclass
class Finished:
    output: dict
    seconds: float
    peak_megabytes: float


def run(*command):
    """Run a command that prints one JSON object, or nothing. Memory is the peak of its largest process."""
    started = time.perf_counter()
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, stderr=errors)
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            sys.exit(errors.read().decode())
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Finished(json.loads(output or "{}"), time.perf_counter() - started, megabytes)


def seqflow(workspace, *arguments):
    return run(sys.executable, "-m", "seqflow", *arguments, "--workspace", workspace, "--json")


def mirrored(path):
    """A file in the folder that SEQFLOW_MIRROR names."""
    file = Path(os.environ.get("SEQFLOW_MIRROR", ""), path)
    if not file.is_file():
        sys.exit(f"Set SEQFLOW_MIRROR to a folder that holds {path}. See docs/benchmarks.md.")
    return file


def state(figure, measured, target, is_met):
    print(f"{'met ' if is_met else 'MISS'}  {figure}: {measured} (target: {target})", flush=True)


def train(workspace, *arguments):
    finished = seqflow(workspace, "train", *arguments)
    members = ", ".join(f"{name} {own['seconds']:.0f} s" for name, own in finished.output["members"].items())
    print(f"      {finished.seconds:.0f} s in all ({members}), {finished.peak_megabytes:.0f} MB")
    return finished.output


def run_parts(description, *parts):
    """Run each part, or those that are named, in a workspace of its own."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=[part.__name__ for part in parts])
    only = parser.parse_args().only
    for part in parts:
        if not only or part.__name__ in only:
            with tempfile.TemporaryDirectory() as workspace:
                part(workspace)


def textbook(*arguments):
    """Run the plain-Python peer that TEXTBOOK names."""
    if not os.environ.get("TEXTBOOK"):
        sys.exit("Set TEXTBOOK to the path of textbook.py. See docs/benchmarks.md.")
    return run(sys.executable, os.environ["TEXTBOOK"], *arguments)


def predictions(workspace, *arguments):
    import pandas as pd

    command = [sys.executable, "-m", "seqflow", "predict", *map(str, arguments), "--workspace", workspace, "--json"]
    return pd.DataFrame(map(json.loads, subprocess.run(command, capture_output=True, check=True).stdout.splitlines()))


def fetched(name, split):
    """A file of the catalogue: from the mirror, or else downloaded once."""
    from seqflow.sources.catalogue import CATALOGUE
    from seqflow.sources.download import fetch_split

    return fetch_split(CATALOGUE[name], split, Path(__file__).parent / "data")

"""What the benchmarks share: running seqflow as a user would, and stating a figure beside its target."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Finished:
    output: dict
    seconds: float
    peak_megabytes: float


def run(*command):
    """Run a command that prints one JSON object. Memory is the peak of its largest process."""
    started = time.perf_counter()
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, stderr=errors)
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            sys.exit(errors.read().decode())
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Finished(json.loads(output), time.perf_counter() - started, megabytes)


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

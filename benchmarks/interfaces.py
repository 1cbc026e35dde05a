"""How long each way in takes: starting, a cached run, answering, serving, and a training step."""

import json
import os
import random
import signal
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import inputs
import pandas as pd
import psutil
from common import mirrored, run, run_parts, seqflow, state

import seqflow as api

EMPTY_FLOW = """
import seqflow
from prefect import flow, task
nothing = task(lambda: None)
flow(lambda: [nothing() for _ in range(6)] and None, name="empty")()
"""
JOBS = {
    "sst5": ["classifier", "sst5", "--epochs", 1],
    "timemachine": ["lm", "timemachine", "--epochs", 2],
    "m4-hourly": ["forecaster", "m4-hourly", "--minutes", 0.05],
    "multi30k-en-de": ["translator", "multi30k-en-de", "--epochs", 1, "--width", 192],
}


def median_seconds(work, rounds=3):
    def once():
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(rounds))


def command(*words, **options):
    return lambda: subprocess.run([sys.executable, *map(str, words)], capture_output=True, check=False, **options)


@contextmanager
def serving(workspace, *words):
    process = subprocess.Popen(
        [sys.executable, "-m", "seqflow", *words, "--workspace", workspace],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )
    try:
        yield process.stdout.readline().split()[-1], process
    finally:
        process.send_signal(signal.SIGTERM)
        process.wait()


def starting(workspace):
    for words in (["--help"], ["train", "lm", "--no-such-option"]):
        seconds = median_seconds(command("-m", "seqflow", *words))
        state(f"seqflow {' '.join(words)}", f"{seconds:.2f} s", "0.4 s", seconds < 0.4)
    job = ["train", "classifier", "sst5", "--preset", "debug"]
    seqflow(workspace, *job)
    home = {"env": os.environ | {"PREFECT_HOME": str(Path(workspace, "empty"))}}
    empty, cached = median_seconds(command("-c", EMPTY_FLOW, **home)), median_seconds(lambda: seqflow(workspace, *job))
    state(
        "a cached train",
        f"{cached:.1f} s, {cached / empty:.2f}x an empty flow's {empty:.1f} s",
        "1.4x",
        cached <= 1.4 * empty,
    )
    with serving(workspace, "ui"):
        time.sleep(8)
        cached = median_seconds(lambda: seqflow(workspace, *job))
    state("a cached train while the UI runs", f"{cached:.1f} s", "4 s", cached < 4)


def sentences_to_ask():
    return pd.read_csv(mirrored("tatoeba_fra/fra.txt"), sep="\t", header=None, quoting=3)[0][80_000::40].tolist()


def answering(workspace):
    import mlflow.pyfunc

    sentences = sentences_to_ask()
    series = pd.read_csv(inputs.write_series(Path(workspace, "series.csv")))
    asked = {
        "sst5": sentences[:2000],
        "timemachine": sentences[:20],
        "multi30k-en-de": sentences[:500],
        "m4-hourly": series,
    }
    torch_seconds = median_seconds(command("-c", "import torch"))
    print(f"| model | input | command | Python | MLflow | HTTP |  (import torch: {torch_seconds:.2f} s)")
    for name, words in JOBS.items():
        seqflow(workspace, "train", *words, "--use", "network" if words[0] == "translator" else "best")
        model, exported = (
            api.load(name, workspace=workspace),
            mlflow.pyfunc.load_model(str(api.export(name, Path(workspace, name), workspace=workspace))),
        )
        with (
            serving(workspace, "serve", name, "--port", "0") as (url, _),
            httpx.Client(trust_env=False, timeout=600) as client,
        ):
            for data in (asked[name][: 700 if name == "m4-hourly" else 1], asked[name]):
                is_table, rounds = isinstance(data, pd.DataFrame), 9 if len(data) in (1, 700) else 1
                file = Path(workspace, "asked.csv" if is_table else "asked.txt")
                file.write_text(data.to_csv(index=False) if is_table else "\n".join(data), encoding="utf-8")
                body = (
                    {"content": file.read_bytes(), "headers": {"content-type": "text/csv"}}
                    if is_table
                    else {"json": {"inputs": data}}
                )
                ways = [
                    lambda file=file, name=name: run(
                        sys.executable,
                        "-m",
                        "seqflow",
                        "predict",
                        name,
                        "--file",
                        file,
                        "--output",
                        Path(workspace, "out.jsonl"),
                        "--workspace",
                        workspace,
                    ),
                    lambda data=data, model=model: model.predict(data),
                    lambda data=data, exported=exported: exported.predict(data),
                    lambda body=body, url=url: client.post(url, **body).raise_for_status(),
                ]
                times = [median_seconds(way, rounds if place else min(rounds, 3)) for place, way in enumerate(ways)]
                print(
                    f"| {words[0]} | {len(data):,} | "
                    + " | ".join(f"{1000 * seconds:,.0f}" for seconds in times)
                    + " |",
                    flush=True,
                )
        if words[0] == "lm":
            costs = [
                1000
                * median_seconds(lambda length=length, model=model: model.predict("The", length=length), 1)
                / length
                for length in (200, 3000)
            ]
            state(
                f"a token of 200 and of 3,000 ({model.model.uses})",
                "{:.2f} and {:.2f} ms".format(*costs),
                "the same",
                costs[1] < 1.2 * costs[0],
            )


def load(workspace):
    seqflow(workspace, "train", *JOBS["sst5"])
    with serving(workspace, "serve", "sst5", "--port", "0") as (url, server):
        _load(url, server, sentences_to_ask())


def _load(url, server, sentences):
    def ask(seconds):
        with httpx.Client(trust_env=False) as client:
            end, statuses = time.monotonic() + seconds, []
            while time.monotonic() < end:
                statuses.append(client.post(url, json={"inputs": [random.choice(sentences)]}).status_code)
        return statuses

    memory = []
    with ThreadPoolExecutor(8) as clients:
        for seconds in (30, 60):  # first long enough to have met every length, each of which compiles a kernel
            statuses = [status for own in clients.map(ask, [seconds] * 8) for status in own]
            memory.append(psutil.Process(server.pid).memory_info().rss / 2**20)
    errors = sum(status != 200 for status in statuses)
    measured = f"{len(statuses):,} requests, {errors} errors, {memory[0]:.0f} MB before and {memory[1]:.0f} MB after"
    state("8 clients for a minute", measured, "no error, no growth", not errors and memory[1] < 1.02 * memory[0])


def steps(workspace):
    """Each default network on its usual data: its share of the matrix rate, and its speed without bf16."""
    jobs = [
        ["lm", "ptb", "--tokens", "whitespace", "--lines"],
        ["classifier", "imdb"],
        ["forecaster", "m4-hourly"],
        ["translator", "multi30k-en-fr"],
    ]
    for job, *options in jobs:
        seqflow(own := Path(workspace, job), "train", job, *options, "--use", "baseline")
        [encoded] = [*own.glob("data/stages/tokenize-*"), *own.glob("data/stages/scale-*")]
        driver = [sys.executable, Path(__file__).parent / "drivers" / "stepping.py", job, encoded]
        found = run(*driver, "auto").output
        auto, plain = (
            run("env", "ONEDNN_MAX_CPU_ISA=AVX2", *driver, arithmetic).output for arithmetic in ("auto", "fp32")
        )
        print(
            f"      {job}: {json.dumps(found)}; with AVX2 only, auto is {auto['arithmetic']}: "
            f"{auto['step_ms']} ms against fp32's {plain['step_ms']}",
            flush=True,
        )


run_parts(__doc__, starting, answering, load, steps)

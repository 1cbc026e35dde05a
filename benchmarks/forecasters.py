"""A forecaster's errors on public and made-up series, the honesty of its intervals, and its memory."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import sales
from common import mirrored, run_parts, seqflow, state, train


def members(workspace, result):
    """Every baseline's test scores, from the evaluate stage's record."""
    records = (json.loads(path.read_bytes()) for path in Path(workspace).glob("data/stages/evaluate-*/stage.json"))
    found = next(record for record in records if record["scores"] == result["scores"])["details"]["members"]
    print(f"      {result['verdict']} {result['headline']}")
    return found


def covers(result):
    coverage = result["scores"]["model"]["coverage"]
    state(f"{result['name']}, coverage of 80% intervals", f"{coverage:.1%}", "70% to 90%", 0.7 <= coverage <= 0.9)


def ett(workspace):
    result = train(workspace, "forecaster", "etth1", "--horizon", 96, "--split", 8640, 2880, 2880, "--minutes", 1)
    errors = {name: round(scores["scaled_mse"], 4) for name, scores in members(workspace, result).items()}
    state("ETTh1, seasonal naive", errors["seasonal naive"], 0.512, round(errors["seasonal naive"], 3) == 0.512)
    state("ETTh1, scaled MSE", errors, 0.370, errors["model"] <= 0.370)
    covers(result)


def m4(workspace):
    result = train(workspace, "forecaster", "m4-hourly", "--horizon", 48, "--season", 24, "--minutes", 3)
    for name, scores in members(workspace, result).items():
        print(f"      {name}: sMAPE {scores['smape']:.3f}, MASE {scores['mase']:.3f}")
    command = [sys.executable, "-m", "seqflow", "predict", "m4-hourly", "--workspace", workspace, "--json"]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    forecast = np.array([json.loads(line)["forecast"] for line in lines]).reshape(-1, 48)
    past, actual = (
        pd.read_csv(mirrored(f"m4_hourly/Hourly-{part}.csv"), index_col=0).to_numpy() for part in ("train", "test")
    )
    errors = np.abs(forecast - actual)
    smape = (200 * errors / (np.abs(forecast) + np.abs(actual))).mean()
    mase = (errors.mean(1) / np.nanmean(np.abs(past[:, 24:] - past[:, :-24]), 1)).mean()
    state("M4 Hourly, sMAPE of predict", f"{smape:.3f}", "9.33, aiming at 8.7", smape <= 9.33)
    state("M4 Hourly, MASE of predict", f"{mase:.3f}", "0.893, aiming at 0.78", mase <= 0.893)


def defaults(workspace):
    for name in ("air-passengers", "melbourne-temperatures"):
        result = train(workspace, "forecaster", name)
        errors = {member: scores["mae"] for member, scores in members(workspace, result).items()}
        state(
            f"{name}, MAE",
            f"{errors['model']:.2f}",
            f"under {errors['seasonal naive']:.2f}",
            errors["model"] < errors["seasonal naive"],
        )
    covers(result)
    members(
        workspace, train(workspace, "forecaster", mirrored("stock_aapl/HistoricalQuotes.csv"), "--target", "Close/Last")
    )


def demand(workspace):
    sales.generate(seed=1).to_csv(path := Path(workspace, "sales.csv"), index=False)
    plain, known = (
        train(workspace, "forecaster", path, *more)["scores"]["model"] for more in ([], ["--known", "promotion"])
    )
    for scores, words in ((plain, "without"), (known, "with")):
        state(f"total forecast {words} --known", f"{scores['bias']:+.1%}", "within 5%", abs(scores["bias"]) <= 0.05)
    errors = (
        f"{known['scaled_mse']:.3f} (MAE {known['mae']:.2f})",
        f"under {plain['scaled_mse']:.3f} ({plain['mae']:.2f})",
    )
    state("scaled MSE with --known", *errors, known["scaled_mse"] < 0.95 * plain["scaled_mse"])


def memory(workspace):
    times, random = (
        pd.date_range("2023-01-01", periods=10_000, freq="h").strftime("%Y-%m-%d %H:%M"),
        np.random.default_rng(0),
    )
    with (path := Path(workspace, "meters.csv")).open("w", encoding="utf-8") as file:
        file.write("meter,time,value\n")
        for meter in range(1000):
            values = 50 + 10 * np.sin(np.arange(10_000) * np.pi / 12 + meter) + random.normal(0, 2, 10_000)
            file.writelines(
                f"M{meter},{time},{value:.2f}\n" for time, value in zip(times, values.tolist(), strict=True)
            )
    finished = seqflow(workspace, "train", "forecaster", path, "--minutes", 0.2)
    print(
        f"      {finished.seconds:.0f} s:",
        {stage["name"]: round(stage["seconds"], 1) for stage in finished.output["stages"]},
    )
    state(
        "1,000 series of 10,000 points",
        f"{finished.peak_megabytes:,.0f} MB",
        "under 2,000 MB",
        finished.peak_megabytes < 2000,
    )


run_parts(__doc__, ett, m4, defaults, demand, memory)

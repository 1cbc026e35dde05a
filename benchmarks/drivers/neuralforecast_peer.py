"""One of neuralforecast's models on ETTh1 or M4 Hourly. It runs in neuralforecast's own environment.

python neuralforecast_peer.py ett|m4 LSTM|NHITS STEPS FILE...
"""

import contextlib
import json
import sys
import time
from importlib.metadata import version

import numpy as np
import pandas as pd
from neuralforecast import NeuralForecast, models

data, kind, steps, *files = sys.argv[1:]
settings = {
    "h": 96 if data == "ett" else 48,
    "input_size": 336,
    "max_steps": int(steps),
    "num_lr_decays": 3,
    "windows_batch_size": 256 if kind == "NHITS" else 32,
    "scaler_type": "standard",
    "val_check_steps": int(steps) // 4,
    "accelerator": "cpu",
    **dict.fromkeys(("logger", "enable_progress_bar", "enable_checkpointing", "enable_model_summary"), False),
}
if data == "ett":
    settings["early_stop_patience_steps"] = 2
if kind == "LSTM":
    settings |= {
        "encoder_hidden_size": 64,
        "encoder_n_layers": 1,
        "inference_windows_batch_size": 256,
        "learning_rate": 3e-3,
    }
model, fitting = getattr(models, kind)(**settings), []
real_fit = type(model).fit


def timed_fit(*arguments, **options):
    started, fitted = time.perf_counter(), real_fit(*arguments, **options)
    fitting.append(time.perf_counter() - started)
    return fitted


type(model).fit = timed_fit
forecaster = NeuralForecast([model], freq=1)
with contextlib.redirect_stdout(sys.stderr):
    if data == "ett":
        wide = pd.read_csv(files[0], index_col=0)[:14400].reset_index(drop=True)
        wide = (wide - wide[:8640].mean()) / wide[:8640].std(ddof=0)
        table = wide.rename_axis("ds").reset_index().melt("ds", var_name="unique_id", value_name="y")
        found = forecaster.cross_validation(table, val_size=2880, test_size=2880, n_windows=None)
        scores = {"scaled_mse": float(((found[kind] - found["y"]) ** 2).mean())}
    else:
        past, actual = (pd.read_csv(file, index_col=0).sort_index() for file in files)
        table = (
            np.log(past.set_axis(range(past.shape[1]), axis=1))
            .stack()
            .dropna()
            .rename_axis(["unique_id", "ds"])
            .reset_index(name="y")
        )
        forecaster.fit(table.astype({"ds": int}))
        forecast = np.exp(forecaster.predict().sort_values(["unique_id", "ds"])[kind].to_numpy()).reshape(-1, 48)
        past, errors = past.to_numpy(), np.abs(forecast - actual.to_numpy())
        scores = {
            "smape": float((200 * errors / (forecast + actual.to_numpy())).mean()),
            "mase": float((errors.mean(1) / np.nanmean(np.abs(past[:, 24:] - past[:, :-24]), 1)).mean()),
        }
print(json.dumps({"scores": scores, "seconds": sum(fitting), "version": version("neuralforecast")}))

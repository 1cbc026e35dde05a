"""Forecasts from a pretrained Chronos model (Ansari and others 2025), which has learnt from many other series."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from seqflow.base.devices import fast_precision
from seqflow.base.errors import InputError
from seqflow.base.files import read_json
from seqflow.base.progress import check_wanted, progress_bar
from seqflow.jobs.forecaster.panel import Values
from seqflow.jobs.forecaster.request import Request
from seqflow.jobs.forecaster.splitting import Origins
from seqflow.sources.calendars import Whole
from seqflow.sources.pretrained import opening

PATCH = 16
"""The steps that make one token."""
TAKES_INPUTS = {"Chronos2Pipeline": True, "Chronos3Pipeline": True, "ChronosBoltPipeline": False}
_BATCH_TOKENS = {"cpu": 1024, "other": 32_768}


def kind_of(folder: Path, name: str) -> str:
    config = read_json(folder / "config.json")
    if config.get("chronos_pipeline_class") not in TAKES_INPUTS or "auto_map" in config:
        raise InputError(f'"{name}" is not a Chronos-2, Chronos-3 or Chronos-Bolt model. Name one with --pretrained.')
    return str(config["chronos_pipeline_class"])


def tokens_of(history: Any, steps: int) -> Any:
    """Of one series in one forecast."""
    return -(-history // PATCH) + 1 + -(-steps // PATCH)


@dataclass
class Chronos:
    """The model is opened when it is first needed, which it is not for forecasts that were made in training."""

    folder: Path
    device: str
    may_use_bf16: bool

    @cached_property
    def _pipeline(self) -> Any:
        with opening(self.folder):
            import torch
            from chronos import BaseChronosPipeline

            safely = {"trust_remote_code": False, "local_files_only": True, "use_safetensors": True}
            pipeline = BaseChronosPipeline.from_pretrained(str(self.folder), dtype=torch.float32, **safely)
        pipeline.model.to(self.device)
        if self.may_use_bf16 and fast_precision(self.device) == "bf16":
            # The layers between hold nearly all the weights. Values and forecasts need more digits than bf16 has.
            for name, layer in pipeline.model.named_modules():
                if isinstance(layer, torch.nn.Linear) and ".block." in name:
                    layer.to(torch.bfloat16).register_forward_pre_hook(lambda _, inputs: inputs[0].bfloat16())
                    layer.register_forward_hook(lambda _, __, output: output.float())
        return pipeline

    def forecast(self, request: Request) -> Values:
        """The median, or the mean if the frame's loss is squared."""
        found, done = np.empty((len(request.origins.series), request.steps)), 0
        with progress_bar("forecast") as show:
            for rows, firsts in self._batches(request):
                check_wanted()
                found[rows] = self._forecast(request.take(rows), firsts)
                show((done := done + len(rows)) / len(found), f"{len(found):,} forecasts")
        return found

    def tokens(self, request: Request, steps: int) -> float:
        """Of one forecast, on average. Each known input is read as one more series."""
        frame = request.history.frame
        each = tokens_of(np.minimum(request.origins.positions, frame.longest_context), steps)
        return float(each.mean() * (1 + frame.given * self._takes_inputs))

    def _batches(self, request: Request) -> Iterator[tuple[Whole, Whole]]:
        """Of as many tokens each, so that none is padded for another's sake."""
        history, (series, positions) = request.history, request.origins
        firsts = history.first_seen(series, positions, history.frame.longest_context)
        tokens = tokens_of(positions - firsts, request.steps) * (1 + history.frame.given * self._takes_inputs)
        for size in np.unique(tokens):
            alike, most = np.flatnonzero(tokens == size), _BATCH_TOKENS.get(self.device, _BATCH_TOKENS["other"])
            for rows in np.array_split(alike, min(-(-len(alike) * size // most), len(alike))):
                yield rows, firsts[rows]

    @cached_property
    def _takes_inputs(self) -> bool:
        return TAKES_INPUTS[kind_of(self.folder, self.folder.name)]

    def _forecast(self, request: Request, firsts: Whole) -> Values:
        import torch

        history, (series, positions), steps = request.history, request.origins, request.steps
        values = history.between(Origins(series, firsts), positions)
        # It standardises too, but in too few digits for a meter's readings.
        centre, spread = np.nanmean(values, 1, keepdims=True), np.nanstd(values, 1, keepdims=True)
        values = ((values - centre) / np.where(spread > 0, spread, 1)).astype(np.float32)
        tasks: list[Any] = [
            torch.from_numpy(own[:length]) for own, length in zip(values, positions - firsts, strict=True)
        ]
        if history.frame.given and self._takes_inputs:
            given = history.inputs(series[:, None], firsts[:, None] + np.arange(values.shape[1] + steps))
            tasks = [_with_inputs(past, own[: len(past) + steps]) for past, own in zip(tasks, given, strict=True)]
        levels = list(self._pipeline.quantiles)
        together = {"batch_size": len(tasks) * (1 + history.frame.given)} if self._takes_inputs else {}
        with warnings.catch_warnings(action="ignore"):  # of a horizon so long that forecasts are fed back
            found = self._pipeline.predict_quantiles(tasks, steps, levels, **together)[0]
        quantiles = np.sort(np.array([own.float().cpu().numpy().reshape(steps, -1) for own in found]))
        median = quantiles[..., levels.index(0.5), None]
        if history.frame.loss == "absolute":
            return np.asarray(centre + spread * median[..., 0])
        # After a lone spike its upper tail can be hundreds of times anything seen.
        reach = (np.nanmax(values, 1) - np.nanmin(values, 1))[:, None, None]
        quantiles = quantiles.clip(median - reach, median + reach)
        shares = np.diff([0, *np.convolve(levels, [0.5, 0.5], "valid"), 1])
        return np.asarray(centre + spread * (quantiles @ shares))


def _with_inputs(past: Any, given: Values) -> dict[str, Any]:
    """given: (past and future, inputs). An input that never changed has taught it nothing, and is left out."""
    columns = {f"{place:02}": own.astype(np.float32) for place, own in enumerate(given.T)}
    columns = {name: own if np.ptp(own[: len(past)]) else 0 * own for name, own in columns.items()}
    return {
        "target": past,
        "past_covariates": {name: own[: len(past)] for name, own in columns.items()},
        "future_covariates": {name: own[len(past) :] for name, own in columns.items()},
    }

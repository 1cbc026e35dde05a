"""What the training loop minimises for a forecaster."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from seqflow.jobs.forecaster.network import Committee
from seqflow.jobs.forecaster.prepared import Prepared
from seqflow.jobs.forecaster.splitting import Origins
from seqflow.jobs.forecaster.windows import Windows
from seqflow.nn.checkpoint import Tensors
from seqflow.nn.training import Plan
from seqflow.sources.calendars import Whole


@dataclass
class Predicting:
    """Predict the steps after each origin. A gap among them teaches nothing."""

    data: Prepared
    origins: Origins
    validation: Origins | None
    network: Committee
    plan: Plan
    batch_size: int
    carried: Tensors = field(default_factory=dict)
    earlier: list[Committee] = field(default_factory=list)
    """In a refit, the networks that it goes on from, oldest first."""

    def epoch(self, random: np.random.Generator) -> list[tuple[int, Whole]]:
        """The members take turns, so one schedule trains them all."""
        count = len(self.origins.series)
        # Batches of one size, because the CPU's kernels are compiled anew for each shape.
        shape = (-(-count // self.batch_size), min(self.batch_size, count))
        orders = [np.resize(random.permutation(count), shape) for _ in self.network.members]
        return [(member, order[index]) for index in range(shape[0]) for member, order in enumerate(orders)]

    def loss(self, batch: tuple[int, Whole], done: float) -> Tensor:
        member, origins = batch[0], self.origins.take(batch[1])
        windows = self.data.history.windows(origins, self.network.shape.steps)
        return self._loss(self.network, origins, windows, slice(member, member + 1))

    def validation_loss(self, network: Committee) -> float:
        assert self.validation
        batches = self.data.history.batches(self.validation, network.shape.steps)
        total = sum(float(self._loss(network, *batch)) * len(batch[0].series) for batch in batches)
        return total / len(self.validation.series)

    def _loss(self, network: Committee, origins: Origins, windows: Windows, which: slice = slice(None)) -> Tensor:
        forecast = network.standard_forecast(windows, which)
        targets = windows.standard.forward(self.data.history.future(origins, network.shape.steps))
        weights = np.isfinite(targets) * windows.weights
        wanted, weight = (torch.from_numpy(array).to(forecast.device) for array in (np.nan_to_num(targets), weights))
        errors = ((forecast - wanted) * weight).abs().clamp(max=30)  # one misprint must not pass for divergence
        return (errors if self.data.history.frame.loss == "absolute" else errors.square()).mean()

"""What the training loop minimises for a forecaster."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from seqflow.forecaster.network import Network
from seqflow.forecaster.prepared import Prepared
from seqflow.forecaster.splitting import Origins
from seqflow.forecaster.windows import Windows
from seqflow.nn.checkpoint import Tensors
from seqflow.nn.training import Plan
from seqflow.sources.calendars import Whole


@dataclass
class Predicting:
    """Predict the steps after each origin. A gap among them teaches nothing."""

    data: Prepared
    origins: Origins
    validation: Origins | None
    network: Network
    plan: Plan
    batch_size: int
    carried: Tensors = field(default_factory=dict)
    tested: Network | None = None
    """In a refit, the network that it goes on from."""

    def epoch(self, random: np.random.Generator) -> list[Whole]:
        order = random.permutation(len(self.origins.series))
        # Batches of one size, because the CPU's kernels are compiled anew for each shape.
        size = min(self.batch_size, len(order))
        return list(np.resize(order, (-(-len(order) // size), size)))

    def loss(self, batch: Whole) -> Tensor:
        origins = self.origins.take(batch)
        return self._loss(self.network, origins, self.data.history.windows(origins, self.network.shape.steps))

    def validation_loss(self, network: Network) -> float:
        assert self.validation
        batches = self.data.history.batches(self.validation, network.shape.steps)
        total = sum(float(self._loss(network, *batch)) * len(batch[0].series) for batch in batches)
        return total / len(self.validation.series)

    def _loss(self, network: Network, origins: Origins, windows: Windows) -> Tensor:
        forecast = network.standard_forecast(windows)
        targets = windows.standard.forward(self.data.history.future(origins, network.shape.steps))
        weights = np.isfinite(targets) * windows.weights
        wanted, weight = (torch.from_numpy(array).to(forecast.device) for array in (np.nan_to_num(targets), weights))
        errors = ((forecast - wanted) * weight).abs().clamp(max=30)  # one misprint must not pass for divergence
        return (errors if self.data.history.frame.loss == "absolute" else errors.square()).mean()

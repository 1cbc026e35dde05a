"""Networks that differ only in their seed. Their mean is steadier than any one of them."""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from seqflow.nn.checkpoint import Shaped


class SeedEnsemble(Shaped):
    network_type: ClassVar[type[nn.Module]]

    def __init__(self, shape: Any) -> None:
        super().__init__(shape)
        self.members = nn.ModuleList(self.network_type(shape) for _ in range(shape.members))

    def mean(self, output: Callable[[Any], Tensor], which: slice = slice(None)) -> Tensor:
        return torch.stack([output(network) for network in list(self.members)[which]]).mean(0)

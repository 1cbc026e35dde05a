"""Additive attention (Bahdanau, Cho and Bengio 2015)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Memory(NamedTuple):
    """An encoded batch, as attention reads it."""

    values: Tensor
    """(batch, source, width)"""
    keys: Tensor
    """(batch, source, size), projected once a sentence and not once a step."""
    bias: Tensor
    """(batch, source): minus infinity at padding, and 0 elsewhere."""
    cues: Tensor
    """(batch, source, any size), for a decoder's own use."""

    def take(self, rows: Tensor) -> "Memory":
        return Memory(*(part[rows] for part in self))


class AdditiveAttention(nn.Module):
    def __init__(self, queries: int, states: int, size: int) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(queries, size, bias=False), nn.Linear(states, size)
        self.energy = nn.Parameter(torch.randn(size) / size**0.5)

    def forward(self, queries: Tensor, memory: Memory, prior: Tensor | float = 0) -> tuple[Tensor, Tensor]:
        """Returns the contexts, (time, rows, width), and the weights, (time, rows, source).

        queries: (time, rows, queries). A sentence may have several rows side by side, one for each hypothesis in
        its beam. They share its memory, which is never copied.
        prior: (batch, rows of one sentence * time, source), added to the energies.
        """
        (time, rows, _), batch = queries.shape, len(memory.keys)
        asked = self.query(queries).transpose(0, 1).reshape(batch, -1, 1, len(self.energy))
        energies = (asked + memory.keys[:, None]).tanh_() @ self.energy
        weights = (energies.float() + memory.bias[:, None] + prior).softmax(2)
        contexts = weights.to(memory.values.dtype) @ memory.values
        return contexts.view(rows, time, -1).transpose(0, 1), weights.view(rows, time, -1).transpose(0, 1)

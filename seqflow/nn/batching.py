"""Reading one long sequence in batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from seqflow.errors import InputError

Sampling = Literal["sequential", "random"]


class Windows(NamedTuple):
    inputs: Tensor
    """(steps, batch)"""
    targets: Tensor
    """The inputs moved on by one."""
    continues: bool
    """Whether each row goes on from the same row of the batch before, so that its state can be carried."""


@dataclass
class StreamEpoch:
    """One pass over a stream. The two ways of sampling differ only in where each window starts."""

    stream: Tensor
    starts: Tensor
    """(batches, batch)"""
    steps: int
    sampling: Sampling

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> Windows:
        along = torch.arange(self.steps + 1, device=self.stream.device)
        windows = self.stream[self.starts[index] + along[:, None]].long()
        return Windows(windows[:-1], windows[1:], self.sampling == "sequential" and index > 0)

    def __iter__(self) -> Iterator[Windows]:
        return (self[index] for index in range(len(self)))


def stream_epoch(
    stream: Tensor, batch_size: int, steps: int, sampling: Sampling, random: np.random.Generator
) -> StreamEpoch:
    """Drop a random offset below `steps`, and cut the rest into windows.

    Random sampling shuffles them. Sequential partitioning folds them into `batch_size` rows, read left to right.
    """
    # One window more than the batch, so that it fills whatever the offset.
    if len(stream) < (needed := (batch_size + 1) * steps):
        raise InputError(
            f"The training text has {len(stream):,} tokens, and one batch of {batch_size} by {steps} steps "
            f"needs {needed:,}.\nGive more text, or lower --batch-size or --steps."
        )
    offset = int(random.integers(steps))
    starts = np.arange(offset, len(stream) - steps, steps)
    used = len(starts) // batch_size * batch_size
    if sampling == "random":
        by_batch = random.permutation(starts)[:used].reshape(-1, batch_size)
    else:
        by_batch = starts[:used].reshape(batch_size, -1).T
    return StreamEpoch(stream, torch.tensor(by_batch, device=stream.device), steps, sampling)

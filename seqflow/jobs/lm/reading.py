"""Running the network over whole texts, for scoring."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seqflow.jobs.lm.network import RecurrentLanguageModel
from seqflow.text.vocabulary import Ids

ROW_TOKENS, RUN_UP = 1024, 256
_BATCH_TOKENS = 32_768
_LOGITS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Streams:
    """Separate texts, laid end to end. Position i is shown `inputs[i]` and must predict `targets[i]`."""

    inputs: Ids
    targets: Ids
    begins: NDArray[np.intp]
    """For each position, where its own text begins."""

    @classmethod
    def of(cls, texts: Sequence[Ids], start: int) -> Self:
        targets, lengths = np.concatenate(texts), np.array([len(text) for text in texts])
        begins = np.repeat(lengths.cumsum() - lengths, lengths)
        inputs = np.roll(targets, 1)
        inputs[begins] = start
        return cls(inputs, targets, begins)

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def is_first(self) -> NDArray[np.bool_]:
        return np.asarray(self.begins == np.arange(len(self)))

    def stretch(self, start: int, end: int) -> "Streams":
        return Streams(self.inputs[start:end], self.targets[start:end], (self.begins[start:end] - start).clip(0))


def network_outputs(network: RecurrentLanguageModel, streams: Streams) -> Tensor:
    """The output at each position: (positions, width).

    One long row would run a step at a time. So a text is cut into rows that run side by side, and each row
    takes a run-up through the tokens before it to gather its state.
    """
    device = network.bias.device
    outputs = torch.empty(len(streams), network.shape.width, device=device)
    inputs = torch.from_numpy(streams.inputs).to(device)
    for rows in _batches_of_rows(streams):
        run_up, start, end = torch.from_numpy(rows).to(device).T
        positions = run_up + torch.arange(int((rows[:, 2] - rows[:, 0]).max()), device=device)[:, None]
        wanted = (positions >= start) & (positions < end)
        outputs[positions[wanted]] = network(inputs[positions.clamp(max=len(streams) - 1)])[0][wanted].float()
    return outputs


def _batches_of_rows(streams: Streams) -> Iterator[NDArray[np.intp]]:
    """Rows of like length together, each as (start of its run-up, start, end)."""
    starts = np.flatnonzero((np.arange(len(streams)) - streams.begins) % ROW_TOKENS == 0)
    run_ups = np.maximum(starts - RUN_UP, streams.begins[starts])
    rows = np.stack([run_ups, starts, np.append(starts[1:], len(streams))], axis=1)
    rows = rows[np.argsort(run_ups - rows[:, 2], kind="stable")]
    while len(rows):
        how_many = _BATCH_TOKENS // (rows[0, 2] - rows[0, 0])
        yield rows[:how_many]
        rows = rows[how_many:]


class TokenScores(NamedTuple):
    log_probability: Tensor
    """Of the token that came."""
    confidence: Tensor
    """The log-probability of the likeliest token, whichever came."""


def next_token_scores(network: RecurrentLanguageModel, outputs: Tensor, targets: Ids) -> TokenScores:
    """outputs: (positions, width); targets and both results: (positions,)"""
    rows = max(16, _LOGITS_AT_ONCE // network.shape.vocabulary)
    came = torch.from_numpy(targets).to(outputs.device, torch.long)
    scores = torch.empty(2, len(outputs), device=outputs.device)
    for start in range(0, len(outputs), rows):
        here = slice(start, start + rows)
        log_probabilities = network.logits(outputs[here]).log_softmax(1)
        scores[0, here] = log_probabilities.gather(1, came[here, None])[:, 0]
        scores[1, here] = log_probabilities.amax(1)
    return TokenScores(*scores.cpu())

"""A cache of recent states (Grave, Joulin and Usunier 2017).

When the network's state is like one that it had a moment ago, the token that came then is likely to come
again. That catches names and phrases that are new in this text, which no training could have taught.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from seqflow.base.settings import Settings
from seqflow.core.member import FitContext, Fitted, Member
from seqflow.jobs.lm.prepared import Prepared
from seqflow.jobs.lm.streams import CACHE_TOKENS, Distributions, Predictions, Streams
from seqflow.text.sentences import Rows

SHARPNESS = (4.0, 16.0, 48.0)
"""One cache for each: from nearly a count of recent tokens, to nearly the single closest state."""
EVIDENCE = len(SHARPNESS) + 2
_QUERIES_AT_ONCE = 256


class Cache(Member):
    name = "cache"
    needs = ("network",)
    uses_gpu = True

    @classmethod
    def fit(cls, data: Prepared, settings: Settings, context: FitContext) -> Fitted:
        return data.validated(cls(), context.members)

    def predict(self, inputs: Streams) -> Predictions:
        probabilities, evidence = cache_probabilities(inputs.states["network"], inputs)
        has_opinion = np.repeat(~inputs.is_first[:, None], len(SHARPNESS), 1)
        return Predictions(probabilities.double().numpy(), evidence.numpy(), has_opinion)

    def reader(self, prompts: Sequence[Sequence[int]], others: dict[str, Any]) -> "_Reader":
        return _Reader(others["network"], prompts)

    def save(self, folder: Path) -> None:
        """It learns nothing."""

    @classmethod
    def load(cls, folder: Path, device: str) -> Self:
        return cls()


class _Reader:
    """It holds only the prompt. A model that took its own words as evidence would fall into loops."""

    components = len(SHARPNESS)

    def __init__(self, network: Any, prompts: Sequence[Sequence[int]]) -> None:
        """A prompt's last output has no follower yet, so it is hidden, as padding is."""
        self.network, self.keys = network, functional.normalize(pad_sequence(network.prompted, True), dim=2)
        self.followers = pad_sequence([torch.tensor([*prompt[1:], 0]) for prompt in prompts], True)
        lengths = torch.tensor([len(prompt) - 1 for prompt in prompts], device=self.keys.device)
        self.hidden = torch.arange(self.keys.shape[1], device=self.keys.device) >= lengths[:, None, None]

    def read(self, tokens: Rows, rows: Rows | None) -> None:
        if rows is not None:
            self.keys, self.followers, self.hidden = self.keys[rows], self.followers[rows], self.hidden[rows]

    @torch.inference_mode()
    def look(self) -> Predictions:
        weights, evidence = attend(functional.normalize(self.network.outputs)[:, None], self.keys, self.hidden)
        is_empty = self.hidden[:, :, 0]
        self.weights, evidence = weights[:, :, 0].nan_to_num().cpu(), evidence[:, 0].masked_fill(is_empty, 0).cpu()
        return Predictions(np.empty((0, 1)), evidence.numpy(), (~is_empty).expand(-1, len(SHARPNESS)).cpu().numpy())

    def add(self, shares: Distributions, total: Distributions) -> None:
        mixed = (self.weights * torch.from_numpy(shares).T[..., None]).sum(0)
        torch.from_numpy(total).scatter_add_(1, self.followers, mixed)


class Attention(NamedTuple):
    weights: Tensor
    """(sharpness, queries, keys), summing to one over the keys."""
    evidence: Tensor
    """(queries, EVIDENCE): how many keys there are, how close the closest is, and how few share the weight."""


def attend(queries: Tensor, keys: Tensor, hidden: Tensor) -> Attention:
    """queries: (queries, width) and keys: (keys, width), both of unit length; hidden: (queries, keys)

    Each may have a batch's axis in front, which in the weights then follows the sharpness'.
    """
    similarity = (queries @ keys.mT).masked_fill_(hidden, -torch.inf)
    sharpness = torch.tensor(SHARPNESS, device=queries.device)
    weights = (similarity * sharpness.view(-1, *[1] * similarity.dim())).softmax(-1)
    how_many = (hidden.shape[-1] - hidden.sum(-1)).log()
    return Attention(weights, torch.stack([how_many, similarity.amax(-1), *weights.amax(-1).log()], -1))


def cache_probabilities(outputs: Tensor, streams: Streams) -> tuple[Tensor, Tensor]:
    """Each cache's probability of each target, (positions, sharpness), and the evidence.

    A position sees only earlier ones of its own text, so the first of a text has an empty cache and gets zeros.
    """
    device = outputs.device
    states = functional.normalize(outputs)
    targets, begins = (torch.from_numpy(array).to(device) for array in (streams.targets, streams.begins))
    positions = torch.arange(len(streams), device=device)
    oldest = torch.maximum(begins, positions - CACHE_TOKENS)
    probabilities, evidence = [], []
    for start in range(0, len(streams), _QUERIES_AT_ONCE):
        queries = slice(start, start + _QUERIES_AT_ONCE)
        keys = slice(max(start - CACHE_TOKENS, int(streams.begins[start])), queries.stop)
        hidden = (positions[keys] >= positions[queries, None]) | (positions[keys] < oldest[queries, None])
        attention = attend(states[queries], states[keys], hidden)
        same_token = (targets[keys] == targets[queries, None]).float()
        probabilities.append((attention.weights * same_token).sum(2).T)
        evidence.append(attention.evidence)
    is_empty = (positions == begins)[:, None]
    return torch.cat(probabilities).masked_fill(is_empty, 0).cpu(), torch.cat(evidence).masked_fill(is_empty, 0).cpu()

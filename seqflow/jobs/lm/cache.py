"""A cache of recent states (Grave, Joulin and Usunier 2017).

When the network's state is like one that it had a moment ago, the token that came then is likely to come
again. That catches names and phrases that are new in this text, which no training could have taught.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from seqflow.jobs.lm.reading import Streams

WINDOW = 2048
SHARPNESS = (4.0, 16.0, 48.0)
"""One cache for each: from nearly a count of recent tokens, to nearly the single closest state."""
EVIDENCE = len(SHARPNESS) + 2
_QUERIES_AT_ONCE = 256


class Attention(NamedTuple):
    weights: Tensor
    """(sharpness, queries, keys), summing to one over the keys."""
    evidence: Tensor
    """(queries, EVIDENCE): how many keys there are, how close the closest is, and how few share the weight."""


def attend(queries: Tensor, keys: Tensor, hidden: Tensor) -> Attention:
    """queries: (queries, width) and keys: (keys, width), both of unit length; hidden: (queries, keys)"""
    similarity = (queries @ keys.T).masked_fill_(hidden, -torch.inf)
    sharpness = torch.tensor(SHARPNESS, device=queries.device)
    weights = (similarity * sharpness[:, None, None]).softmax(2)
    how_many = (hidden.shape[1] - hidden.sum(1)).log()
    return Attention(weights, torch.column_stack([how_many, similarity.amax(1), weights.amax(2).log().T]))


def cache_probabilities(outputs: Tensor, streams: Streams) -> tuple[Tensor, Tensor]:
    """Each cache's probability of each target, (positions, sharpness), and the evidence.

    A position sees only earlier ones of its own text, so the first of a text has an empty cache and gets zeros.
    """
    device = outputs.device
    states = functional.normalize(outputs)
    targets, begins = (torch.from_numpy(array).to(device) for array in (streams.targets, streams.begins))
    positions = torch.arange(len(streams), device=device)
    oldest = torch.maximum(begins, positions - WINDOW)
    probabilities, evidence = [], []
    for start in range(0, len(streams), _QUERIES_AT_ONCE):
        queries = slice(start, start + _QUERIES_AT_ONCE)
        keys = slice(max(start - WINDOW, int(streams.begins[start])), queries.stop)
        hidden = (positions[keys] >= positions[queries, None]) | (positions[keys] < oldest[queries, None])
        attention = attend(states[queries], states[keys], hidden)
        same_token = (targets[keys] == targets[queries, None]).float()
        probabilities.append((attention.weights * same_token).sum(2).T)
        evidence.append(attention.evidence)
    is_empty = (positions == begins)[:, None]
    return torch.cat(probabilities).masked_fill(is_empty, 0).cpu(), torch.cat(evidence).masked_fill(is_empty, 0).cpu()

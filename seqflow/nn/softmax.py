"""A softmax loss over a sample of the vocabulary.

With 10,000 words the output layer is most of a training step. Nearly all of that work goes to rare words that
are not in the batch, so a sample of them stands in for the rest. Scores always use the whole vocabulary.
"""

import torch
from torch import Tensor

NEGATIVES = 384
"""The fewest tokens that are drawn besides the batch's own."""


def candidate_count(distinct_targets: int) -> int:
    """Rounded up, because the CPU's bf16 kernels are compiled anew for each shape."""
    return -(-(distinct_targets + NEGATIVES) // 128) * 128


def sample_candidates(targets: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Choose every target, and other tokens by priority sampling (Duffield, Lund and Thorup 2007).

    Returns the candidates, what to add to their logits, and each target's place among them. The addition divides
    a candidate's share of the softmax's sum by its chance of being drawn, which leaves that sum unbiased.

    targets: (tokens,); weights: (vocabulary,), how strongly to favour each token
    """
    weights = weights.index_fill(0, targets, torch.inf)
    size = candidate_count(int(weights.isinf().sum()))
    if size >= len(weights):
        return torch.arange(len(weights)), torch.zeros_like(weights), targets
    priorities, drawn = (weights / (1 - torch.rand_like(weights))).topk(size + 1)
    candidates, threshold = drawn[:size], priorities[size]
    chances = (weights[candidates] / threshold).clamp(max=1)
    places = torch.empty_like(weights, dtype=torch.long)
    places[candidates] = torch.arange(size)
    return candidates, -chances.log(), places[targets]

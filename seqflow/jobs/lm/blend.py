"""Blending Kneser-Ney, the network and the caches, with weights that depend on the context.

N-grams deserve more weight after a context that they have often seen, and a cache when it holds a close match.
A small gate learns that on validation text. It sees only the context, never the token to come, so the blend is
a true distribution.
"""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from seqflow.nn.checkpoint import load_tensors, save_tensors
from seqflow.text.kneser_ney import UNSEEN, KneserNey, Rows

FIRST_CACHE = 2
"""The members are Kneser-Ney, the network, and then the caches."""
_HIDDEN = 16
_PRIOR = 4.0
"""The weight, in tokens of evidence, that holds the gate near fixed shares when validation text is short."""
_FITTING_TOKENS = 100_000


class Opinions(NamedTuple):
    probabilities: Tensor
    """(positions, members), of each position's target."""
    features: Tensor
    """(positions, features), of each position's context."""
    has_cache: Tensor
    """(positions,)"""

    def take(self, positions: Tensor | slice) -> "Opinions":
        return Opinions(*(field[positions] for field in self))


def context_features(baseline: KneserNey, contexts: Rows, confidence: Tensor, evidence: Tensor) -> Tensor:
    """How sure each member is. contexts: (order - 1, positions); confidence: (positions,)"""
    of_ngrams = np.concatenate([np.log(baseline.backoffs(contexts)), contexts != UNSEEN], dtype=np.float32)
    return torch.cat([torch.from_numpy(of_ngrams).T, confidence[:, None], evidence], dim=1)


class Gate(nn.Module):
    center: Tensor
    spread: Tensor

    def __init__(self, features: int, members: int) -> None:
        super().__init__()
        self.register_buffer("center", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))
        self.hidden, self.out = nn.Linear(features, _HIDDEN), nn.Linear(_HIDDEN, members)

    def forward(self, features: Tensor, has_cache: Tensor) -> Tensor:
        """Each member's share: (positions, members)."""
        logits: Tensor = self.out(self.hidden((features - self.center) / self.spread).tanh())
        is_cache = torch.arange(logits.shape[1]) >= FIRST_CACHE
        return logits.masked_fill(is_cache & ~has_cache[:, None], -torch.inf).softmax(1)

    def log_probabilities(self, opinions: Opinions) -> Tensor:
        shares: Tensor = self(opinions.features, opinions.has_cache)
        return (shares * opinions.probabilities).sum(1).log()

    @classmethod
    def fit(cls, opinions: Opinions) -> Self:
        opinions = opinions.take(slice(None, None, len(opinions.features) // _FITTING_TOKENS + 1))
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            gate = cls(opinions.features.shape[1], opinions.probabilities.shape[1])
        gate.center, gate.spread = opinions.features.mean(0), opinions.features.std(0, correction=0) + 0.1
        optimizer = torch.optim.LBFGS(gate.parameters(), max_iter=60, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            size = gate.hidden.weight.square().sum() + gate.out.weight.square().sum()
            penalty = _PRIOR * size + 0.05 * gate.out.bias.square().sum()
            value = (penalty - gate.log_probabilities(opinions).sum()) / len(opinions.features)
            value.backward()
            return value.detach()

        optimizer.step(loss)
        return gate.requires_grad_(False)

    def save(self, path: Path) -> None:
        save_tensors(path, self.state_dict(), {"features": len(self.center), "members": self.out.out_features})

    @classmethod
    def load(cls, path: Path) -> Self:
        weights, shape = load_tensors(path)
        gate = cls(**shape)
        gate.load_state_dict(weights)
        return gate.requires_grad_(False)

"""Members' shares that depend on the context.

N-grams deserve more weight after a context that they have often seen, and a cache when it holds a close match.
A small gate learns that on validation text. It sees only the context, never the token to come, so the blend is
a true distribution.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqflow.jobs.lm.streams import Predictions

Gate = dict[str, NDArray[np.float32]]
"""The weights of a network with one hidden layer, and the `center` and `spread` of its inputs."""

_HIDDEN = 16
_PRIOR = 4.0
"""The weight, in tokens of evidence, that holds the gate near fixed shares when validation text is short."""
_FITTING_TOKENS = 100_000


def gate_logits(gate: dict[str, Any], features: Any, tanh: Any = np.tanh) -> Any:
    """For arrays, or for tensors while it is fitted. Returns (positions, components)."""
    hidden = tanh((features - gate["center"]) / gate["spread"] @ gate["hidden.weight"].T + gate["hidden.bias"])
    return hidden @ gate["out.weight"].T + gate["out.bias"]


def fit_gate(predictions: Predictions) -> Gate:
    import torch

    sample = predictions.take(slice(None, None, len(predictions.features) // _FITTING_TOKENS + 1))
    probabilities, features, has_opinion = map(torch.tensor, sample)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        hidden, out = torch.nn.Linear(features.shape[1], _HIDDEN), torch.nn.Linear(_HIDDEN, probabilities.shape[1])
    layers = torch.nn.ModuleDict({"hidden": hidden, "out": out})
    gate = {
        "center": features.mean(0),
        "spread": features.std(0, correction=0) + 0.1,
        **dict(layers.named_parameters()),
    }
    optimizer = torch.optim.LBFGS(layers.parameters(), max_iter=60, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        shares = gate_logits(gate, features, torch.tanh).masked_fill(~has_opinion, -torch.inf).softmax(1)
        penalty = _PRIOR * (hidden.weight.square().sum() + out.weight.square().sum()) + 0.05 * out.bias.square().sum()
        value: torch.Tensor = (penalty - (shares * probabilities).sum(1).log().sum()) / len(features)
        value.backward()
        return value.detach()

    optimizer.step(loss)
    return {name: weights.detach().numpy() for name, weights in gate.items()}

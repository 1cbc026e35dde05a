"""From which probability each of a text's labels is given.

Giving a label raises F1 when its chance of being right is over half the best F1 (Lipton, Elkan and Naryanaswamy 2014).
Macro F1 takes that level for each label apart, and micro F1 for all together.
"""

import numpy as np
from numpy.typing import NDArray

TRUSTED_EXAMPLES = 50
"""With so many examples of a label, what happened to them counts as much as their probabilities do."""
LOWEST = 0.05
"""F1 alone would put a label that cannot be learnt on every text."""

Values = NDArray[np.float64]


def label_thresholds(probabilities: Values, targets: NDArray[np.bool_], metric: str) -> list[float]:
    """Both are (texts, labels). Log loss does not depend on thresholds, so with it they serve micro F1."""
    trust = targets.sum(0) / (targets.sum(0) + TRUSTED_EXAMPLES)
    # A rare label's best cut among a few examples is mostly luck, and its calibrated probabilities are steadier.
    worth = trust * targets + (1 - trust) * probabilities
    columns = list(zip(probabilities.T, worth.T, strict=True))
    if metric == "macro_f1":
        levels = [_best_f1(*column) / 2 for column in columns]
    else:
        levels = [0.5 if metric == "accuracy" else _best_f1(probabilities.ravel(), worth.ravel()) / 2] * len(columns)
    return [max(_cut(*column, level), LOWEST) for column, level in zip(columns, levels, strict=True)]


def _best_f1(probabilities: Values, worth: Values) -> float:
    hits = worth[np.argsort(-probabilities, kind="stable")].cumsum()
    return float((2 * hits / (hits[-1] + np.arange(1, len(hits) + 1))).max())


def _cut(probabilities: Values, worth: Values, level: float) -> float:
    """The threshold nearest to `level` that lets in the rows which together are worth most above it."""
    order = np.argsort(-probabilities, kind="stable")
    edges = np.concatenate([[1], probabilities[order], [0]])
    gains = np.append(0, (worth[order] - level).cumsum())
    taken = int(np.where(edges[:-1] > edges[1:], gains, -np.inf).argmax())  # a threshold cannot part a tie
    high, low = edges[taken], edges[taken + 1]
    return float(np.clip(level, low + (high - low) / 4, high - (high - low) / 4))

"""Loss, perplexity and bits a character."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqflow.core.scores import Evaluation, Totals
from seqflow.text.tokenizer import Measured
from seqflow.text.vocabulary import UNK

BLOCKS = 40
"""Neighbouring tokens are far from independent, so intervals resample long blocks of text."""


def metrics(totals: Totals) -> dict[str, Any]:
    nats, extra_nats, tokens, characters, unknown = totals.T
    return {
        "loss": nats / tokens,
        "perplexity": np.exp(nats / tokens),
        "bits_per_character": (nats + extra_nats) / characters / math.log(2),
        "unknown_share": unknown / tokens,
    }


def _quantities(text: Measured, log_probabilities: NDArray[np.float64]) -> list[NDArray[Any]]:
    """For each token, those that `metrics` needs the sums of."""
    return [-log_probabilities, text.extra_nats, np.ones(len(text.ids)), text.characters, text.ids == UNK]


def sums_by_text(texts: Measured, log_probabilities: NDArray[np.float64], counts: NDArray[np.intp]) -> Totals:
    """(texts, quantities). `counts` are of their tokens, and none is zero."""
    firsts = counts.cumsum() - counts
    return np.column_stack([np.add.reduceat(own, firsts, dtype=float) for own in _quantities(texts, log_probabilities)])


def evaluation(text: Measured, log_probabilities: dict[str, NDArray[np.float64]]) -> Evaluation:
    """Blocks are cut by characters, so that models with other tokens get the same ones."""
    characters = int(text.characters.sum())
    edges = np.linspace(0, characters, min(BLOCKS, characters // 60 + 1) + 1)[1:-1]
    blocks = edges.searchsorted(text.characters.cumsum())
    totals = {
        name: np.stack(
            [np.bincount(blocks, column, len(edges) + 1) for column in _quantities(text, values)], 1, dtype=float
        )
        for name, values in log_probabilities.items()
    }
    return Evaluation(totals, metrics, {"tokens": len(text.ids), "characters": characters})

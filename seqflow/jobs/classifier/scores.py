"""Accuracy, macro F1, log loss and calibration."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqflow.core.scores import Evaluation, Totals
from seqflow.jobs.classifier.calibration import Logits
from seqflow.text.fingerprints import Fingerprints
from seqflow.text.sentences import Rows

BINS = 10
MOST_BLOCKS = 250
UNKNOWN = -1
"""The target of a row whose label the model never saw."""
SURPRISE = np.log(1e-6)
"""What such a row costs in log loss, which would otherwise be infinite."""


def confidence_bins(confidence: NDArray[np.float64]) -> Rows:
    return (confidence * BINS).astype(np.intp).clip(max=BINS - 1)


def blocks_of(units: Fingerprints) -> Rows:
    return np.unique(units, return_inverse=True)[1] % MOST_BLOCKS


def evaluation(
    answers: dict[str, tuple[Logits, Rows]], targets: Rows, units: Fingerprints, stars: list[int] | None
) -> Evaluation:
    """answers: by member, its log-probabilities and its chosen classes. Rows of one unit are resampled together."""
    blocks = blocks_of(units)
    totals = {member: _totals(*answer, targets, blocks, stars) for member, answer in answers.items()}
    return Evaluation(
        totals, partial(_metrics, has_stars=bool(stars)), {"texts": len(targets)}, frozenset({"accuracy", "macro_f1"})
    )


def _totals(log_probabilities: Logits, chosen: Rows, targets: Rows, blocks: Rows, stars: list[int] | None) -> Totals:
    rows, classes, count = np.arange(len(targets)), log_probabilities.shape[1], int(blocks.max()) + 1

    def summed(values: Any, columns: Rows | int = 0, width: int = 1) -> Totals:
        weights = np.broadcast_to(values, rows.shape)
        return np.bincount(blocks * width + columns, weights, count * width).astype(float).reshape(count, width)

    is_right, is_known = chosen == targets, targets != UNKNOWN
    confidence, value = np.exp(log_probabilities[rows, chosen]), np.array(stars or [0] * classes)
    # Labels that the model never saw share one more class, which it always gets wrong.
    true = np.where(is_known, targets, classes)
    parts = [
        summed(1),
        summed(is_right),
        summed(-np.where(is_known, log_probabilities[rows, targets], SURPRISE)),
        summed(np.where(is_known, abs(value[chosen] - value[targets]), np.ptp(value))),
        summed(confidence - is_right, confidence_bins(confidence), BINS),
        summed(is_right, true, classes + 1),
        summed(1, true, classes + 1) + summed(1, chosen, classes + 1),
    ]
    return np.hstack(parts)


def _metrics(totals: Totals, has_stars: bool) -> dict[str, Any]:
    texts, right, nats, star_errors = totals.T[:4]
    hits, mentions = np.split(totals[..., 4 + BINS :], 2, axis=-1)
    return {
        "accuracy": right / texts,
        # Over the classes that occur, as a label or as an answer.
        "macro_f1": (2 * hits / mentions.clip(min=1)).sum(-1) / (mentions > 0).sum(-1),
        "log_loss": nats / texts,
        "calibration_error": abs(totals[..., 4 : 4 + BINS]).sum(-1) / texts,
        **({"mean_error_in_stars": star_errors / texts} if has_stars else {}),
    }

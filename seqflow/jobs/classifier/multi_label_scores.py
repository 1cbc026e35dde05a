"""Micro F1, macro F1, log loss and accuracy, where a text may have several labels."""

from typing import Any

import numpy as np

from seqflow.core.scores import Evaluation, Totals
from seqflow.jobs.classifier.calibration import Logits, Targets
from seqflow.jobs.classifier.scores import SURPRISE, blocks_of
from seqflow.text.fingerprints import Fingerprints
from seqflow.text.sentences import Rows


def log_complement(log_probabilities: Logits) -> Logits:
    return np.asarray(np.log(-np.expm1(log_probabilities.clip(max=-1e-300))))


def widened(values: Targets, targets: Targets, fill: float) -> Targets:
    """With a column for each label of `targets` that the model never saw."""
    return np.pad(values, [(0, 0), (0, targets.shape[1] - values.shape[1])], constant_values=fill)


def evaluation(answers: dict[str, tuple[Logits, Targets]], targets: Targets, units: Fingerprints) -> Evaluation:
    """answers: by member, each label's log-probability and whether it was given."""
    blocks = blocks_of(units)
    totals = {member: _totals(*answer, targets, blocks) for member, answer in answers.items()}
    return Evaluation(totals, _metrics, {"texts": len(targets)}, frozenset({"micro_f1", "macro_f1", "accuracy"}))


def _totals(found: Logits, chosen: Targets, targets: Targets, blocks: Rows) -> Totals:
    found, chosen = widened(found, targets, SURPRISE), widened(chosen, targets, False)
    nats = -np.where(targets, found, log_complement(found)).sum(1)
    by_row = np.column_stack(
        [np.ones(len(nats)), (chosen == targets).all(1), nats, chosen & targets, 1 * chosen + targets]
    )
    totals = np.zeros((blocks.max() + 1, by_row.shape[1]))
    np.add.at(totals, blocks, by_row)
    return totals


def _metrics(totals: Totals) -> dict[str, Any]:
    texts, right, nats = totals.T[:3]
    hits, mentions = np.split(totals[..., 3:], 2, axis=-1)
    return {
        "micro_f1": 2 * hits.sum(-1) / mentions.sum(-1).clip(min=1),
        # Over the labels that occur, in the data or in an answer.
        "macro_f1": (2 * hits / mentions.clip(min=1)).sum(-1) / (mentions > 0).sum(-1).clip(min=1),
        "log_loss": nats / texts,
        "accuracy": right / texts,
    }

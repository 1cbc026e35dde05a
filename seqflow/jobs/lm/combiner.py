"""Mixing a language model's members, by fixed shares or through a gate."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from seqflow.core.combiner import Combiner, Mix, Weights
from seqflow.core.member import Member
from seqflow.jobs.lm.gate import Gate, fit_gate, gate_logits
from seqflow.jobs.lm.prepared import Prepared
from seqflow.jobs.lm.streams import Predictions
from seqflow.text.fingerprints import hashes, passages


def alone(member: Member) -> Weights:
    """One that builds on another, as a cache does, is scored as a tenth of a mix with it."""
    return {name: 0.9 / len(member.needs) for name in member.needs} | {member.name: 0.1 if member.needs else 1.0}


def _joined(predictions: Mapping[str, Predictions], names: list[str]) -> Predictions:
    return Predictions(*map(np.hstack, zip(*(predictions[name] for name in names), strict=True)))


def shares(predictions: Mapping[str, Predictions], weights: Weights, gate: Gate | None) -> NDArray[np.float64]:
    """Each component's: (positions, components)."""
    joined, sizes = _joined(predictions, list(weights)), [predictions[name].has_opinion.shape[1] for name in weights]
    logits = (
        gate_logits(gate, joined.features) if gate else np.repeat(np.log([*weights.values()]) - np.log(sizes), sizes)
    )
    found = np.exp(logits - logits.max(-1, keepdims=True), dtype=np.float64) * joined.has_opinion
    return np.asarray(found / found.sum(1, keepdims=True))


def mixed(predictions: Mapping[str, Predictions], weights: Weights, gate: Gate | None = None) -> NDArray[np.float64]:
    probabilities = np.hstack([predictions[name].probabilities for name in weights])
    return np.asarray((probabilities * shares(predictions, weights, gate)).sum(1))


class TokenCombiner(Combiner):
    """A mix's parameters are its gate, and its weights the mean shares. Every metric ranks mixes as the loss does.

    A gate would flatter itself on text that it was fitted to, here and against the champion. So it is fitted to
    half the passages, picked by their hash so that every version picks alike, and judged on the others.
    """

    def __init__(self, data: Prepared, members: Mapping[str, Member], predictions: Mapping[str, Predictions]) -> None:
        stretches = list(passages(data.held_out("valid")))
        marks, ends = hashes(stretches), np.cumsum([len(stretch) for stretch in stretches])
        is_fitted = marks[ends.searchsorted(data.valid.characters.cumsum())] % 2 == 0
        self.members, self.fitted_passages = members, marks[marks % 2 == 0]
        self.can_mix = bool(is_fitted.any() and not is_fitted.all())
        is_fitted = is_fitted[np.concatenate(data.valid_parts)] & self.can_mix
        is_judged = ~is_fitted & (np.arange(len(is_fitted)) < len(data.valid.ids))
        self.fitted, self.judged = (
            {name: own.take(rows) for name, own in predictions.items()} for rows in (is_fitted, is_judged)
        )

    def mix(self, names: list[str]) -> Mix:
        weights, gate = alone(self.members[names[0]]), None
        if len(names) > 1:
            gate = fit_gate(_joined(self.fitted, names))
            owners = np.repeat(range(len(names)), [self.judged[name].has_opinion.shape[1] for name in names])
            means = np.bincount(owners, shares(self.judged, dict.fromkeys(names, 1), gate).mean(0))
            weights = dict(zip(names, means.tolist(), strict=True))
        return Mix(weights, -float(np.log(mixed(self.judged, weights, gate)).mean()), gate)

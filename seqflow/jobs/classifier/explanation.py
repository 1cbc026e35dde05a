"""Which words drove an answer: take each one out, and see how far the published model's answer falls."""

from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp

from seqflow.jobs.classifier.baseline import NgramClassifier
from seqflow.jobs.classifier.calibration import Logits
from seqflow.jobs.classifier.network import Committee
from seqflow.text.sentences import Encoded
from seqflow.text.vocabulary import MARKS, UNK, Ids

SHOWN, TRIED = 5, 32
_SMALLEST_EFFECT = 0.01


def driving_words(
    text: Encoded,
    chosen: int,
    log_probabilities: Callable[[Encoded], Logits],
    baseline: NgramClassifier | None,
    network: Committee | None,
) -> list[tuple[int, float]]:
    """Word ids, each with the fall in the chosen class's log-odds when it is replaced by the unknown word."""
    words = _shortlist(text, chosen, baseline, network)
    without = np.where(text.ids == words[:, None], UNK, text.ids)
    found = log_probabilities(Encoded.of(np.append(text.ids, without).astype(np.int32)))
    log_odds = found[:, chosen] - logsumexp(np.delete(found, chosen, axis=1), axis=1)
    effects = log_odds[0] - log_odds[1:]
    strongest = np.argsort(-effects, kind="stable")[:SHOWN]
    return [(int(words[index]), float(effects[index])) for index in strongest if effects[index] >= _SMALLEST_EFFECT]


def _shortlist(text: Encoded, chosen: int, baseline: NgramClassifier | None, network: Committee | None) -> Ids:
    """Each trial reads the whole text, so in a long one only the words that a member leans on are tried."""
    words, word_at = np.unique(text.ids, return_inverse=True)
    leanings = []
    if baseline:
        features = baseline.features(text)
        weights = baseline.weights.take(features, axis=0, mode="clip") * (features < len(baseline.keys))[..., None]
        own, pair = (weights[..., chosen] - weights.mean(2)).clip(min=0).T
        leanings.append(own + pair + np.roll(pair, -1))
    if network and (attention := network.attention(text, 0)) is not None:
        leanings.append(attention)
    promise = np.arange(len(words)) * 1e-9  # failing all else, rarer words say more
    for leaning in leanings:
        strongest = np.zeros(len(words))
        np.maximum.at(strongest, word_at, leaning)
        promise += strongest / (strongest.max() + 1e-9)
    ranked = words[np.argsort(-promise)]
    return ranked[ranked >= len(MARKS)][:TRIED]

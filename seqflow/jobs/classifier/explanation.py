"""Which words drove an answer: take each one out, and see how far the published model's answer falls."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.special import logsumexp

from seqflow.core.member import Member
from seqflow.jobs.classifier.calibration import Logits
from seqflow.jobs.classifier.tokens import Texts, words_of
from seqflow.text.sentences import Encoded
from seqflow.text.vocabulary import MARKS, UNK, Ids

SHOWN, TRIED = 5, 32
_SMALLEST_EFFECT = 0.01


def driving_words(
    text: Texts, chosen: int, log_probabilities: Callable[[Texts], Logits], members: Iterable[Member]
) -> list[tuple[int, float]]:
    """Word ids, each with the fall in the chosen class's log-odds when it is replaced by the unknown word."""
    ids, words = text.encoded.ids, _shortlist(text.encoded, chosen, members)
    spelt, is_hidden = np.array(words_of(text.raw[0]), object), ids == words[:, None]
    raw = [" ".join(spelt[~hidden[:-1]]) for hidden in is_hidden]
    trials = Texts([*text.raw, *raw], Encoded.of(np.append(ids, np.where(is_hidden, UNK, ids)).astype(np.int32)))
    found = log_probabilities(trials)
    log_odds = found[:, chosen] - logsumexp(np.delete(found, chosen, axis=1), axis=1)
    effects = log_odds[0] - log_odds[1:]
    strongest = np.argsort(-effects, kind="stable")[:SHOWN]
    return [(int(words[index]), float(effects[index])) for index in strongest if effects[index] >= _SMALLEST_EFFECT]


def _shortlist(text: Encoded, chosen: int, members: Iterable[Member]) -> Ids:
    """Each trial reads the whole text, so in a long one only the words with most `saliency` to a member are tried."""
    words, word_at = np.unique(text.ids, return_inverse=True)
    promise = np.arange(len(words)) * 1e-9  # failing all else, rarer words say more
    for member in members:
        if hasattr(member, "saliency") and (saliency := member.saliency(text, chosen)) is not None:
            strongest = np.zeros(len(words))
            np.maximum.at(strongest, word_at, saliency)
            promise += strongest / (strongest.max() + 1e-9)
    ranked = words[np.argsort(-promise)]
    return ranked[ranked >= len(MARKS)][:TRIED]

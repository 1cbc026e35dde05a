"""Which words drove an answer: take each one out, and see how far the published model's answer falls."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from seqflow.core.member import Member
from seqflow.jobs.classifier.tokens import Texts, words_of
from seqflow.text.segmentation import spans
from seqflow.text.sentences import Encoded, Rows, normalised
from seqflow.text.vocabulary import UNK

SHOWN, TRIED, UNKNOWN_TRIED = 5, 32, 16
_SMALLEST_EFFECT = 0.01


def driving_words(
    text: Texts, likeliest: int, log_odds: Callable[[Texts], NDArray[np.float64]], members: Iterable[Member]
) -> list[tuple[str, float]]:
    """Words, each with the fall in the answer's log-odds without it.

    A member that reads ids finds the unknown word in its place, and one that reads the text finds a gap.
    """
    ids, plain = text.encoded.ids, normalised(text.raw[0])
    words, word_at = np.unique(np.array(words_of(text.raw[0]), object), return_inverse=True)
    if not len(words):
        return []
    tried = _shortlist(text.encoded, word_at, likeliest, members)
    is_hidden = np.append(word_at, -1) == np.append(-2, tried)[:, None]  # the first trial hides nothing
    # An encoder may read case, which can be kept if normalising has moved no character.
    written, (starts, ends) = text.raw[0] if len(text.raw[0]) == len(plain) else plain, spans(plain, "word")
    raw = [_without(written, starts[hidden], ends[hidden]) for hidden in is_hidden[:, :-1]]
    found = log_odds(Texts(raw, Encoded.of(np.where(is_hidden, UNK, ids).ravel().astype(np.int32))))
    effects = found[0] - found[1:]
    strongest = np.argsort(-effects, kind="stable")[:SHOWN]
    return [(words[tried[index]], float(effects[index])) for index in strongest if effects[index] >= _SMALLEST_EFFECT]


def _without(text: str, starts: Rows, ends: Rows) -> str:
    return "".join(text[start:end] for start, end in zip([0, *ends], [*starts, len(text)], strict=True))


def _shortlist(text: Encoded, word_at: Rows, likeliest: int, members: Iterable[Member]) -> Rows:
    """Each trial reads the whole text, so in a long one only the words with most `saliency` to a member are tried.

    No saliency speaks for the words that the vocabulary lacks, so the first of those are tried too.
    """
    firsts = np.unique(word_at, return_index=True)[1]
    ids = text.ids[firsts]
    promise = ids * 1e-12  # failing all else, rarer words say more
    for member in members:
        if hasattr(member, "saliency") and (saliency := member.saliency(text, likeliest)) is not None:
            strongest = np.zeros(len(ids))
            np.maximum.at(strongest, word_at, saliency[:-1])
            promise += strongest / (strongest.max() + 1e-9)
    ranked, in_order = np.argsort(-promise), np.argsort(firsts)
    known = ranked[ids[ranked] != UNK][:TRIED]
    return np.append(known, in_order[ids[in_order] == UNK][: UNKNOWN_TRIED + TRIED - len(known)])

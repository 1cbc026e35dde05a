"""Choosing between the baseline, the network and their blend, on validation text."""

import numpy as np
import torch
from numpy.typing import NDArray

from seqflow.jobs.lm.blend import Gate, Opinions
from seqflow.jobs.lm.ensemble import Ensemble
from seqflow.jobs.lm.reading import Streams
from seqflow.text.fingerprints import Fingerprints, hashes, passages
from seqflow.text.tokenizer import Tokenizer
from seqflow.text.vocabulary import Ids

SHORT_TEXTS, SHORT_TEXT_TOKENS = 300, 64


def choose_member(ensemble: Ensemble, tokenizer: Tokenizer, valid: str) -> tuple[str, Fingerprints]:
    """Return the best, and the passages that it learnt from. If it is the blend, `ensemble` gets its gate.

    A gate would flatter itself on text that it was fitted to, here and against the champion. So it is fitted to
    half the passages, picked by their hash so that every version picks alike, and judged on the others.
    The members share their tokens, so every metric ranks them as their loss does.
    """
    text, stretches = tokenizer.measure(valid), list(passages(valid))
    marks = hashes(stretches)
    passage_of_token = np.cumsum([len(stretch) for stretch in stretches]).searchsorted(text.characters.cumsum())
    is_fitted = torch.from_numpy(marks[passage_of_token] % 2 == 0)
    running = ensemble.opinions(Streams.of([text.ids], tokenizer.start))
    can_blend = bool(is_fitted.any() and not is_fitted.all())
    judged = running.take(~is_fitted) if can_blend else running
    of_baseline, of_network, *_ = judged.probabilities.log().sum(0).tolist()
    if can_blend:
        # Users score single lines and give short prompts, so the gate must also know a cache that is nearly empty.
        positions = _short_texts(text.ids, tokenizer.start)
        short = ensemble.opinions(Streams.of([text.ids[part] for part in positions], tokenizer.start))
        both = zip(running.take(is_fitted), short.take(is_fitted[np.concatenate(positions)]), strict=True)
        gate = Gate.fit(Opinions(*map(torch.cat, both)))
        if gate.log_probabilities(judged).sum() > max(of_baseline, of_network):
            ensemble.gate = gate
            return "blend", marks[marks % 2 == 0]
    return "network" if of_network > of_baseline else "baseline", marks[:0]


def _short_texts(ids: Ids, start: int) -> list[NDArray[np.intp]]:
    """The positions of stretches from all along the text, each beginning where a line or a sentence does."""
    beginnings = np.append(0, np.flatnonzero(ids[:-1] == start) + 1)
    how_many = min(SHORT_TEXTS, len(ids) // (2 * SHORT_TEXT_TOKENS) + 1)
    chosen = beginnings[:: -(-len(beginnings) // how_many)]
    return [np.arange(at, min(at + SHORT_TEXT_TOKENS, len(ids))) for at in chosen]

"""Choosing between the baseline, the network and their blend, on validation text."""

import numpy as np
import torch

from seqflow.lm.blend import Gate, Opinions
from seqflow.lm.ensemble import Ensemble
from seqflow.lm.reading import Streams
from seqflow.text.vocabulary import Ids

SHORT_TEXTS, SHORT_TEXT_TOKENS = 200, 64


def choose_member(ensemble: Ensemble, valid: Ids, start: int) -> str:
    """Return the best, and if it is the blend, give `ensemble` its gate.

    The members share their tokens, so every metric ranks them as their loss does.
    """
    running = ensemble.opinions(Streams.of([valid], start))
    # A gate would flatter itself on the text that it was fitted to, so a trial one is judged on the rest.
    is_judged = torch.arange(len(valid)) * 16 // len(valid) % 2 == 0
    judged = running.take(is_judged)
    of_baseline, of_network, *_ = judged.probabilities.log().sum(0).tolist()
    totals = {"baseline": of_baseline, "network": of_network}
    if not is_judged.all():
        totals["blend"] = float(Gate.fit(running.take(~is_judged)).log_probabilities(judged).sum())
    best = max(totals, key=totals.__getitem__)
    if best == "blend":
        # Users score single lines and give short prompts, so the gate must also know a cache that is nearly empty.
        short = ensemble.opinions(Streams.of(_short_texts(valid, start), start))
        ensemble.gate = Gate.fit(Opinions(*map(torch.cat, zip(running, short, strict=True))))
    return best


def _short_texts(ids: Ids, start: int) -> list[Ids]:
    """Stretches from all along the text, each beginning where a line or a sentence does."""
    beginnings = np.append(0, np.flatnonzero(ids[:-1] == start) + 1)
    how_many = min(SHORT_TEXTS, len(ids) // (2 * SHORT_TEXT_TOKENS) + 1)
    return [ids[at : at + SHORT_TEXT_TOKENS] for at in beginnings[:: -(-len(beginnings) // how_many)]]

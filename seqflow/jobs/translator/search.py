"""Beam search over a batch of sentences at once. A beam of 1 is greedy search."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from seqflow.base.progress import check_wanted
from seqflow.jobs.translator.lstm import EncoderDecoder
from seqflow.text.vocabulary import BOS, EOS, PAD

_OMISSION = 6.0
"""In nats."""


class Hypothesis(NamedTuple):
    ids: list[int]
    """Without the end mark."""
    score: float
    """The log-probability, the end mark's included, over length to the power of the penalty."""


@torch.inference_mode()
def beam_search(
    network: EncoderDecoder, source: Tensor, limits: Tensor, width: int, penalty: float, slots: Sequence[int] = ()
) -> list[list[Hypothesis]]:
    """Each sentence's hypotheses, best first.

    One that has ended stays in its beam with its score, and takes a place there, so none is listed twice. At its
    limit a hypothesis must end, and pays for that. A sentence leaves the batch when its whole beam has ended.

    Each of the `slots` may be written as often as the source has it, and a hypothesis pays for any that it leaves out.

    source: (time, batch); limits: (batch,), the most tokens to write
    """
    (memory, state), device = network.encode(source), source.device
    sentences = torch.arange(source.shape[1], device=device)
    found: list[list[Hypothesis]] = [[] for _ in sentences]
    # (sentences, beam). The beam starts as one hypothesis, and grows to its width.
    totals = torch.zeros(len(sentences), 1, device=device)
    lengths, has_ended = totals.clone(), totals.bool()
    written = torch.full((len(sentences), 1, 1), BOS, device=device)
    slot_ids = torch.tensor(slots, dtype=torch.long, device=device)
    owed = (source[..., None] == slot_ids).sum(0)[:, None]  # (sentences, beam, slots)

    while len(sentences):
        check_wanted()
        step, (count, beam) = written.shape[2] - 1, totals.shape
        features, state, _ = network.decode(network.embed(written[:, :, -1].reshape(1, -1)), state, memory)
        gains = network.logits(features[0]).view(count, beam, -1).log_softmax(2, dtype=torch.float32)
        gains[..., slot_ids] = gains[..., slot_ids].masked_fill(owed == 0, -torch.inf)
        gains[..., EOS] -= _OMISSION * owed.sum(2)
        gains, tokens = _best_next(gains, width, step, limits)
        gains[has_ended], tokens[has_ended] = -torch.inf, PAD
        gains[:, :, 0].masked_fill_(has_ended, 0)
        grown, lengths = totals[..., None] + gains, lengths + ~has_ended
        scores, chosen = (grown / lengths[..., None] ** penalty).flatten(1).topk(min(width, grown[0].numel()))

        parents, rows = chosen // gains.shape[2], torch.arange(count, device=device)[:, None]
        totals, tokens = grown.flatten(1).gather(1, chosen), tokens.flatten(1).gather(1, chosen)
        lengths, written = lengths[rows, parents], torch.cat([written[rows, parents], tokens[..., None]], 2)
        has_ended = (tokens == EOS) | (tokens == PAD) | totals.isinf()
        owed = owed[rows, parents] - (tokens[..., None] == slot_ids).long()
        parents += beam * rows

        if (is_done := has_ended.all(1)).any():
            for sentence, texts, own in zip(
                *(part[is_done].tolist() for part in (sentences, written, scores)), strict=True
            ):
                pairs = zip(texts, own, strict=True)
                found[sentence] = [
                    Hypothesis(ids[1 : ids.index(EOS)], score) for ids, score in pairs if score > -torch.inf
                ]
            left = (~is_done).nonzero()[:, 0]
            sentences, limits, totals, lengths = sentences[left], limits[left], totals[left], lengths[left]
            owed = owed[left]
            written, has_ended, parents, memory = written[left], has_ended[left], parents[left], memory.take(left)
        state = state.index_select(2, parents.flatten())
    return found


def _best_next(gains: Tensor, width: int, step: int, limits: Tensor) -> tuple[Tensor, Tensor]:
    """Each hypothesis' likeliest next tokens and their log-probabilities. gains: (sentences, beam, vocabulary)"""
    gains[..., : EOS + (step == 0)] = -torch.inf  # no mark is ever written, and no translation is empty
    gains[limits <= step, :, EOS + 1 :] = -torch.inf
    best = gains.topk(min(width, gains.shape[2]))
    return best.values, best.indices

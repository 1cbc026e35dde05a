"""Writing text a token at a time. Each token costs the same, however long the text has grown."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from seqflow.base.progress import check_wanted
from seqflow.jobs.lm.blend import context_features
from seqflow.jobs.lm.cache import EVIDENCE, SHARPNESS, WINDOW, attend
from seqflow.jobs.lm.config import Generation
from seqflow.jobs.lm.ensemble import Ensemble
from seqflow.text.vocabulary import BOS, EOS, PAD, UNK

Distribution = NDArray[np.float64]


class Reader:
    """Follows one text as it grows, and gives the distribution of its next token.

    The cache holds only the prompt. A model that took its own words as evidence would fall into loops.
    """

    def __init__(self, ensemble: Ensemble, uses: str, prompt: Sequence[int]) -> None:
        self.baseline = ensemble.baseline if uses != "network" else None
        self.network = ensemble.network if uses != "baseline" else None
        self.gate = ensemble.gate if uses == "blend" else None
        self.ids: list[int] = []
        self.state: Tensor | None = None
        self.outputs = torch.empty(0)
        self.read(prompt[-(WINDOW + 1) :])
        if self.gate:
            self.keys = functional.normalize(self.outputs[:-1])
            self.followers = torch.tensor(self.ids[1:], dtype=torch.long, device=self.keys.device)

    @torch.no_grad()
    def read(self, ids: Sequence[int]) -> None:
        self.ids += ids
        if self.network:
            outputs, self.state = self.network(torch.tensor(ids, device=self.network.bias.device)[:, None], self.state)
            self.outputs = outputs[:, 0]

    @torch.no_grad()
    def distribution(self) -> Distribution:
        members = []
        if self.baseline:
            recent = np.array(self.ids[-self.baseline.order :], np.int32)
            contexts = self.baseline.contexts(recent, np.arange(len(recent)) == 0)[:, -1:]
            members.append(self.baseline.distribution(contexts))
        if self.network:
            of_network = self.network.logits(self.outputs[-1:]).log_softmax(1).cpu()
            members.append(of_network[0].double().exp().numpy())
        if not (self.gate and self.baseline):
            return members[0]
        of_caches, evidence = self._caches(len(members[0]))
        features = context_features(self.baseline, contexts, of_network.amax(1), evidence)
        shares = self.gate(features, torch.tensor([len(self.keys) > 0]))[0].numpy()
        return np.asarray((shares[:, None] * np.vstack([*members, of_caches])).sum(0))

    def _caches(self, vocabulary_size: int) -> tuple[NDArray[np.float32], Tensor]:
        probabilities = self.keys.new_zeros(len(SHARPNESS), vocabulary_size)
        if not len(self.keys):
            return probabilities.cpu().numpy(), torch.zeros(1, EVIDENCE)
        nothing_hidden = self.keys.new_zeros(1, len(self.keys), dtype=torch.bool)
        weights, evidence = attend(functional.normalize(self.outputs[-1:]), self.keys, nothing_hidden)
        probabilities.index_add_(1, self.followers, weights[:, 0])
        return probabilities.cpu().numpy(), evidence.cpu()


def narrowed(distribution: Distribution, options: Generation) -> Distribution:
    """Apply temperature, then top-k, then top-p."""
    top_k = options.top_k if options.temperature else 1
    weights = (distribution / distribution.max()) ** (1 / (options.temperature or 1))
    if top_k or options.top_p < 1:
        # Sorting the weights alone is ten times faster than sorting the tokens by them.
        falling = np.sort(weights)[::-1][: top_k or None]
        reached = falling.cumsum()
        kept = min(int(reached.searchsorted(options.top_p * reached[-1])) + 1, len(falling))
        weights[weights < falling[kept - 1]] = 0
        ties = np.flatnonzero(weights == falling[kept - 1])
        weights[ties[len(ties) - (np.count_nonzero(weights >= falling[kept - 1]) - kept) :]] = 0
    return np.asarray(weights / weights.sum())


def generate(reader: Reader, options: Generation, lines: bool, random: np.random.Generator) -> list[int]:
    """Draw tokens to follow what `reader` has read. No mark is written; with `lines`, the end mark stops it."""
    never = [PAD, UNK, BOS] if lines else [PAD, UNK, BOS, EOS]
    written: list[int] = []
    while len(written) < options.length:
        check_wanted()
        distribution = reader.distribution()
        distribution[never] = 0
        token = int(narrowed(distribution, options).cumsum().searchsorted(random.random() * (1 - 1e-9), "right"))
        if token == EOS:
            break
        written.append(token)
        reader.read([token])
    return written

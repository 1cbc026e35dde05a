"""The members of a language model, and the probability that each gives to a text."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seqflow.jobs.lm.blend import Gate, Opinions, context_features
from seqflow.jobs.lm.cache import WINDOW, cache_probabilities
from seqflow.jobs.lm.network import RecurrentLanguageModel
from seqflow.jobs.lm.reading import ROW_TOKENS, Streams, network_outputs, next_token_scores
from seqflow.text.kneser_ney import KneserNey, Rows

STRETCH_TOKENS = 64 * ROW_TOKENS
_OVERLAP = WINDOW + ROW_TOKENS


@dataclass
class Ensemble:
    baseline: KneserNey | None = None
    network: RecurrentLanguageModel | None = None
    gate: Gate | None = None

    @property
    def members(self) -> list[str]:
        parts = {"baseline": self.baseline, "network": self.network, "blend": self.gate}
        return [name for name, part in parts.items() if part is not None]

    def log_probabilities(self, streams: Streams, members: Collection[str]) -> dict[str, NDArray[np.float64]]:
        """Of each target, by member. A blend brings the other two, which it has to work out anyway."""
        found: dict[str, Tensor] = {}
        if self.gate and "blend" in members:
            opinions = self.opinions(streams)
            found["baseline"], found["network"], *_ = opinions.probabilities.log().T
            found["blend"] = self.gate.log_probabilities(opinions)
        else:
            if "baseline" in members:
                found["baseline"] = self._baseline(streams)[0].log()
            if "network" in members:
                found["network"] = _in_stretches(self._network, streams)[0]
        return {name: values.double().numpy() for name, values in found.items()}

    def opinions(self, streams: Streams) -> Opinions:
        return Opinions(*_in_stretches(self._opinions, streams))

    def _baseline(self, streams: Streams) -> tuple[Tensor, Rows]:
        assert self.baseline
        contexts = self.baseline.contexts(streams.inputs, streams.is_first)
        return torch.from_numpy(self.baseline.probabilities(contexts, streams.targets)), contexts

    def _network(self, streams: Streams) -> Sequence[Tensor]:
        assert self.network
        return next_token_scores(self.network, network_outputs(self.network, streams), streams.targets)

    def _opinions(self, streams: Streams) -> Opinions:
        assert self.baseline and self.network
        of_baseline, contexts = self._baseline(streams)
        outputs = network_outputs(self.network, streams)
        of_network, confidence = next_token_scores(self.network, outputs, streams.targets)
        of_caches, evidence = cache_probabilities(outputs, streams)
        return Opinions(
            torch.column_stack([of_baseline, of_network.double().exp(), of_caches]),
            context_features(self.baseline, contexts, confidence, evidence),
            torch.from_numpy(~streams.is_first),
        )

    def save(self, folder: Path) -> None:
        for name, part in vars(self).items():
            if part is not None:
                part.save(folder / _FILES[name])

    @classmethod
    def load(cls, folder: Path, members: Collection[str], device: torch.device) -> Self:
        return cls(
            KneserNey.load(folder / _FILES["baseline"]) if "baseline" in members else None,
            RecurrentLanguageModel.load(folder / _FILES["network"], device) if "network" in members else None,
            Gate.load(folder / _FILES["gate"]) if "blend" in members else None,
        )


_FILES = {"baseline": "kneser-ney", "network": "network.safetensors", "gate": "gate.safetensors"}


@torch.no_grad()
def _in_stretches(work: Callable[[Streams], Sequence[Tensor]], streams: Streams) -> list[Tensor]:
    """Work through a long text in bounded memory. Stretches overlap, so that each starts with a full cache."""
    results = []
    for start in range(0, len(streams), STRETCH_TOKENS):
        lead = min(_OVERLAP, start - int(streams.begins[start]))
        results.append([field[lead:] for field in work(streams.stretch(start - lead, start + STRETCH_TOKENS))])
    return [torch.cat(field) for field in zip(*results, strict=True)]

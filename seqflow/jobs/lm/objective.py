"""What the training loop minimises for a language model."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from seqflow.jobs.lm.network import RecurrentLanguageModel
from seqflow.jobs.lm.reading import Streams, network_outputs, next_token_scores
from seqflow.jobs.lm.sizing import Sizes
from seqflow.nn.batching import Sampling, StreamEpoch, Windows, stream_epoch
from seqflow.nn.checkpoint import Tensors
from seqflow.nn.softmax import sample_candidates
from seqflow.text.tokenizer import Tokenizer
from seqflow.text.vocabulary import Ids

CHECK_TOKENS = 40_000
CHECK_LOGITS = 100_000_000
"""Limits that keep each check during training quick. The evaluate stage reads all the validation text."""


class NextToken:
    """Predict each token of the training text from those before it."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        train: Ids,
        valid: Ids,
        sizes: Sizes,
        sampling: Sampling,
        device: torch.device,
    ) -> None:
        self.sizes, self.plan, self.sampling = sizes, sizes.plan, sampling
        self.stream = torch.from_numpy(train).to(device)
        limit = max(min(CHECK_TOKENS, CHECK_LOGITS // len(tokenizer.vocabulary)), 1024)
        self.train, self.valid = _spread_sample(train, limit // 4, tokenizer), _spread_sample(valid, limit, tokenizer)
        self.carried: Tensors = {}
        counts = torch.tensor(tokenizer.vocabulary.counts, dtype=torch.float32) + 0.1
        self.sampling_weights = counts**0.6
        self.network = RecurrentLanguageModel(sizes.shape)
        # Starting as the unigram model saves the steps that it takes to learn it.
        self.network.bias.data = (counts / counts.sum()).log()
        self.network.to(device)

    def epoch(self, random: np.random.Generator) -> StreamEpoch:
        return stream_epoch(self.stream, self.sizes.batch_size, self.sizes.steps, self.sampling, random)

    def loss(self, batch: Windows, done: float) -> Tensor:
        outputs, state = self.network(batch.inputs, self.carried["state"] if batch.continues else None)
        self.carried = {"state": state.detach()}
        outputs, targets = outputs.flatten(0, 1), batch.targets.flatten()
        if outputs.device.type != "cpu":  # a GPU takes the whole softmax in its stride
            return functional.cross_entropy(self.network.logits(outputs), targets)
        candidates, shift, places = sample_candidates(targets, self.sampling_weights)
        return functional.cross_entropy(self.network.logits(outputs, candidates, shift), places)

    def validation_loss(self, network: RecurrentLanguageModel) -> float:
        return _loss_on(self.valid, network)

    def training_loss(self) -> float:
        """Measured as on held-out text, so that the two can be compared."""
        return _loss_on(self.train, self.network)


@torch.no_grad()
def _loss_on(text: Streams, network: RecurrentLanguageModel) -> float:
    return -float(next_token_scores(network, network_outputs(network, text), text.targets).log_probability.mean())


def _spread_sample(ids: Ids, limit: int, tokenizer: Tokenizer) -> Streams:
    """Stretches from all along the text, since its start may be unlike the rest."""
    stretches = [ids] if len(ids) <= limit else [part[: limit // 16] for part in np.array_split(ids, 16)]
    return Streams.of(stretches, tokenizer.start)

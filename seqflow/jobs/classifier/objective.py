"""What the training loop minimises for a classifier."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from seqflow.jobs.classifier.calibration import Logits, calibrated_loss
from seqflow.jobs.classifier.network import Committee
from seqflow.jobs.classifier.prepared import Prepared
from seqflow.jobs.classifier.sizing import Sizes
from seqflow.nn.batching import shuffled_buckets
from seqflow.nn.checkpoint import Tensors
from seqflow.text.sentences import Rows
from seqflow.text.vocabulary import PAD


class Labelling:
    """Predict each text's label. The committee's members take turns, so one schedule trains them all."""

    def __init__(self, data: Prepared, sizes: Sizes, device: torch.device) -> None:
        self.data, self.sizes, self.plan = data, sizes, sizes.plan
        self.network = Committee(sizes.shape).to(device)
        self.carried: Tensors = {}
        self.lengths = data.texts.lengths.clip(max=sizes.shape.max_length)

    def epoch(self, random: np.random.Generator) -> list[tuple[int, Rows]]:
        batches = []
        for member in range(self.sizes.shape.members):
            rows = np.flatnonzero(self.data.folds != member % self.data.fold_count)
            batches += [
                (member, rows[batch]) for batch in shuffled_buckets(self.lengths[rows], self.sizes.batch_size, random)
            ]
        return [batches[index] for index in random.permutation(len(batches))]

    def loss(self, batch: tuple[int, Rows], done: float) -> Tensor:
        member, rows = batch
        network, device = self.network.member(member), self.network.device
        ids = self.sizes.shape.batch(self.data.texts, rows).to(device)
        vectors, targets = network.embed(ids), torch.from_numpy(self.data.targets[rows]).to(device)

        def loss_of(inputs: Tensor) -> Tensor:
            return functional.cross_entropy(network.read(inputs, ids == PAD).logits, targets)

        if not self.sizes.adversarial:
            return loss_of(vectors)
        # Adversarial training (Miyato, Dai and Goodfellow 2017): move the word vectors a little in the direction
        # that hurts most, and learn from that. The network then cannot lean on faint, accidental evidence.
        probe = vectors.detach().requires_grad_()
        [slope] = torch.autograd.grad(loss_of(probe), probe)
        size = (probe.detach() * (ids != PAD)[..., None]).norm(dim=(0, 2), keepdim=True)
        return loss_of(vectors + self.sizes.adversarial * size * slope / (slope.norm(dim=(0, 2), keepdim=True) + 1e-20))

    def validation_loss(self, network: Committee) -> float:
        return calibrated_loss(self.validation_logits(network), self.data.targets[self.data.folds >= 0])

    def validation_logits(self, network: Committee) -> Logits:
        """For each validation row, from the members that were not trained on it."""
        logits = np.zeros((len(self.lengths), self.sizes.shape.classes))
        for fold in range(self.data.fold_count):
            rows = np.flatnonzero(self.data.folds == fold)
            logits[rows] = network.logits(self.data.texts.take(rows), slice(fold, None, self.data.fold_count))
        return logits[self.data.folds >= 0]

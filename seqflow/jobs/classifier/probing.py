"""Fitting a head to a frozen encoder's vectors, with its choices made on validation folds."""

import math
import re
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seqflow.base.errors import InputError
from seqflow.jobs.classifier.calibration import Logits, calibrated_loss, fifths
from seqflow.jobs.classifier.encoder_plan import PLENTY
from seqflow.jobs.classifier.head import Geometry, Head, fourier_features, kernel_ridge, logistic
from seqflow.jobs.classifier.prepared import Prepared
from seqflow.jobs.classifier.stacking import stack

STRENGTHS = (0.3, 1.5, 7, 30)
MOST_KERNEL_ROWS = 20_000


def label_phrases(labels: list[str]) -> list[str]:
    """card_not_working and CardNotWorking say what "card not working" does."""
    return [re.sub(r"(?<=[a-z])(?=[A-Z])|[_./-]+", " ", label) for label in labels]


def nearness_weights(nearness: Tensor) -> Tensor:
    """Each signal counts in units of its own spread among held-out texts."""
    return 1 / nearness.std(0, correction=0).clamp(min=1e-4)


@dataclass
class Fold:
    """A fit to the rows outside a fold."""

    points: Tensor
    truth: Tensor
    held_out: Tensor
    geometry: Geometry
    linear: Tensor | None = None

    def logits(self, sigmoid: bool, strength: float) -> Tensor:
        self.linear = logistic(self.points, self.truth, sigmoid, strength, self.linear)
        return self.geometry.points(self.held_out) @ self.linear[:-1] + self.linear[-1]


class Probe:
    def __init__(self, data: Prepared, vectors: Tensor, names: Tensor) -> None:
        """names: the vectors of the labels' own names. If they say something of the texts, each is one more example."""
        if torch.allclose(vectors, vectors[0]):
            raise InputError("The encoder knows none of the signs in these texts, and cannot tell them apart.")
        self.data, self.vectors, self.sigmoid = data, vectors, data.targets.ndim == 2
        targets, each = torch.tensor(data.targets), torch.eye(len(names))
        self.truth = targets.float() if self.sigmoid else each[targets]
        right_by_name = self.truth.gather(1, (vectors @ names.T).argmax(1, keepdim=True)).mean()
        by_chance = float(self.truth.mean(0).max())
        self.uses_names = float(right_by_name) > min(2 * by_chance, (1 + by_chance) / 2)
        self.names = (names, each) if self.uses_names else (names[:0], each[:0])

    def without(self, rows: NDArray[np.bool_]) -> Fold:
        inside = torch.from_numpy(rows)
        vectors, truth = (
            torch.cat([self.vectors[~inside], self.names[0]]),
            torch.cat([self.truth[~inside], self.names[1]]),
        )
        geometry = Geometry.fit(vectors, truth)
        return Fold(geometry.points(vectors), truth, self.vectors[inside], geometry)

    def fit(self, seed: int) -> tuple[Head, dict[str, Logits]]:
        """A head that has learnt every row, and the held-out predictions."""
        data, is_validation = self.data, self.data.folds >= 0
        self.folds = folds = [self.without(data.folds == fold) for fold in range(data.fold_count)]
        order, targets = data.folds[is_validation].argsort(kind="stable").argsort(), data.targets[is_validation]

        def in_order(parts: list[Tensor]) -> Logits:
            return np.asarray(torch.cat(parts)[order], np.float64)

        best_loss = math.inf
        for strength in STRENGTHS:
            logits = in_order([fold.logits(self.sigmoid, strength) for fold in folds])
            if (loss := calibrated_loss(logits, targets)) >= best_loss:
                break
            best_loss, self.strength, parts, self.first_linear = loss, strength, {"linear": logits}, folds[0].linear

        whole = self.without(np.zeros_like(is_validation))
        nearness = [fold.geometry.nearness(fold.held_out) for fold in folds]
        linear = logistic(whole.points, whole.truth, self.sigmoid, self.strength, self.first_linear)
        head = Head(whole.geometry, linear, nearness_weights(torch.cat(nearness)))
        if len(self.truth) < min(PLENTY * len(data.labels), MOST_KERNEL_ROWS):
            kernels = [(fold, *kernel_ridge(fold.geometry, fold.points, fold.truth, seed)) for fold in folds]
            parts["kernel"] = in_order(
                [fourier_features(fold.geometry.points(fold.held_out), own) @ kernel for fold, own, kernel in kernels]
            )
            head.frequencies, head.kernel = kernel_ridge(whole.geometry, whole.points, whole.truth, seed)
        scales, bias, logits = stack(parts, targets)
        head.linear = linear * scales["linear"]
        head.linear[-1] += torch.from_numpy(bias)
        head.kernel = None if head.kernel is None else head.kernel * scales["kernel"]
        return head, {"logits": logits, "familiarity": in_order([own @ head.nearness_weights for own in nearness])}

    def all_logits(self) -> Logits:
        """For every row, from a regression that has seen neither it nor its copies. They show up wrong labels."""
        logits = torch.zeros_like(self.truth)
        for inside in fifths(self.data.hashes):
            logits[torch.from_numpy(inside)] = self.without(inside).logits(self.sigmoid, self.strength)
        return np.asarray(logits, np.float64)

"""From a text's vector to its logits, and to how much it is like the training texts."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from seqflow.jobs.classifier.calibration import Logits, base_log_odds

FREQUENCIES = 3072
RIDGE = 0.1
SHRINKAGE = 0.7
"""How far the classes' covariance is drawn towards a sphere. It has more entries than a small set has rows."""
FEWEST_TOPICS = 6
"""With fewer classes, as in sentiment, a text between them is undecided and not foreign."""


@dataclass
class Geometry:
    """Where the classes lie among the vectors."""

    centre: Tensor
    scale: Tensor
    means: Tensor
    whitening: Tensor
    """It shrinks the directions in which the texts of one class differ."""

    @classmethod
    def fit(cls, vectors: Tensor, truth: Tensor) -> Self:
        """truth: (rows, classes), of 0 and 1."""
        centre = vectors.mean(0)
        scale = (vectors - centre).square().sum(1).mean().sqrt().clamp(min=1e-6)
        points, truth = (vectors - centre) / scale, truth[:, truth.sum(0) > 0]
        means = truth.T @ points / truth.sum(0)[:, None]
        within = points - truth @ means / truth.sum(1, keepdim=True).clamp(min=1)
        variances, axes = torch.linalg.eigh(within.T @ within / len(points))
        whitening = axes * (variances.lerp(variances.mean(), SHRINKAGE) + 1e-8).rsqrt()
        return cls(centre, scale, means, whitening / (points @ whitening).square().sum(1).mean().sqrt().clamp(min=1))

    def points(self, vectors: Tensor) -> Tensor:
        return (vectors - self.centre) / self.scale

    def nearness(self, vectors: Tensor) -> Tensor:
        """(texts, 2). The Mahalanobis distance (Lee et al. 2018) tells foreign topics; the angle, neighbouring ones."""
        points = self.points(vectors)
        distances = torch.cdist(points @ self.whitening, self.means @ self.whitening)
        cosines = functional.normalize(points) @ functional.normalize(self.means).T
        return torch.stack([-distances.amin(1), cosines.amax(1) * (len(self.means) >= FEWEST_TOPICS)], 1)


def logistic(points: Tensor, truth: Tensor, sigmoid: bool, strength: float, start: Tensor | None = None) -> Tensor:
    """Logistic regression. The last row is the bias, and `strength` is the weights' prior variance."""
    inputs = functional.pad(points, (0, 1), value=1.0)
    # Along the principal axes, each scaled by how much it bends the loss, L-BFGS needs a few steps and not a hundred.
    variances, axes = torch.linalg.eigh(inputs.T @ inputs)
    units = (1 / strength + variances.clamp(min=0) * min(0.1, 1 / truth.shape[1])).rsqrt()[:, None]
    inputs = inputs @ (axes * units.T)
    solution = torch.zeros(len(axes), truth.shape[1]) if start is None else axes.T @ start / units
    if sigmoid:  # a rare label's bias is far from zero, and the prior must not pull it back
        base_rates = torch.from_numpy(base_log_odds(truth.numpy())).float()
        solution -= axes[-1:].T * base_rates / units * (start is not None)

    def loss() -> Tensor:
        logits, pull = inputs @ solution, solution * units**2 / strength
        if sigmoid:
            logits += base_rates
            found, misfit = (
                logits.sigmoid(),
                functional.binary_cross_entropy_with_logits(logits, truth, reduction="sum"),
            )
        else:
            found, misfit = logits.softmax(1), functional.cross_entropy(logits, truth, reduction="sum")
        solution.grad = inputs.T @ (found - truth) + pull
        total: Tensor = misfit + (pull * solution).sum() / 2
        return total

    torch.optim.LBFGS([solution], max_iter=15, history_size=5, line_search_fn="strong_wolfe").step(loss)
    weights: Tensor = axes @ (solution * units)
    weights[-1] += base_rates if sigmoid else 0
    return weights


def fourier_features(points: Tensor, frequencies: Tensor) -> Tensor:
    """Their dot products approximate a Gaussian kernel (Rahimi and Recht 2007), so no training row need be kept."""
    angles = points @ frequencies.float()
    return torch.cat([angles.cos(), angles.sin()], 1).mul_(FREQUENCIES**-0.5)


def kernel_ridge(geometry: Geometry, points: Tensor, truth: Tensor, seed: int) -> tuple[Tensor, Tensor]:
    """Frequencies and weights. It follows a class that has several clusters, which one plane cannot."""
    noise = torch.randn(points.shape[1], FREQUENCIES, generator=torch.Generator().manual_seed(seed))
    features = fourier_features(points, frequencies := (geometry.whitening @ noise).half())
    wanted, is_dual = truth - truth.mean(0), len(features) < features.shape[1]
    gram = features @ features.T if is_dual else features.T @ features
    gram.diagonal().add_(RIDGE)
    solved = torch.cholesky_solve(wanted if is_dual else features.T @ wanted, torch.linalg.cholesky(gram))
    return frequencies, features.T @ solved if is_dual else solved


@dataclass
class Head:
    geometry: Geometry
    linear: Tensor
    nearness_weights: Tensor
    frequencies: Tensor | None = None
    kernel: Tensor | None = None

    def logits(self, vectors: Tensor) -> Logits:
        points = self.geometry.points(vectors)
        logits = points @ self.linear[:-1] + self.linear[-1]
        if self.frequencies is not None and self.kernel is not None:
            logits += torch.cat([fourier_features(part, self.frequencies) @ self.kernel for part in points.split(2048)])
        return np.asarray(logits, np.float64)

    def familiarity(self, vectors: Tensor) -> Logits:
        return np.asarray(self.geometry.nearness(vectors) @ self.nearness_weights, np.float64)

    @property
    def tensors(self) -> dict[str, Tensor]:
        return {name: own for name, own in (vars(self.geometry) | vars(self)).items() if isinstance(own, Tensor)}

    @classmethod
    def of(cls, tensors: dict[str, Tensor]) -> Self:
        return cls(Geometry(*(tensors.pop(name) for name in Geometry.__dataclass_fields__)), **tensors)

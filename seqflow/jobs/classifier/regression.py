"""Logistic regression on sparse features, which each class sees through its naive Bayes log-count ratios."""

import math
import warnings

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from seqflow.jobs.classifier.calibration import Targets, base_log_odds

CURVATURE = 0.1
"""About how much one text bends the loss."""
SMOOTHING = 0.3
LEAST_SCALE = 0.5
"""An n-gram that says little by itself may still matter beside others, most of all with many classes."""

Weights = NDArray[np.float32]


def _product(matrix: Tensor, columns: Tensor) -> Tensor:
    """For few columns, one at a time is several times faster."""
    return (
        torch.stack([matrix @ column.contiguous() for column in columns.T], 1)
        if columns.shape[1] <= 4
        else matrix @ columns
    )


def _as_tensor(matrix: sparse.csr_array) -> Tensor:
    with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
        starts, places, values = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
        return torch.sparse_csr_tensor(starts, places, values, matrix.shape, check_invariants=False)


class Regression:
    """Each `solve` starts from the last one's solution, which saves most of its steps."""

    def __init__(self, presence: sparse.csr_array, targets: Targets, classes: int, start: Tensor | None = None) -> None:
        self.rows, self.columns = _as_tensor(presence), _as_tensor(presence.T.tocsr())
        self.sigmoid = targets.ndim == 2
        self.truth = torch.tensor(targets).float() if self.sigmoid else torch.eye(classes)[targets.copy()]
        self.base_rates = torch.from_numpy(base_log_odds(self.truth.numpy())).float() * self.sigmoid
        counts = _product(self.columns, self.truth)
        self.texts_with = _product(self.columns, torch.ones(len(targets), 1))
        inside, outside = counts + SMOOTHING, self.texts_with - counts + SMOOTHING
        ratios = (inside / inside.sum(0)).log() - (outside / outside.sum(0)).log()
        # Two classes' weights are each other's negatives, so only one column is kept.
        is_pair = classes == 2 and not self.sigmoid
        self.spread = torch.tensor([[1.0, -1.0]]) / 2**0.5 if is_pair else torch.eye(classes)
        self.scales = ratios[:, : len(self.spread)].hypot(torch.tensor(LEAST_SCALE))
        # A row for each feature, and a last one for the bias.
        self.solution = torch.zeros(len(counts) + 1, len(self.spread)) if start is None else start

    def _spread(self, columns: Tensor) -> Tensor:
        return columns @ self.spread if len(self.spread) == 1 else columns

    def solve(self, strength: float) -> tuple[Weights, Weights]:
        # The bias has a faint prior too, or a class that is missing from a fold would drive it to infinity.
        priors = torch.cat([torch.full((len(self.scales), 1), 1 / strength), torch.tensor([[0.1]])])
        # "the" bends the loss thousands of times more than a rare word. In these units all bend it about alike.
        bends = torch.cat([self.texts_with * self.scales**2, torch.full_like(self.scales[:1], len(self.truth))])
        units = (priors + CURVATURE * bends).rsqrt()
        scaled = self.solution / units

        def loss() -> Tensor:
            solution = scaled * units
            logits = self._spread(_product(self.rows, solution[:-1] * self.scales) + solution[-1])
            if self.sigmoid:
                logits += self.base_rates
                found, misfit = logits.sigmoid(), (functional.softplus(logits) - logits * self.truth).sum()
            else:
                found, misfit = logits.softmax(1), -(logits.log_softmax(1) * self.truth).sum()
            errors = (found - self.truth) @ self.spread.T
            pull = priors * solution
            slopes = torch.cat([_product(self.columns, errors) * self.scales, errors.sum(0, keepdim=True)])
            scaled.grad = slopes.add_(pull).mul_(units)
            return (pull * solution).sum() / 2 + misfit

        steps = round(5 + 3 * math.log2(self.truth.shape[1]))  # more only fit the training rows better
        torch.optim.LBFGS([scaled], max_iter=steps, history_size=5, line_search_fn="strong_wolfe").step(loss)
        self.solution = scaled * units
        weights, [bias] = self._spread(self.solution[:-1] * self.scales), self._spread(self.solution[-1:])
        return weights.numpy(), (bias + self.base_rates).numpy()

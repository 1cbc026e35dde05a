"""Logistic regression on word 1- and 2-grams, scaled by naive Bayes log-count ratios (Wang and Manning 2012)."""

import math
import warnings
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from seqflow.jobs.classifier.calibration import Logits, calibrated_loss
from seqflow.jobs.classifier.prepared import Prepared
from seqflow.nn.checkpoint import load_tensors, save_tensors
from seqflow.text.sentences import Encoded, Rows
from seqflow.text.vocabulary import EOS, UNK

MOST_WEIGHTS = 8_000_000
"""Features times classes. Past it, the rarest n-grams go."""
STRENGTHS = (0.01, 0.04, 0.16, 0.64, 2.56)
"""The weights' prior variance. Each is tried in turn until validation stops gaining."""
CURVATURE = 0.1
"""About how much one text bends the loss."""
SMOOTHING = 0.3
LEAST_SCALE = 0.5
"""An n-gram that says little by itself may still matter beside others, most of all with many classes."""

Weights = NDArray[np.float32]


def ngram_keys(texts: Encoded) -> NDArray[np.int64]:
    """At each position, the token, and the pair that it ends. A text's first pair starts with the end mark."""
    keys = np.empty((len(texts.ids), 2), np.int64)
    keys[:, 0] = texts.ids
    np.left_shift(np.append(np.int32(EOS), texts.ids[:-1]), 32, out=keys[:, 1], dtype=np.int64)
    keys[:, 1] |= texts.ids
    return keys


def _presence(texts: Encoded, features: NDArray[np.int32], count: int) -> sparse.csc_array:
    """Whether each text has each feature. features: (positions, 2), where `count` stands for none."""
    matrix = sparse.csr_array(
        (np.ones(features.size, np.float32), features.ravel(), 2 * texts.offsets.astype(np.int32)),
        (len(texts), count + 1),
    )
    # Going by way of columns sorts each row in linear time, and so brings its repeats together.
    by_column = matrix.tocsc()
    by_column.sum_duplicates()
    by_column.data[:] = 1
    return sparse.csc_array((by_column.data, by_column.indices, by_column.indptr[:-1]), (len(texts), count))


@dataclass
class NgramClassifier:
    keys: NDArray[np.int64]
    weights: Weights
    """(features, classes), with the ratios multiplied in."""
    bias: Weights

    def features(self, texts: Encoded) -> NDArray[np.int32]:
        wanted = ngram_keys(texts)
        if wanted.size > len(self.keys) / 2:  # only then is a hash table worth building
            return np.array(pc.index_in(wanted.ravel(), pa.array(self.keys)).fill_null(len(self.keys))).reshape(-1, 2)
        found = self._order.take(self.keys.searchsorted(wanted, sorter=self._order), mode="clip")
        return np.where(self.keys[found] == wanted, found, len(self.keys)).astype(np.int32)

    @cached_property
    def _order(self) -> Rows:
        return self.keys.argsort()

    def logits(self, texts: Encoded) -> Logits:
        return np.asarray(_presence(texts, self.features(texts), len(self.keys)) @ self.weights + self.bias, np.float64)

    def save(self, path: Path) -> None:
        save_tensors(path, {name: torch.from_numpy(array) for name, array in asdict(self).items()}, {})

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**{name: tensor.numpy() for name, tensor in load_tensors(path)[0].items()})


def fit_baseline(data: Prepared) -> tuple[NgramClassifier, Logits]:
    """The model, fitted to every row, and each validation row's logits from a fit that left its fold out."""
    classes = len(data.labels)
    encoded = pa.array(ngram_keys(data.texts).ravel()).dictionary_encode()
    keys = encoded.dictionary.to_numpy()
    presence = _presence(data.texts, np.array(encoded.indices).reshape(-1, 2), len(keys))
    texts_with = np.diff(presence.indptr) * (keys != UNK)
    # In a large set, n-grams seen once are most of the features and add next to nothing.
    worth_keeping = int((texts_with >= (2 if len(keys) > 200_000 else 1)).sum())
    kept = np.argsort(-texts_with, kind="stable")[: min(MOST_WEIGHTS // classes, worth_keeping)]
    presence = presence[:, kept].tocsr()

    folds = [data.folds == fold for fold in range(data.fold_count)]
    fits = [_Regression(presence[~inside], data.targets[~inside], classes) for inside in folds]
    held_out, is_validation = [presence[inside] for inside in folds], data.folds >= 0
    best_loss = math.inf
    for strength in STRENGTHS:
        logits = np.zeros((len(data.targets), classes))
        for inside, fit, rows in zip(folds, fits, held_out, strict=True):
            weights, bias = fit.solve(strength)
            logits[inside] = rows @ weights + bias
        loss = calibrated_loss(logits[is_validation], data.targets[is_validation])
        if loss >= best_loss:
            break
        best_loss, best_strength, best_logits, start = loss, strength, logits[is_validation], fits[0].solution.clone()
    final = _Regression(presence, data.targets, classes, start)
    return NgramClassifier(keys[kept], *final.solve(best_strength)), best_logits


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


class _Regression:
    """Softmax regression in which each class sees the features through its own ratios.

    Each `solve` starts from the last one's solution, which saves most of its steps.
    """

    def __init__(self, presence: sparse.csr_array, targets: Rows, classes: int, start: Tensor | None = None) -> None:
        self.rows, self.columns = _as_tensor(presence), _as_tensor(presence.T.tocsr())
        self.truth = torch.eye(classes)[targets.copy()]
        counts = _product(self.columns, self.truth)
        self.texts_with = counts.sum(1, keepdim=True)
        inside, outside = counts + SMOOTHING, self.texts_with - counts + SMOOTHING
        ratios = (inside / inside.sum(0)).log() - (outside / outside.sum(0)).log()
        # Two classes' weights are each other's negatives, so only one column is kept.
        self.spread = torch.tensor([[1.0, -1.0]]) / 2**0.5 if classes == 2 else torch.eye(classes)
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
            log_probabilities = logits.log_softmax(1)
            errors = (log_probabilities.exp() - self.truth) @ self.spread.T
            pull = priors * solution
            slopes = torch.cat([_product(self.columns, errors) * self.scales, errors.sum(0, keepdim=True)])
            scaled.grad = slopes.add_(pull).mul_(units)
            return (pull * solution).sum() / 2 - (log_probabilities * self.truth).sum()

        steps = round(5 + 3 * math.log2(self.truth.shape[1]))  # more only fit the training rows better
        torch.optim.LBFGS([scaled], max_iter=steps, history_size=5, line_search_fn="strong_wolfe").step(loss)
        self.solution = scaled * units
        weights, [bias] = self._spread(self.solution[:-1] * self.scales), self._spread(self.solution[-1:])
        return weights.numpy(), bias.numpy().copy()

"""Logistic regression on word 1- and 2-grams, scaled by naive Bayes log-count ratios (Wang and Manning 2012)."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from seqflow.jobs.classifier.calibration import Logits, calibrated_loss
from seqflow.jobs.classifier.prepared import Prepared
from seqflow.jobs.classifier.tokens import Texts
from seqflow.text.sentences import Encoded, Rows
from seqflow.text.vocabulary import EOS, UNK

MOST_WEIGHTS = 8_000_000
"""Features times classes. Past it, the rarest n-grams go."""
STRENGTHS = (0.01, 0.04, 0.16, 0.64, 2.56)
"""The weights' prior variance. Each is tried in turn until validation stops gaining."""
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


def _mean_by_text(flags: NDArray[np.bool_], lengths: Rows) -> Logits:
    sums = np.append(0, flags.ravel().cumsum(dtype=np.int32)[2 * lengths.cumsum() - 1])
    return np.asarray(np.diff(sums) / (2 * lengths))


@dataclass
class PresenceModel:
    keys: NDArray[np.int64]
    weights: Weights
    """(features, classes), with the ratios multiplied in."""
    bias: Weights

    @classmethod
    def fit(cls, data: Prepared) -> tuple[Self, dict[str, Logits]]:
        """It learns every row in the end. Each validation row's logits are from a fit that left its fold out."""
        from seqflow.jobs.classifier.regression import Regression  # it brings torch, which answering does without

        classes = len(data.labels)
        encoded = pa.array(ngram_keys(data.texts).ravel()).dictionary_encode()
        keys = encoded.dictionary.to_numpy()
        features = np.array(encoded.indices).reshape(-1, 2)
        presence = _presence(data.texts, features, len(keys))
        texts_with = np.diff(presence.indptr) * (keys != UNK)
        # In a large set, n-grams seen once are most of the features and add next to nothing.
        worth_keeping = int((texts_with >= (2 if len(keys) > 200_000 else 1)).sum())
        kept = np.argsort(-texts_with, kind="stable")[: min(MOST_WEIGHTS // classes, worth_keeping)]
        presence = presence[:, kept].tocsr()

        folds = [data.folds == fold for fold in range(data.fold_count)]
        fits = [Regression(presence[~inside], data.targets[~inside], classes) for inside in folds]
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
            best_loss, best_strength, best_logits, start = (
                loss,
                strength,
                logits[is_validation],
                fits[0].solution.clone(),
            )
        final = Regression(presence, data.targets, classes, start)
        model, familiarity = cls(keys[kept], *final.solve(best_strength)), np.zeros(len(data.targets))
        for inside, fit in zip(folds, fits, strict=True):
            is_known = np.zeros(len(keys), bool)
            is_known[kept] = fit.texts_with.numpy().ravel() >= max(texts_with[kept].min(), 1)
            own = is_known[features[np.repeat(inside, data.texts.lengths)]]
            familiarity[inside] = _mean_by_text(own, data.texts.lengths[inside])
        return model, {"logits": best_logits, "familiarity": familiarity[is_validation]}

    def features(self, texts: Encoded) -> NDArray[np.int32]:
        wanted = ngram_keys(texts)
        if wanted.size > len(self.keys) / 2:  # only then is a hash table worth building
            return np.array(pc.index_in(wanted.ravel(), pa.array(self.keys)).fill_null(len(self.keys))).reshape(-1, 2)
        found = self._order.take(self.keys.searchsorted(wanted, sorter=self._order), mode="clip")
        return np.where(self.keys[found] == wanted, found, len(self.keys)).astype(np.int32)

    @cached_property
    def _order(self) -> Rows:
        return self.keys.argsort()

    def _features_of(self, texts: Texts) -> NDArray[np.int32]:
        if "presence" not in texts.features:
            texts.features["presence"] = self.features(texts.encoded)
        return np.asarray(texts.features["presence"])

    def logits(self, texts: Texts) -> Logits:
        presence = _presence(texts.encoded, self._features_of(texts), len(self.keys))
        return np.asarray(presence @ self.weights + self.bias, np.float64)

    def familiarity(self, texts: Texts) -> Logits:
        """The share of a text's words and pairs of words that were learnt."""
        return _mean_by_text(self._features_of(texts) < len(self.keys), texts.encoded.lengths)

    def saliency(self, text: Encoded, chosen: int) -> Logits:
        features = self.features(text)
        weights = self.weights.take(features, axis=0, mode="clip") * (features < len(self.keys))[..., None]
        own, pair = (weights[..., chosen] - weights.mean(2)).clip(min=0).T
        return np.asarray(own + pair + np.roll(pair, -1))

"""What known inputs do to a series, so that a method which takes none can forecast it without them.

A Poisson regression, beside a local level and a season: a promotion multiplies the mean. A series' own coefficients
start from the whole panel's, so one that never had a promotion borrows what it does from the rest.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from seqflow.jobs.forecaster.decomposition import mean_of, repeated
from seqflow.jobs.forecaster.panel import Values

_ROUNDS = 6
_LARGEST_EFFECT = 4
"""As a logarithm."""
_SPREAD, _LEAST_SPREAD = 0.2, 0.07
_LEVEL_SPAN = 6


@dataclass
class Effects:
    """Each list has a number for each input."""

    logged: list[bool]
    """A price acts by its ratio to the usual one."""
    units: list[float]
    shared: list[float]
    """The panel's coefficients."""
    spread: float = _SPREAD
    """By how much a series' own are expected to differ from those, which are the surer the more series there are."""

    @classmethod
    def fit(cls, values: Values, inputs: Values, season: int) -> Self:
        """values: (time, series), never negative; inputs: (time, series, inputs)"""
        seen = np.where(np.isfinite(values)[..., None], inputs, np.nan)
        is_flag = ~((seen != 0) & (seen != 1) & np.isfinite(seen)).any((0, 1))
        logged = ~(seen <= 0).any((0, 1)) & ~is_flag
        terms = np.where(logged, np.log(np.where(seen > 0, seen, 1)) + 0 * seen, seen)
        spread = np.sqrt(mean_of(((terms - mean_of(terms)) ** 2).reshape(-1, len(logged))))
        units = np.where(is_flag | (spread < 1e-9), 1, spread)
        alone = cls(logged.tolist(), units.tolist(), [0] * len(units))
        coefficients, trust = alone._regress(values, alone._terms(values, inputs), season)
        shared = np.linalg.solve(trust.sum(0) + np.eye(len(units)), coefficients.sum(0))
        return cls(
            alone.logged, alone.units, shared.tolist(), _LEAST_SPREAD + (_SPREAD - _LEAST_SPREAD) / len(trust) ** 0.5
        )

    def factors(self, training: Values, inputs: Values, season: int) -> Values:
        """(time, series), for all of `inputs`, from the values at their start."""
        terms = self._terms(training, inputs)
        coefficients, _ = self._regress(training, terms[: len(training)], season)
        return _factors(terms, coefficients)

    def _terms(self, training: Values, inputs: Values) -> Values:
        usual = mean_of(inputs[: len(training)] + 0 * training[..., None])
        terms = np.log(np.maximum(inputs, usual / 4 + 1e-30), out=inputs.copy(), where=np.array(self.logged))
        return np.asarray((terms - mean_of(terms[: len(training)] + 0 * training[..., None])) / self.units)

    def _regress(self, values: Values, terms: Values, season: int) -> tuple[Values, Values]:
        """Newton's method. Returns each series' coefficients, and the share of them that its own data decided."""
        is_seen, values, size = np.isfinite(values), np.nan_to_num(values), len(self.units)
        coefficients, prior = np.tile(np.array(self.shared, float), (values.shape[1], 1)), np.eye(size) / self.spread**2
        indices = np.ones_like(values)

        def near(part: Values) -> Values:
            return np.asarray(gaussian_filter1d(part, max(_LEVEL_SPAN, season), axis=0, mode="constant", truncate=3))

        for _ in range(_ROUNDS):
            shape = _factors(terms, coefficients) * is_seen
            level = near(values) / (near(shape * indices) + 1e-12)
            indices = _seasonal_indices(values, level * shape, season)
            means = level * shape * indices
            # The level takes up whatever an input has in common with the times around it.
            local = terms - near(means[..., None] * terms) / (near(means)[..., None] + 1e-12)
            noise = ((values - means) ** 2 / (means + 1e-3)).sum(0) / np.maximum(is_seen.sum(0) - 2, 1) + 1e-4
            curvature = (local * (means / noise)[..., None]).transpose(1, 2, 0) @ local.swapaxes(0, 1)
            slope = np.einsum("tsi,ts->si", local, (values - means) / noise) - (coefficients - self.shared) @ prior
            coefficients += np.linalg.solve(curvature + prior, slope[..., None])[..., 0].clip(-1, 1)
        return coefficients, np.linalg.solve(curvature + prior, curvature)


def _factors(terms: Values, coefficients: Values) -> Values:
    return np.asarray(np.exp(np.einsum("tsi,si->ts", terms, coefficients).clip(-_LARGEST_EFFECT, _LARGEST_EFFECT)))


def _seasonal_indices(values: Values, means: Values, season: int) -> Values:
    """Each place in the season starts from one ordinary value."""
    padding = ((0, -len(values) % season), (0, 0))
    sums, expected = (np.pad(part, padding).reshape(-1, season, part.shape[1]).sum(0) + 1 for part in (values, means))
    return repeated(sums / expected, len(values))

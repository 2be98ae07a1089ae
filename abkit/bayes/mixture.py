"""Mixtures of normals: the form of every prior and, given a normal estimate, every posterior."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, ndtr, softmax

from abkit.arrays import Floats

ROOT_TWO_PI = math.sqrt(2 * math.pi)
BISECTIONS = 36
MERGED_WITHIN = 0.3  # in the log of a standard deviation
NEGLIGIBLE = 1e-10


@dataclass(frozen=True)
class Mixture:
    """The components lie along the last axis. Any axis before it holds separate mixtures."""

    weights: Floats
    means: Floats
    sds: Floats

    @classmethod
    def blend(cls, parts: Sequence[tuple[float, "Mixture"]]) -> "Mixture":
        """One mixture from several, each with its share."""
        return cls(
            np.concatenate([share * part.weights for share, part in parts]),
            np.concatenate([part.means for _, part in parts]),
            np.concatenate([part.sds for _, part in parts]),
        )

    def merged(self) -> "Mixture":
        """Nearly the same, with like components as one that has their mean and variance."""
        keys = 2 * np.round(np.log(self.sds) / MERGED_WITHIN) + (self.means == 0)
        _, group = np.unique(keys, return_inverse=True)
        weights = np.bincount(group, self.weights)
        shares = self.weights / np.maximum(weights, 1e-300)[group]
        means = np.asarray(np.bincount(group, shares * self.means), float)
        variances = np.bincount(group, shares * (self.sds**2 + (self.means - means[group]) ** 2))
        kept = weights > NEGLIGIBLE
        return Mixture(weights[kept] / weights[kept].sum(), means[kept], np.sqrt(variances[kept]))

    def log_terms(self, value: Floats | float, se: Floats | float) -> Floats:
        """Each component's part in the density of an estimate with this standard error."""
        spread = np.hypot(self.sds, _column(se))
        squares = ((_column(value) - self.means) / spread) ** 2
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.weights / (ROOT_TWO_PI * spread)) - squares / 2)

    def log_density(self, value: Floats | float, se: Floats | float = 0.0) -> Floats:
        return np.asarray(logsumexp(self.log_terms(value, se), axis=-1))

    def given(self, value: Floats | float, se: Floats | float) -> "Mixture":
        """The posterior after each estimate."""
        kept = self.sds**2 / (self.sds**2 + _column(se) ** 2)
        means = self.means + kept * (_column(value) - self.means)
        weights = softmax(self.log_terms(value, se), axis=-1)
        return Mixture(weights, means, np.sqrt(kept) * _column(se))

    def mean(self) -> Floats:
        return self._average(self.means)

    def sd(self) -> Floats:
        return np.sqrt(self._average(self.sds**2 + (self.means - _column(self.mean())) ** 2))

    def below(self, value: Floats | float) -> Floats:
        return np.minimum(self._average(ndtr((_column(value) - self.means) / self.sds)), 1.0)

    def quantile(self, share: float) -> Floats:
        # By Chebyshev's inequality, it lies within this reach of the mean.
        middle, reach = self.mean(), self.sd() / math.sqrt(min(share, 1 - share))
        for _ in range(BISECTIONS):
            reach = reach / 2
            middle = middle + np.where(self.below(middle) < share, reach, -reach)
        return middle

    def shortfall(self) -> Floats:
        """The mean of max(-x, 0)."""
        z = self.means / self.sds
        each = self.sds * (np.exp(-(z**2) / 2) / ROOT_TWO_PI - z * ndtr(-z))
        return np.maximum(self._average(each), 0.0)

    def times(self, factor: Floats | float) -> "Mixture":
        return Mixture(
            self.weights, self.means * _column(factor), self.sds * np.abs(_column(factor))
        )

    def _average(self, values: Floats) -> Floats:
        return np.asarray(np.vecdot(self.weights, values))


def _column(values: Floats | float) -> Floats:
    return np.asarray(values, float)[..., None]

"""Mergeable, centred moments: all that the estimators know of the data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from abkit.arrays import Array, Codes, Floats, divide


@dataclass(frozen=True)
class Moments:
    """Moments of k columns in any number of cells (arms, strata, ...), which are the leading axes.

    The first j columns are outcomes. Each has a partner: the other side of its ratio, or itself.
    """

    n: Floats
    mean: Floats  # (..., k)
    cross: Floats  # (..., k, k) sums of products of deviations
    low: Floats  # (..., k)
    high: Floats  # (..., k)
    cubes: Floats  # (..., j) sums of cubed deviations
    mixed: Floats  # (..., j) sums of squared deviation times the partner's deviation
    partner: Codes  # (j,)

    @classmethod
    def of(cls, values: Floats, counts: Codes, partner: Codes) -> "Moments":
        """Moments of `values` (columns by units, sorted by cell), which it centres in place."""
        cells, k, j = len(counts), len(values), len(partner)
        mean, cross = np.zeros((cells, k)), np.zeros((cells, k, k))
        low, high = np.full((cells, k), np.inf), np.full((cells, k), -np.inf)
        cubes, mixed = np.zeros((cells, j)), np.zeros((cells, j))
        filled = np.flatnonzero(counts)
        if len(filled):
            sizes = counts[filled]
            starts = np.cumsum(sizes) - sizes
            low[filled] = np.minimum.reduceat(values, starts, axis=1).T
            high[filled] = np.maximum.reduceat(values, starts, axis=1).T
            means = np.add.reduceat(values, starts, axis=1).T / sizes[:, None]
            # Clipping makes the mean of a constant column exact, and so its variance zero.
            mean[filled] = np.clip(means, low[filled], high[filled])
            paired = np.flatnonzero(partner != np.arange(j))
            for cell, start, size in zip(filled, starts, sizes, strict=True):
                block = values[:, start : start + size]
                block -= mean[cell][:, None]
                np.matmul(block, block.T, out=cross[cell])
                squares = np.square(block[:j])
                cubes[cell] = mixed[cell] = np.vecdot(squares, block[:j])
                if len(paired):
                    mixed[cell, paired] = np.vecdot(squares[paired], block[partner[paired]])
        return cls(counts.astype(float), mean, cross, low, high, cubes, mixed, partner)

    @classmethod
    def stack(cls, parts: Sequence["Moments"]) -> "Moments":
        """The parts along a new first axis."""
        arrays = [np.array([getattr(part, name) for part in parts]) for name in _BY_CELL]
        return cls(*arrays, parts[0].partner)  # type: ignore[call-arg]

    def merge(self, other: "Moments") -> "Moments":
        return Moments.stack([self, other]).pooled()

    @np.errstate(invalid="ignore", over="ignore")  # an infinite outcome is reported, not raised
    def pooled(self) -> "Moments":
        """The cells along the first axis as one."""
        n, weight = self.n.sum(axis=0), self.n[..., None]
        low, high = self.low.min(axis=0), self.high.max(axis=0)
        mean = divide((weight * self.mean).sum(axis=0), n[..., None])
        mean = np.where(low == high, low, mean)
        shift = self.mean - mean
        cross = (self.cross + (weight * shift)[..., None] * shift[..., None, :]).sum(axis=0)
        own = np.arange(len(self.partner))

        def third(sums: Floats, other: Codes) -> Floats:
            a, b = shift[..., own], shift[..., other]
            spread = 2 * a * self.cross[..., own, other] + b * self.cross[..., own, own]
            return np.asarray((sums + spread + weight * a * a * b).sum(axis=0))

        cubes, mixed = third(self.cubes, own), third(self.mixed, self.partner)
        return Moments(n, mean, cross, low, high, cubes, mixed, self.partner)

    def select(self, outcomes: Sequence[int], covariates: Sequence[int]) -> "Moments":
        """These columns alone. An outcome's partner must be among `outcomes`."""
        first = np.array(outcomes, dtype=int)
        kept = np.array([*outcomes, *covariates], dtype=int)
        place = np.zeros_like(self.partner)
        place[first] = np.arange(len(first))
        return Moments(
            self.n,
            self.mean[..., kept],
            self.cross[..., kept[:, None], kept],
            self.low[..., kept],
            self.high[..., kept],
            self.cubes[..., first],
            self.mixed[..., first],
            place[self.partner[first]],
        )

    def __getitem__(self, cells: Any) -> "Moments":
        return self._map(lambda array: array[cells])

    def reshaped(self, *cells: int) -> "Moments":
        return self._map(lambda array: array.reshape(*cells, *array.shape[self.n.ndim :]))

    def _map(self, change: Callable[[Array], Array]) -> "Moments":
        arrays = [change(getattr(self, name)) for name in _BY_CELL]
        return Moments(*arrays, self.partner)  # type: ignore[call-arg]

    @property
    def outcomes(self) -> int:
        return len(self.partner)

    def covariates(self) -> "Moments":
        return self.select([], range(self.outcomes, self.mean.shape[-1]))

    def cubed(self, weights: Floats) -> Floats:
        """Sums of cubed deviations of a combination of the outcomes, which are one or a pair."""
        total = self.cubes @ weights**3
        if self.outcomes == 2:
            total = total + 3 * self.mixed @ (weights**2 * weights[::-1])
        return total


_BY_CELL = [field.name for field in fields(Moments) if field.name != "partner"]

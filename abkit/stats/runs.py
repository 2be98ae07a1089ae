"""Sorted values in bounded space, for quantiles of data that no one machine holds."""

from dataclasses import dataclass

import numpy as np

from abkit.arrays import Codes, Floats

Bracket = tuple[float, float]


@dataclass(frozen=True)
class Runs:
    """Each run is of equal values or, once thinned, of neighbours taken as their middle one."""

    values: Floats
    weights: Floats
    sizes: Codes
    ties: Codes  # how many of the run's members have exactly its value

    @classmethod
    def of(cls, values: Floats, weights: Floats | None) -> "Runs":
        if weights is None:
            distinct, sizes = np.unique(values, return_counts=True)
            return cls(distinct, sizes.astype(float), sizes, sizes)
        ones = np.ones(len(values), np.int64)
        return cls(values, weights, ones, ones)._sorted()

    @property
    def n(self) -> int:
        return int(self.sizes.sum())

    def merge(self, other: "Runs") -> "Runs":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Runs(*map(np.concatenate, pairs))._sorted()

    def thinned(self, most: int, bracket: Bracket | None = None, most_inside: int = 0) -> "Runs":
        """About `most` runs on each side of the bracket. The extremes and heavy ties stay exact."""
        count = len(self.values)
        if count <= max(most, 2):
            return self
        low, high = bracket or (np.inf, np.inf)
        inside = np.searchsorted(self.values, low), np.searchsorted(self.values, high, "right")
        edges = np.clip([1, *inside, count], 1, count - 1)
        starts = [np.array([0])]
        for start, stop, room in zip(edges, edges[1:], (most, most_inside, most), strict=False):
            starts.append(start + _cuts(self.weights[start:stop], room))
        first = np.concatenate([*starts, [count - 1]])
        weights, sizes = np.add.reduceat(self.weights, first), np.add.reduceat(self.sizes, first)
        middle = np.searchsorted(np.cumsum(self.weights), np.cumsum(weights) - weights / 2)
        return Runs(self.values[middle], weights, sizes, self.ties[middle])

    def _sorted(self) -> "Runs":
        values, run = np.unique(self.values, return_inverse=True)
        sizes, ties = (np.bincount(run, each).astype(np.int64) for each in (self.sizes, self.ties))
        return Runs(values, np.bincount(run, self.weights).astype(float), sizes, ties)


def _cuts(weights: Floats, most: int) -> Codes:
    """Where groups of about equal weight start. A run that is heavier than a group is its own."""
    if len(weights) <= most:
        return np.arange(len(weights))
    ends = np.cumsum(weights)
    share = ends[-1] / most
    heavy = weights >= share
    is_new = np.diff((ends - weights / 2) // share) > 0
    return np.flatnonzero(np.append(True, is_new | heavy[1:] | heavy[:-1]))

"""Counts and spreads over all units, whether they are here or on shards."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np

from abkit import shards
from abkit.arrays import Array, Codes, Floats, Mask

MOST_COUNTED_CLUSTERS, MOST_TALLIED_VALUES = 100, 100_000

Tally = tuple[Floats, Codes]  # values in order, and how often each occurs


@dataclass(frozen=True)
class Count:
    units: int
    clusters: Codes | None  # enough of them for any least number that is required

    @classmethod
    def of(cls, among: Mask, cluster: Codes | None) -> Self:
        some = None if cluster is None else np.unique(cluster[among])[:MOST_COUNTED_CLUSTERS]
        return cls(int(np.count_nonzero(among)), some)

    def __add__(self, other: "Count") -> "Count":
        some = None
        if self.clusters is not None and other.clusters is not None:
            some = np.union1d(self.clusters, other.clusters)[:MOST_COUNTED_CLUSTERS]
        return Count(self.units + other.units, some)

    def reaches(self, units: int, clusters: int) -> bool:
        return self.units >= units and (self.clusters is None or len(self.clusters) >= clusters)


def count_of(topic: Hashable, among: Mask, cluster: Codes | None) -> Count:
    return shards.total(topic, lambda: Count.of(among, cluster))


def tallies(topic: Hashable, *columns: Floats) -> list[Tally]:
    """Shards keep the commonest values only."""

    def bounded(values: Floats, counts: Codes) -> Tally:
        if len(values) <= MOST_TALLIED_VALUES:
            return values, counts
        kept = np.sort(np.argpartition(-counts, MOST_TALLIED_VALUES)[:MOST_TALLIED_VALUES])
        return values[kept], counts[kept]

    def own() -> list[Tally]:
        found = [np.unique(each, return_counts=True) for each in columns]
        return [bounded(*each) if shards.are_several() else each for each in found]

    def merge(ours: Tally, theirs: Tally) -> Tally:
        values, place = np.unique(np.append(ours[0], theirs[0]), return_inverse=True)
        return bounded(values, np.bincount(place, np.append(ours[1], theirs[1])).astype(np.int64))

    return shards.settled(topic, own, shards.each(merge))


def varies(topic: Hashable, values: Floats) -> bool:
    def ends() -> Floats:
        return np.array([values.max(initial=-np.inf), -values.min(initial=np.inf)])

    merge: shards.Merge[Floats] = np.maximum
    found: Floats = shards.total(topic, ends, merge)
    return bool(found[0] > -found[1])


def covariance(topic: Hashable, *columns: Array) -> tuple[int, Floats]:
    """The number of rows, and the columns' covariances."""

    def own() -> Floats:
        rows = np.column_stack([np.ones(len(columns[0])), *columns])
        return root_of(np.zeros((rows.shape[1],) * 2), rows)

    root: Floats = shards.total(topic, own, root_of)
    rows = round(root[0, 0] ** 2)
    return rows, root[1:, 1:].T @ root[1:, 1:] / max(rows, 1)


def root_of(*blocks: Floats) -> Floats:
    """A few rows with the cross products of all these. Unlike those, it keeps every digit."""
    return np.asarray(np.linalg.qr(np.vstack(blocks), "r"))


def padded(ours: Array, theirs: Array) -> list[Array]:
    """With zeros, to as many clusters: a shard may lack the last ones."""
    size, rest = max(ours.shape[-1], theirs.shape[-1]), [(0, 0)] * (ours.ndim - 1)
    return [np.pad(each, [*rest, (0, size - each.shape[-1])]) for each in (ours, theirs)]


def padded_sum(ours: Array, theirs: Array) -> Array:
    return np.asarray(np.add(*padded(ours, theirs)))


def await_totals(topic: Hashable) -> None:
    """Shards go on only once they have the true totals so far, on which they may then build."""
    shards.once(topic, lambda: None)

"""Folds and bounded samples of units, drawn soundly whether the units are here or on shards."""

from collections.abc import Callable, Hashable
from typing import TypeVar

import numpy as np

from abkit import shards
from abkit.arrays import Array, Codes

Made = TypeVar("Made")


def draw_folds(
    units: int, cluster: Codes | None, folds: int, seed: int
) -> tuple[Codes, np.random.Generator]:
    """Each unit's fold, and the generator to go on with. A cluster has one fold on all shards."""
    random = np.random.default_rng([seed, shards.number() if cluster is None else 0])
    if cluster is None:
        return (random.permutation(units) % folds).astype(np.int8), random
    last: int = shards.agreed("last cluster", lambda: int(cluster.max(initial=0)), max)
    return (random.permutation(last + 1) % folds).astype(np.int8)[cluster], random


def from_sample(
    topic: Hashable,
    eligible: Codes,
    take: Callable[[Codes], list[Array]],
    make: Callable[[list[Array]], Made],
    most: int,
    random: np.random.Generator,
) -> Made:
    """What `make` gives for at most `most` of the `eligible` units, in a random order.

    `take` gives arrays with a row for each unit chosen. On shards, `make` runs on the driver.
    """
    chosen = random.permutation(eligible)[:most]
    # The least of an exponential lot for each unit. Those least of all shards are a fair sample.
    lots = np.cumsum(random.exponential(1 / (len(eligible) - np.arange(len(chosen)))))

    def merge(ours: list[Array], theirs: list[Array]) -> list[Array]:
        least = np.argsort(np.append(ours[0], theirs[0]), kind="stable")[:most]
        return [np.concatenate(pair)[least] for pair in zip(ours, theirs, strict=True)]

    return shards.settled(topic, lambda: [lots, *take(chosen)], merge, lambda all: make(all[1:]))

"""Folds of units, and on shards, the bounded sample of them on which models are fitted."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np

from abkit import shards
from abkit.arrays import Array, Codes, Floats, Mask
from abkit.causal.tallies import padded, padded_sum

Made = TypeVar("Made")

FOLDS, LARGE_FOLDS, LARGE_UNITS = 5, 2, 200_000
MOST_TRAINING_ROWS = 250_000
MOST_SAMPLE_ROWS, MOST_SAMPLE_CELLS = LARGE_FOLDS * MOST_TRAINING_ROWS, 20_000_000
ONE_STOPPING_ROW_IN = 5
SAMPLED = "Models were fitted on a random sample of the units, and then applied to all of them."


@dataclass(frozen=True)
class Census:
    """What every shard must know of all units to draw folds."""

    sizes: Codes  # of the units on each side, such as in each arm
    sides: Floats | None  # each cluster's

    @classmethod
    def of(cls, units: int, cluster: Codes | None, side: Floats | Codes | None) -> "Census":
        def own() -> Census:
            sizes = np.array([units]) if side is None else np.bincount(side.astype(np.intp))
            if cluster is None:
                return cls(sizes, None)
            sides = np.zeros(cluster.max(initial=0) + 1)
            sides[cluster] = 0 if side is None else side
            return cls(sizes, sides)

        return shards.settled("census", own)

    def __add__(self, other: "Census") -> "Census":
        sides = None
        if self.sides is not None and other.sides is not None:
            sides = np.maximum(*padded(self.sides, other.sides))
        return Census(padded_sum(self.sizes, other.sizes), sides)

    @property
    def units(self) -> int:
        return int(self.sizes.sum())


@dataclass(frozen=True)
class Folds:
    """A cluster is never parted, between folds or between learning and stopping."""

    fold: Codes
    stopping: Mask
    order: Codes  # the rows, shuffled
    count: int
    census: Census
    lots: Floats | None = None  # on a shard: the units with the least are sampled
    fair: Mask | None = None  # in a sample: the rows that were not added for their side's sake

    @classmethod
    def draw(
        cls,
        units: int,
        random: np.random.Generator,
        cluster: Codes | None = None,
        balanced: Floats | Codes | None = None,
        census: Census | None = None,
    ) -> Self:
        """Each fold gets its share of every value of `balanced`, such as the arm."""
        census = census or Census.of(units, cluster, balanced)
        count, own = LARGE_FOLDS if census.units > LARGE_UNITS else FOLDS, own_draws(random)
        sides = balanced if cluster is None else census.sides
        dealt = (own if cluster is None else random).permutation(
            units if sides is None else len(sides)
        )
        if sides is not None:
            dealt = dealt[np.argsort(sides[dealt], kind="stable")]
        turn, lots = np.argsort(dealt), None
        if shards.are_several():
            lots = own.random(units)
            if cluster is None:  # or small shards would fill the first folds only
                turn += own.integers(count * ONE_STOPPING_ROW_IN)
        turn = turn if cluster is None else turn[cluster]
        stopping = turn // count % ONE_STOPPING_ROW_IN == ONE_STOPPING_ROW_IN // 2
        return cls(turn % count, stopping, own.permutation(units), count, census, lots)

    def training(self, fold: int, among: Mask | None = None) -> Codes:
        among = self.fair if among is None else among
        chosen = self.fold != fold if among is None else (self.fold != fold) & among
        return np.asarray(self.order[chosen[self.order]][:MOST_TRAINING_ROWS])


def own_draws(random: np.random.Generator) -> np.random.Generator:
    """For draws by unit, which must differ between shards and leave `random` alike on them all."""
    if not shards.are_several():
        return random
    return np.random.default_rng([int(random.integers(1 << 62)), shards.number()])


def sample_size(arrays: Sequence[Array | None]) -> int:
    columns = sum(int(np.prod(each.shape[1:])) for each in arrays if each is not None)
    return min(MOST_SAMPLE_ROWS, MOST_SAMPLE_CELLS // columns)


def from_rows(
    topic: Hashable,
    own: Callable[[], tuple[Mask, Sequence[Array | None]]],
    make: Callable[..., Made],
) -> Made:
    """What `make` gives, on the driver, for the chosen rows of these arrays from all shards."""

    def taken() -> list[Array | None]:
        chosen, arrays = own()
        return [None if each is None else each[chosen] for each in arrays]

    def joined(ours: Any, theirs: Any) -> Array | None:
        return None if ours is None else np.concatenate([ours, theirs])

    return shards.settled(topic, taken, shards.each(joined), lambda arrays: make(*arrays))


def learn(
    topic: Hashable,
    draws: Sequence[Folds],
    arrays: Callable[[], Sequence[Array | None]],
    fit: Callable[..., Made],
    notes: list[str],
    side: Floats | None = None,
) -> Made:
    """fit(draws, *arrays): for all rows if they are here, and else for a bounded random sample.

    With the `side` that the folds balance, a rare side has as many rows as a common one.
    """
    census, lots = draws[0].census, draws[0].lots
    if lots is None:
        return fit(draws, *arrays())
    largest = census.units if side is None else census.sizes.max()

    def own() -> tuple[Mask, Sequence[Array | None]]:
        given = arrays()
        peers = largest if side is None else census.sizes[side.astype(np.intp)]
        dealt = np.array([(each.fold, each.stopping) for each in draws], np.int8)
        return lots * peers < sample_size(given), [lots, dealt.transpose(2, 0, 1), *given]

    def make(lots: Floats, dealt: Codes, *given: Array | None) -> Made:
        if len(lots) < census.units and SAMPLED not in notes:
            notes.append(SAMPLED)
        order, fair = np.argsort(lots), lots * largest < sample_size(given)
        sample = replace(draws[0], order=np.arange(len(lots)), lots=None, fair=fair[order])
        folds = [
            replace(sample, fold=fold, stopping=stopping.astype(bool))
            for fold, stopping in dealt[order].transpose(1, 2, 0)
        ]
        return fit(folds, *(None if each is None else each[order] for each in given))

    return from_rows(topic, own, make)


class Unshipped(Generic[Made]):
    """What stays where it was made, being as large as the rows that it was made from."""

    def __init__(self, value: Made) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        return Unshipped, (None,)

    def or_else(self, score: Callable[[], Made]) -> Made:
        """What a fit found for its rows, if those were all the rows. Shards score their own."""
        return score() if shards.are_several() else self.value

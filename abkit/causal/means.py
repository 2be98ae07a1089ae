"""Means of scores over all units, with errors that may be combined across one call's means."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from abkit import shards
from abkit.arrays import Array, Codes, Floats
from abkit.causal.tallies import padded_sum, root_of
from abkit.stats.influence import Influence

BLOCK_ROWS = 1 << 13

Term = tuple[Floats, Array]  # scores, and weights that are not below 0
Terms = Callable[[slice], Iterable[Term]]  # for some of the rows


def means(
    topic: Hashable,
    rows: int,
    terms: Terms,
    cluster: Codes | None,
    stretches: Mapping[int, Floats] = {},
) -> list[Influence]:
    """Each term's sum of scores over its sum of weights.

    `stretches` has, for the terms in some places, a factor for each unit's or cluster's error.
    """
    whole = slice(None)
    if not shards.are_several():
        found = [Influence.of_mean(*term, cluster) for term in terms(whole)]
    elif cluster is not None:

        def by_cluster() -> Floats:
            return np.array([[np.bincount(cluster, x, 1) for x in term] for term in terms(whole)])

        totals = shards.total(topic, by_cluster, padded_sum)
        found = [Influence.of_mean(top, bottom, np.arange(len(top))) for top, bottom in totals]
    else:
        blocks = (slice(start, start + BLOCK_ROWS) for start in range(0, rows or 1, BLOCK_ROWS))
        parts = (_Condensed.of(terms, block, stretches) for block in blocks)
        return shards.total(topic, lambda: reduce(_Condensed.__add__, parts)).means()
    for place, stretch in stretches.items():
        found[place] = replace(found[place], errors=found[place].errors * stretch)
    return found


@dataclass(frozen=True)
class _Condensed:
    """Independent units, as a few rows that give every combination of terms the same variance."""

    sums: Floats  # terms by scores and weights
    counts: Codes  # of the units with a weight
    root: Floats  # has each term's scores and weights side by side

    @classmethod
    def of(cls, terms: Terms, rows: slice, stretches: Mapping[int, Floats]) -> "_Condensed":
        values = np.array([*terms(rows)], float)
        sums, counts = values.sum(axis=2), np.count_nonzero(values[:, 1], axis=1)
        for place, stretch in stretches.items():
            values[place] *= stretch[rows]
        return cls(sums, counts, root_of(values.reshape(2 * len(values), values.shape[2]).T))

    def __add__(self, other: "_Condensed") -> "_Condensed":
        root = root_of(self.root, other.root)
        return _Condensed(self.sums + other.sums, self.counts + other.counts, root)

    def means(self) -> list[Influence]:
        values = self.sums[:, 0] / self.sums[:, 1]
        errors = (self.root[:, ::2] - values * self.root[:, 1::2]) / self.sums[:, 1]
        freedom = np.maximum(self.counts - 1.0, 1.0)
        return list(map(Influence, values.tolist(), errors.T, freedom.tolist()))

"""The further pass that clustered designs take: totals for each cluster, arm and stratum."""

from collections.abc import Sequence

import numpy as np

from abkit import shards
from abkit.arrays import Codes, Floats
from abkit.engines.columns import Column
from abkit.engines.ids import NO_ID, dense_codes
from abkit.engines.kernel import Folded, Outcome
from abkit.engines.labels import NONE
from abkit.engines.rollup import Rollup
from abkit.stats.clusters import ClusterTotals
from abkit.threads import in_order


class ClusterPass:
    def __init__(
        self,
        outcomes: Sequence[Outcome],
        covariates: Sequence[Column],
        folded: Folded,
        cells: Codes,
        shape: tuple[int, int, int],
        cluster: Codes,
    ) -> None:
        self._outcomes, self._covariates, self._folded = outcomes, covariates, folded
        self._clusters, size = int(cluster.max(initial=NONE)) + 1, int(np.prod(shape))
        keys = np.where(cells == NONE, NO_ID, cluster.astype(np.int64) * size + cells)
        (self._owner,), self._rows = dense_codes(keys.copy())
        row_keys = np.zeros(self._rows + 1, np.int64)
        row_keys[self._owner] = keys
        self._cluster, cell = np.divmod(row_keys[:-1], size)
        self._level, self._arm, self._stratum = np.unravel_index(cell, shape)
        self._latest: tuple[tuple[int, ...], Rollup, Floats] | None = None

    def totals(self, outcome: int) -> list[ClusterTotals]:
        """For each level, over the units that have this outcome."""
        merge = shards.each(ClusterTotals.merge)
        return shards.total(("cluster totals", outcome), lambda: self._own(outcome), merge)

    def _own(self, outcome: int) -> list[ClusterTotals]:
        group, own = self._folded.group(outcome), self._outcomes[outcome]
        # Outcomes that share their missing units share the covariates' totals too.
        if self._latest is None or self._latest[0] != group:
            owner = self._owner
            for column in own:
                owner = np.where(np.isnan(column.gather()), NONE, owner)
            rollup = Rollup(owner, self._rows)
            self._latest = group, rollup, _sums(rollup, self._covariates)
        _, rollup, covariates = self._latest
        keys = self._cluster, self._arm, self._stratum
        n = rollup.sizes.astype(float)
        everyone = ClusterTotals(self._clusters, *keys, n, _sums(rollup, own), covariates)
        levels = range(len(self._folded.groups[group].n))
        return [everyone[(self._level == level) & (n > 0)] for level in levels]


def _sums(rollup: Rollup, columns: Sequence[Column]) -> Floats:
    def total(column: Column) -> Floats:
        sums = np.zeros(rollup.units + 1)
        with np.errstate(invalid="ignore", over="ignore"):
            for owner, values in rollup.batches(column):
                np.add.at(sums, owner, values)
        return sums[:-1]

    return np.array(list(in_order(total, columns))).reshape(len(columns), rollup.units).T

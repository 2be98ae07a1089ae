"""TIFU-KNN (Hu, He, Gao and Zhang 2020): time-decayed frequencies, mixed with neighbours'."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy import sparse

from recommenders.arrays import Floats, Ints, Keys
from recommenders.baselines import Popularity
from recommenders.errors import RecommenderError
from recommenders.histories import Histories
from recommenders.policy import Arrays, Progress, silent
from recommenders.ranking import MOST_DENSE_ITEMS, SCORES_PER_BATCH
from recommenders.settings import Settings
from recommenders.tuning import some_rows, tuned

MOST_NEIGHBOURS = 20_000  # customers kept to search among, so that scoring time stays linear
TIE_BREAK = 1e-9  # the weight of bestsellers, who fill a slate
CHOICES: dict[str, tuple[float, ...]] = {
    "basket_decay": (0.7, 0.8, 0.9, 0.95, 0.98, 1.0),
    "own_weight": (0.03, 0.06, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9),
    "neighbours": (30, 100, 300, 900),
    "group_decay": (0.5, 0.7, 0.85, 1.0),
    "groups": (3, 7, 15),
}


@dataclass(frozen=True, kw_only=True)
class TifuConfig(Settings):
    """`fit` chooses each setting that is 0."""

    MAY_BE_ZERO: ClassVar[tuple[str, ...]] = tuple(CHOICES)

    basket_decay: float = 0.0  # for each later basket
    own_weight: float = 0.0  # the rest goes to the neighbours' mean
    neighbours: int = 0
    group_decay: float = 0.0  # for each later group of baskets
    groups: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if max(self.basket_decay, self.own_weight, self.group_decay) > 1:
            raise RecommenderError("basket_decay, own_weight and group_decay must be at most 1.")


USUAL = TifuConfig(basket_decay=0.9, own_weight=0.7, neighbours=300, group_decay=0.7, groups=7)


def frequencies(histories: Histories, config: TifuConfig) -> sparse.csr_array:
    """Each row's decayed mean over groups of baskets. The later groups are the larger ones."""
    baskets = histories.baskets()
    later, count = baskets.later, baskets.per_row[baskets.rows]
    groups = np.minimum(config.groups, count)
    size, larger = np.divmod(count, groups)
    is_in_larger = later < larger * (size + 1)
    later_groups = np.where(is_in_larger, later // (size + 1), (later - larger) // size)
    weights = config.basket_decay**later * config.group_decay**later_groups
    return histories.sparse_tally(
        np.repeat(weights / (size + is_in_larger) / groups, baskets.sizes)
    )


class TifuKnn:
    name = "tifuknn"

    def __init__(self, config: TifuConfig | None = None, seed: int = 0) -> None:
        self.config, self.seed = config or TifuConfig(), seed
        self.bestsellers = Popularity()

    def fit(self, histories: Histories, progress: Progress = silent) -> None:
        unset = {name: values for name, values in CHOICES.items() if not getattr(self.config, name)}
        if unset:
            start = replace(self.config, **{name: getattr(USUAL, name) for name in unset})
            self.config = tuned(start, unset, TifuKnn, histories, progress, "Tuning TIFU-KNN")
        self.bestsellers.fit(histories)
        others = histories.take(some_rows(histories, MOST_NEIGHBOURS))
        self._keep(others.keys, frequencies(others, self.config))

    def score(self, histories: Histories, days: Ints) -> Floats:
        own, weight = frequencies(histories, self.config), self.config.own_weight
        scores = weight * own.toarray() + TIE_BREAK * self.bestsellers.shares
        count = min(self.config.neighbours, len(self.keys) - 1)
        filled = np.flatnonzero(histories.lengths) if count > 0 else np.arange(0)
        batch_size = max(1, SCORES_PER_BATCH // len(self.keys))
        for first in range(0, len(filled), batch_size):
            rows = filled[first : first + batch_size]
            # Squared distances, less the row's own length, which is the same for all.
            distances = self.squared_lengths - 2 * self._product(own[rows], self.by_item)
            distances[histories.keys[rows, None] == self.keys] = np.inf
            nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
            bounds = count * np.arange(len(rows) + 1)
            shares = np.full(nearest.size, (1 - weight) / count)
            mean = sparse.csr_array((shares, nearest.ravel(), bounds), distances.shape)
            scores[rows] += self._product(mean, self.by_customer)
        return np.asarray(scores)

    def arrays(self) -> Arrays:
        table = sparse.csr_array(self.by_customer)
        parts = {"values": table.data, "items": table.indices, "bounds": table.indptr}
        return {"keys": self.keys, **parts, **self.bestsellers.arrays()}

    def restore(self, arrays: Arrays) -> None:
        self.bestsellers.restore(arrays)
        shape = (len(arrays["keys"]), len(arrays["shares"]))
        parts = (arrays["values"], arrays["items"], arrays["bounds"])
        self._keep(arrays["keys"], sparse.csr_array(parts, shape))

    def _keep(self, keys: Keys, table: sparse.csr_array) -> None:
        self.keys, self.squared_lengths = keys, table.power(2).sum(axis=1)
        if table.shape[1] <= MOST_DENSE_ITEMS:
            self.by_customer = table.toarray()
            self.by_item = self.by_customer.T
        else:
            self.by_customer, self.by_item = table, table.T.tocsr()

    @staticmethod
    def _product(left: sparse.csr_array, right: Floats | sparse.csr_array) -> Floats:
        is_dense = isinstance(right, np.ndarray)
        product: Floats = left.toarray() @ right if is_dense else (left @ right).toarray()
        return product

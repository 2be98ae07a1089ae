"""Policies that count, and one that guesses."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from scipy import sparse

from recommenders.arrays import Floats, Ints
from recommenders.draws import subkeys, uniform_rows
from recommenders.histories import Histories, sort_order, starts_run
from recommenders.policy import Arrays, Progress, SparseScores, silent
from recommenders.settings import Settings
from recommenders.tuning import tuned

HALF_LIVES = (*(2 ** (step / 2) for step in range(17)), 1e3, 1e6)  # in usual gaps between baskets


class Popularity:
    """Everyone gets the items found in the most baskets. A score is a share of all purchases."""

    def __init__(self, config: Settings | None = None, seed: int = 0) -> None:
        self.config, self.seed = config or Settings(), seed

    def fit(self, histories: Histories, progress: Progress = silent) -> None:
        baskets = histories.popularity()
        # The extra 1 keeps every share below a whole basket, which P-Top relies on.
        self.shares: Floats = baskets / (baskets.sum() + 1)

    def sparse_score(self, histories: Histories, days: Ints) -> SparseScores:
        return SparseScores(sparse.csr_array((len(histories), histories.n_items)), self.shares)

    def score(self, histories: Histories, days: Ints) -> Floats:
        personal, shared = self.sparse_score(histories, days)
        scores: Floats = personal.toarray() + shared
        return scores

    def arrays(self) -> Arrays:
        return {"shares": self.shares}

    def restore(self, arrays: Arrays) -> None:
        self.shares = arrays["shares"]


@dataclass(frozen=True, kw_only=True)
class BestsellersConfig(Settings):
    MAY_BE_ZERO: ClassVar[tuple[str, ...]] = ("days",)

    days: int = 60  # at the end of the training log; 0 counts all of it


class Bestsellers(Popularity):
    """Popularity of late. Ordinals are counted whole, for they need not be days."""

    name = "bestsellers"
    config: BestsellersConfig

    def __init__(self, config: BestsellersConfig | None = None, seed: int = 0) -> None:
        super().__init__(config or BestsellersConfig(), seed)

    def fit(self, histories: Histories, progress: Progress = silent) -> None:
        super().fit(histories)
        _, days, items = histories.purchases()
        if self.config.days and histories.dated and len(days):
            recent = items[days > int(days.max()) - self.config.days]
            # Shares of the whole log, each less than a purchase, break the ties.
            counts = np.bincount(recent, minlength=histories.n_items) + self.shares
            self.shares = counts / (len(recent) + 1)


@dataclass(frozen=True, kw_only=True)
class PersonalTopConfig(Settings):
    # Between items in equally many baskets: the bestseller, the last bought or the first tried.
    ties: Literal["popularity", "newest", "oldest"] = "popularity"


class PersonalTop(Popularity):
    """P-Top: the items in most of the customer's own baskets, then bestsellers."""

    name = "ptop"
    config: PersonalTopConfig

    def __init__(self, config: PersonalTopConfig | None = None, seed: int = 0) -> None:
        super().__init__(config or PersonalTopConfig(), seed)

    def sparse_score(self, histories: Histories, days: Ints) -> SparseScores:
        if self.config.ties == "popularity":
            return SparseScores(histories.sparse_tally(), self.shares)
        # One purchase of each item also carries its place in time: more than a share, less than
        # a count.
        baskets = histories.baskets()
        rows, _, items = histories.purchases()
        later, total = np.repeat(baskets.later, baskets.sizes), baskets.per_row[rows]
        merit = later if self.config.ties == "oldest" else total - 1 - later
        order = sort_order(rows, items, -merit)
        best = order[starts_run(rows[order], items[order])]
        weights = total.astype(np.float64)
        weights[best] += merit[best]
        return SparseScores(histories.sparse_tally(weights), self.shares)


@dataclass(frozen=True, kw_only=True)
class RecencyConfig(Settings):
    MAY_BE_ZERO: ClassVar[tuple[str, ...]] = ("half_life",)

    half_life: float = 0.0  # days; 0 has `fit` choose it


class Recency(Popularity):
    """P-Top in which a purchase counts for half as much with every half-life that passes."""

    name = "recency"
    config: RecencyConfig

    def __init__(self, config: RecencyConfig | None = None, seed: int = 0) -> None:
        super().__init__(config or RecencyConfig(), seed)

    def fit(self, histories: Histories, progress: Progress = silent) -> None:
        super().fit(histories)
        if self.config.half_life:
            return
        baskets = histories.baskets()
        gaps = np.diff(baskets.days)[np.diff(baskets.rows) == 0]
        usual_gap = max(1.0, float(np.median(gaps))) if len(gaps) else 1.0
        choices = [round(usual_gap * half_life, 1) for half_life in HALF_LIVES]
        start = RecencyConfig(half_life=choices[len(choices) // 2])
        self.config = tuned(
            start, {"half_life": choices}, Recency, histories, progress, "Tuning recency"
        )

    def sparse_score(self, histories: Histories, days: Ints) -> SparseScores:
        rows, bought_on, _ = histories.purchases()
        weights = np.exp2((bought_on - days[rows]) / self.config.half_life)
        return SparseScores(histories.sparse_tally(weights), self.shares)


class Random:
    """A fresh order for each customer and day, the same whenever it is asked for again."""

    name = "random"

    def __init__(self, config: Settings | None = None, seed: int = 0) -> None:
        self.config, self.seed = config or Settings(), seed

    def fit(self, histories: Histories, progress: Progress = silent) -> None:
        """There is nothing to learn."""

    def score(self, histories: Histories, days: Ints) -> Floats:
        keys = subkeys(subkeys(histories.keys, f"random policy {self.seed}"), days)
        return uniform_rows(keys, histories.n_items)

    def arrays(self) -> Arrays:
        return {}

    def restore(self, arrays: Arrays) -> None:
        """The seed is all there is."""

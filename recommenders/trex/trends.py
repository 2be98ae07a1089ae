"""What is selling just now: each item's sales in the days before a date, against its usual."""

import math
from dataclasses import dataclass

import numpy as np

from recommenders.arrays import Floats, Ints
from recommenders.histories import Histories

MOST_CELLS = 4_000_000  # beyond this, a period is longer than a day
MOST_PERIODS = 2_000
PRIOR_SALES = 5.0  # keeps a rare item's few sales from looking like a trend
STALE_HALF_LIFE = 14  # days past the log's end over which its last trend halves


@dataclass(frozen=True)
class Trends:
    table: Floats  # periods x half-lives x items; row p knows only of periods before p
    first_day: int
    last_day: int

    @classmethod
    def of(
        cls, histories: Histories, half_lives: tuple[float, ...], first_day: int, last_day: int
    ) -> "Trends":
        _, days, items = histories.purchases()
        span, n_items = last_day - first_day + 1, histories.n_items
        periods = min(span, MOST_PERIODS, max(1, MOST_CELLS // n_items)) if half_lives else 1
        cells = (days.astype(np.int64) - first_day) * periods // span * n_items + items
        sales = np.bincount(cells, minlength=periods * n_items).reshape(periods, n_items)
        kept = np.array([math.exp2(-span / periods / half_life) for half_life in half_lives])
        table = np.zeros((periods + 1, len(half_lives), n_items), np.float32)
        recent, ever = np.zeros(table.shape[1:]), np.zeros(n_items)
        for period, sold in enumerate(sales):
            recent, ever = kept[:, None] * recent + sold, ever + sold
            usual = recent.sum(axis=1, keepdims=True) * ever / max(ever.sum(), 1)
            table[period + 1] = np.log((recent + PRIOR_SALES) / (usual + PRIOR_SALES))
        return cls(table, first_day, last_day)

    def on(self, days: Ints, items: Ints | slice = slice(None)) -> Floats:
        """Rows x half-lives x items."""
        periods, span = len(self.table) - 1, self.last_day - self.first_day + 1
        elapsed = np.clip(days.astype(np.int64) - self.first_day, 0, span)
        fading = np.exp2(-np.maximum(days - self.last_day - 1, 0) / STALE_HALF_LIFE)
        trends: Floats = self.table[:, :, items][elapsed * periods // span]
        trends *= fading.astype(np.float32)[:, None, None]
        return trends

"""Histories as the sequences that MARS reads. A step is one item, or one basket's items."""

from dataclasses import dataclass

import numpy as np

from recommenders.arrays import Ints
from recommenders.histories import Histories, places, spans


@dataclass(frozen=True)
class Sequences:
    bounds: Ints  # row r owns steps bounds[r]:bounds[r + 1]
    start: Ints  # step s holds items[start[s] : start[s] + sizes[s]]
    sizes: Ints
    items: Ints  # numbered as the model knows them

    @classmethod
    def of(cls, histories: Histories, numbers: Ints) -> "Sequences":
        """Without the items numbered -1, and with A, B, B, C, A as A, B, C, A."""
        baskets = histories.baskets()
        items = numbers[histories.items[spans(baskets.start, baskets.sizes)]]
        owners = np.repeat(np.arange(len(baskets)), baskets.sizes)[items >= 0]
        items, sizes = items[items >= 0], np.bincount(owners, minlength=len(baskets))
        rows, sizes = baskets.rows[sizes > 0], sizes[sizes > 0]
        start = np.cumsum(sizes) - sizes

        sole = np.where(sizes == 1, items[start], -1)
        is_kept = np.ones(len(rows), dtype=bool)
        is_kept[1:] = (sole[1:] < 0) | (sole[1:] != sole[:-1]) | (rows[1:] != rows[:-1])
        bounds = np.searchsorted(rows[is_kept], np.arange(len(histories) + 1))
        return cls(bounds, start[is_kept], sizes[is_kept], items)

    @property
    def lengths(self) -> Ints:
        return np.diff(self.bounds)

    def contents(self, steps: Ints) -> tuple[Ints, Ints]:
        """The items of these steps, and for each its step's place in `steps`."""
        sizes = self.sizes[steps]
        return self.items[spans(self.start[steps], sizes)], np.repeat(np.arange(len(steps)), sizes)

    def windows(self, length: int, only_latest: bool) -> tuple[Ints, Ints, Ints]:
        """The row, first step and length of runs that cover every step with another after it."""
        taught = np.maximum(self.lengths - 1, 0)
        counts = np.minimum(taught, 1) if only_latest else -(-taught // length)
        rows = np.repeat(np.arange(len(counts)), counts)
        stop = self.bounds[rows + 1] - 1 - places(counts) * length
        first = np.maximum(stop - length, self.bounds[rows])
        return rows, first, stop - first

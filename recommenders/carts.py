"""Baskets being filled, laid end to end, so that one huge cart pads few others."""

from typing import NamedTuple

import numpy as np

from recommenders.arrays import Ints
from recommenders.histories import places, sort_order, spans


class Carts(NamedTuple):
    """Row r holds `items[bounds[r]:bounds[r + 1]]`, in the order added."""

    bounds: Ints
    items: Ints

    @classmethod
    def of(cls, rows: Ints, items: Ints, count: int) -> "Carts":
        order = sort_order(rows)
        return cls(np.searchsorted(rows[order], np.arange(count + 1)), items[order])

    @classmethod
    def empty(cls, count: int) -> "Carts":
        return cls.of(np.arange(0), np.arange(0), count)

    def with_one_more(self, items: Ints) -> "Carts":
        bounds = self.bounds + np.arange(len(self.bounds))
        return Carts(bounds, np.insert(self.items, self.bounds[1:], items))

    def padded(self, rows: Ints) -> Ints:
        """These rows' items, with -1 on the right."""
        sizes = self.bounds[rows + 1] - self.bounds[rows]
        table = np.full((len(rows), sizes.max(initial=0)), -1)
        cells = np.repeat(np.arange(len(rows)), sizes), places(sizes)
        table[cells] = self.items[spans(self.bounds[rows], sizes)]
        return table

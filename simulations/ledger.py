"""The shop's record of purchases: all that a policy is ever shown."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recommenders.arrays import Floats, Ints, Keys
from recommenders.histories import Histories, spans

SPARE_ROOM = 100


class Ledger:
    """Histories with room after each row, so that a day's purchases are written in place."""

    def __init__(self, keys: Keys, n_items: int) -> None:
        empty = np.zeros(len(keys), dtype=np.int64)
        nothing = np.zeros(0, dtype=np.int32)
        self.histories = Histories(keys, empty, empty, nothing, nothing, n_items)
        self.units, self.money = np.zeros((2, 0), dtype=np.float32)  # beside `histories.items`
        self.limit = empty
        self.used = 0

    def record(
        self, day: int, rows: Ints, items: Ints, units: Floats | Ints, money: Floats
    ) -> None:
        """Add purchases sorted by row, then item, on a day later than any recorded."""
        added = np.bincount(rows, minlength=len(self.histories))
        if len(full := np.flatnonzero(self.histories.stop + added > self.limit)):
            self._move(full, 2 * (self.histories.lengths + added)[full] + SPARE_ROOM)
        histories = self.histories
        at = spans(histories.stop, added)
        histories.days[at], histories.items[at] = day, items
        self.units[at], self.money[at] = units, money
        self.histories = replace(histories, stop=histories.stop + added)

    def _move(self, rows: Ints, room: Ints) -> None:
        """Give these rows new places at the end."""
        old = self.histories
        arrays: list[NDArray[Any]] = [old.days, old.items, self.units, self.money]
        ends = self.used + np.cumsum(room)
        self.used = int(ends[-1])
        if self.used > len(old.days):
            arrays = [_lengthened(array, self.used * 3 // 2) for array in arrays]
        start, self.limit = old.start.copy(), self.limit.copy()
        start[rows], self.limit[rows] = ends - room, ends
        source, target = (spans(first[rows], old.lengths[rows]) for first in (old.start, start))
        for array in arrays:
            array[target] = array[source]
        days, items, self.units, self.money = arrays
        self.histories = replace(old, start=start, stop=start + old.lengths, days=days, items=items)


def _lengthened(array: NDArray[Any], size: int) -> NDArray[Any]:
    longer = np.zeros(size, array.dtype)  # unlike np.pad, this touches no page until it is used
    longer[: len(array)] = array
    return longer

"""Purchase histories as integer arrays: what a policy learns from and scores."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from recommenders.arrays import Bools, Floats, Ints, Keys

FEWEST_BASKETS = 3  # for a customer's last basket to be held out


@dataclass(frozen=True)
class Histories:
    """Row r is `days[start[r]:stop[r]]` and the same slice of `items`.

    A row is sorted by day, basket and item, and names an item once a basket. Rows are windows on
    shared arrays, so choosing customers or cutting at a date copies no purchases.
    """

    keys: Keys  # identifies each row's customer, for random draws
    start: Ints
    stop: Ints
    days: Ints
    items: Ints
    n_items: int
    basket_numbers: Ints | None = None  # rising within a row; without them a basket is a day
    amounts: Floats | None = None  # money or units, where the log has either
    dated: bool = True  # false when days are ordinals, which have no weekday or season

    @classmethod
    def from_purchases(
        cls,
        keys: Keys,
        rows: Ints,
        days: Ints,
        items: Ints,
        n_items: int,
        basket_numbers: Ints | None = None,
        amounts: Floats | None = None,
        dated: bool = True,
    ) -> "Histories":
        """Gather purchases that come in any order and may repeat."""
        marks = days if basket_numbers is None else basket_numbers
        order = sort_order(rows, marks, items)
        firsts = np.flatnonzero(starts_run(rows[order], marks[order], items[order]))
        kept = order[firsts]
        bounds = np.searchsorted(rows[kept], np.arange(len(keys) + 1))
        if basket_numbers is not None:
            basket_numbers = basket_numbers[kept]
        if amounts is not None:
            # Rounded to float32, so that the order of the sum leaves no trace.
            amounts = np.add.reduceat(amounts[order], firsts).astype(np.float32)
        columns = (days[kept], items[kept], n_items, basket_numbers, amounts, dated)
        return cls(keys, bounds[:-1], bounds[1:], *columns)

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def lengths(self) -> Ints:
        return self.stop - self.start

    def take(self, rows: Ints | slice) -> "Histories":
        return replace(self, keys=self.keys[rows], start=self.start[rows], stop=self.stop[rows])

    def latest(self, purchases: int) -> "Histories":
        return replace(self, start=np.maximum(self.start, self.stop - purchases))

    def before(self, days: Ints) -> "Histories":
        """Each row's purchases strictly before its own day."""
        low, high = self.start.copy(), self.stop.copy()
        # A binary search in every row at once. It probes the last purchase first, because at
        # serving time that usually settles it.
        rows = np.flatnonzero(low < high)
        probe = high[rows] - 1
        while len(rows):
            is_past = self.days[probe] < days[rows]
            low[rows[is_past]] = probe[is_past] + 1
            high[rows[~is_past]] = probe[~is_past]
            rows = rows[low[rows] < high[rows]]
            probe = (low[rows] + high[rows]) // 2
        return replace(self, stop=low)

    def positions(self) -> tuple[Ints, Ints]:
        """The row of every purchase and its place in the shared arrays, row after row."""
        return np.repeat(np.arange(len(self)), self.lengths), spans(self.start, self.lengths)

    def purchases(self) -> tuple[Ints, Ints, Ints]:
        """The row, day and item of every purchase, row after row."""
        rows, positions = self.positions()
        return rows, self.days[positions], self.items[positions]

    def baskets(self) -> "Baskets":
        rows, positions = self.positions()
        marks = self.days if self.basket_numbers is None else self.basket_numbers
        firsts = np.flatnonzero(starts_run(rows, marks[positions]))
        start = positions[firsts]
        bounds = np.searchsorted(rows[firsts], np.arange(len(self) + 1))
        return Baskets(
            rows[firsts], self.days[start], start, np.diff(firsts, append=len(rows)), bounds
        )

    def hold_out_last_basket(self) -> tuple["Histories", "Histories"]:
        """Every row less its last basket, and those baskets. Rows with too few give none up."""
        baskets = self.baskets()
        cut = self.stop.copy()
        has_enough = baskets.per_row >= FEWEST_BASKETS
        cut[has_enough] = baskets.start[baskets.bounds[1:][has_enough] - 1]
        return replace(self, stop=cut), replace(self, start=cut)

    def tally(self, rows: Ints, items: Ints, weights: Floats | None = None) -> Floats:
        """Count purchases, or sum their weights, into a rows-by-items matrix."""
        cells = np.bincount(rows * self.n_items + items, weights, len(self) * self.n_items)
        return cells.reshape(len(self), self.n_items).astype(np.float64, copy=False)

    def sparse_tally(self, weights: Floats | None = None) -> sparse.csr_array:
        """As `tally`, sparse, with a weight for each purchase in the order of `purchases`."""
        _, positions = self.positions()
        values = np.ones(len(positions)) if weights is None else weights.astype(np.float64)
        bounds = np.append(0, np.cumsum(self.lengths))
        table = sparse.csr_array((values, self.items[positions], bounds), (len(self), self.n_items))
        table.sum_duplicates()
        return table

    def popularity(self) -> Floats:
        """The number of baskets that hold each item."""
        _, _, items = self.purchases()
        return np.bincount(items, minlength=self.n_items).astype(np.float64)


@dataclass(frozen=True)
class Baskets:
    """The baskets of some histories, row after row, oldest first."""

    rows: Ints
    days: Ints
    start: Ints  # in the histories' shared arrays
    sizes: Ints
    bounds: Ints  # row r owns baskets bounds[r]:bounds[r + 1]

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def per_row(self) -> Ints:
        return np.diff(self.bounds)

    @property
    def later(self) -> Ints:
        """How many baskets of its row follow each one."""
        following: Ints = self.bounds[self.rows + 1] - 1 - np.arange(len(self))
        return following


def spans(start: Ints, lengths: Ints) -> Ints:
    """The ranges `start[r] : start[r] + lengths[r]`, joined."""
    ends = np.cumsum(lengths)
    positions: Ints = np.repeat(start - ends + lengths, lengths) + np.arange(lengths.sum())
    return positions


def places(lengths: Ints) -> Ints:
    """0, 1, 2, ... within each of some runs of these lengths."""
    return spans(np.zeros_like(lengths), lengths)


def starts_run(*columns: Ints) -> Bools:
    """Where any of the columns differs from the entry before it."""
    is_first = np.ones(len(columns[0]), dtype=bool)
    is_first[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return is_first


def sort_order(*columns: Ints) -> Ints:
    """The stable order by the first column, then the second, and so on."""
    count = len(columns[0])
    if not count:
        return np.arange(0)
    # Sorting one packed integer is several times quicker than lexsort, where it fits.
    bits = [(int(column.max()) - int(column.min())).bit_length() for column in columns]
    if sum(bits) + count.bit_length() > 63:
        return np.lexsort(columns[::-1])
    packed = np.zeros(count, dtype=np.int64)
    for column, width in zip(columns, bits, strict=True):
        packed = packed << width | (column - column.min())
    packed = packed << count.bit_length() | np.arange(count)
    packed.sort()
    return packed & ((1 << count.bit_length()) - 1)

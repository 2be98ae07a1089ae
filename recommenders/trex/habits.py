"""What the repeat head reads: how each customer shops, and how they buy each item they know."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recommenders.arrays import Floats, Ints
from recommenders.blocks import Layout
from recommenders.histories import Baskets, Histories, sort_order, starts_run

LONGEST_HISTORY = 4_096  # purchases, so that one huge customer costs no more than a large one
BASKET_HALF_LIVES = (1.5, 6.0)
WEEK = 7
PLAIN_WEIGHTINGS = len(BASKET_HALF_LIVES) + 2  # besides the half-lives in days
TIMING_FEATURES = 11


class Habits(NamedTuple):
    """A pair is a row and an item that it has bought. Pairs come row after row."""

    layout: Layout
    customers: Tensor  # rows x features
    pairs: Tensor  # pairs x features
    rows: Tensor
    items: Tensor
    shares: Tensor  # of the row's usual basket


def feature_counts(half_lives: tuple[float, ...]) -> tuple[int, int]:
    """How many features describe a customer, and a pair."""
    weightings = len(half_lives) + PLAIN_WEIGHTINGS
    return 2 * weightings + WEEK + 5, 2 * weightings + TIMING_FEATURES


def read_habits(past: Histories, pivots: Ints, half_lives: tuple[float, ...]) -> Habits:
    past = past.latest(LONGEST_HISTORY)
    baskets = past.baskets()
    ages = (pivots[baskets.rows] - baskets.days).astype(np.float32)
    weights = _basket_weights(baskets, ages, half_lives, past.dated)
    by_row = _summing(np.arange(len(baskets)), baskets.bounds, len(baskets))
    totals = by_row @ weights

    rows, positions = past.positions()
    order = sort_order(rows * past.n_items + past.items[positions])
    rows, positions = rows[order], positions[order]
    in_basket = np.repeat(np.arange(len(baskets)), baskets.sizes)[order]
    bounds = np.append(np.flatnonzero(starts_run(rows, past.items[positions])), len(rows))
    first, last, counts = bounds[:-1], bounds[1:] - 1, np.diff(bounds).astype(np.float32)
    pair_rows = rows[first]

    # Each weighting twice: as a share of baskets, and with small baskets counting for more.
    sizes = baskets.sizes.astype(np.float32)[:, None]
    both = np.hstack([weights, weights / sizes])
    # Half a basket more keeps one old purchase from looking like a habit.
    frequencies = _summing(in_basket, bounds, len(baskets)) @ both
    frequencies /= np.tile(totals + 0.5, 2)[pair_rows]

    age, oldest = ages[in_basket[last]], ages[in_basket[first]]
    last_gap = ages[in_basket[np.maximum(last - 1, first)]] - age
    mean_gap = (oldest - age) / np.maximum(counts - 1, 1)
    amounts = np.zeros(len(rows), np.float32) if past.amounts is None else past.amounts[positions]
    amounts = np.log1p(amounts)
    usual_amount = np.add.reduceat(amounts, first) / counts
    timing = [
        age**-0.5,
        np.log(age) / 3 - 1,
        np.log(oldest) / 3 - 1,
        np.log1p(last_gap) / 3,
        np.log1p(mean_gap) / 3,
        np.tanh(np.log((age + 1) / (mean_gap + 1))) * (counts > 1),
        np.log1p(baskets.later[in_basket[last]], dtype=np.float32) / 2 - 1,
        np.log(counts) / 2,
        np.log(sizes[in_basket[last], 0]) / 2 - 1,
        usual_amount / 2,
        amounts[last] - usual_amount,
    ]
    pairs = np.concatenate([2 * np.sqrt(frequencies), np.stack(timing).T], axis=1, dtype=np.float32)
    usual_sizes = (by_row @ (weights * np.log(sizes))) / (totals + 0.5)
    customers = np.column_stack(
        [np.log1p(totals) / 2, usual_sizes / 2, _visit(baskets, ages, pivots, past.dated)]
    )
    arrays = (
        customers.astype(np.float32),
        pairs,
        pair_rows,
        past.items[positions[first]].astype(np.int64),
        frequencies[:, weights.shape[1]].copy(),
    )
    layout = Layout.of(np.bincount(pair_rows, minlength=len(past)))
    return Habits(layout, *map(torch.from_numpy, arrays))


def _basket_weights(
    baskets: Baskets, ages: Floats, half_lives: tuple[float, ...], dated: bool
) -> Floats:
    """Baskets x weightings: all alike, on the pivot's weekday, and fading by days or by baskets."""
    later = baskets.later
    weightings = [
        np.ones_like(ages),
        (ages % WEEK == 0) & dated,
        # Floored, because arithmetic on denormal numbers is slow.
        *(np.exp2(np.maximum(-ages / half_life, -30)) for half_life in half_lives),
        *(np.exp2(np.maximum(-later / half_life, -30)) for half_life in BASKET_HALF_LIVES),
    ]
    return np.stack(weightings, axis=1, dtype=np.float32)


def _visit(baskets: Baskets, ages: Floats, pivots: Ints, dated: bool) -> Floats:
    """The pivot's weekday, and how it stands to the row's first and last baskets."""
    rows = np.flatnonzero(baskets.per_row)
    first, last = baskets.bounds[rows], baskets.bounds[rows + 1] - 1
    timing = np.zeros((len(pivots), 5))
    timing[rows] = np.column_stack(
        [
            ages[last] ** -0.5,
            np.log(ages[last]) / 2,
            np.log(ages[first]) / 4,
            np.log(ages[last] * baskets.per_row[rows] / ages[first]) / 2,
            np.log(baskets.sizes[last]) / 2,
        ]
    )
    return np.hstack([timing, np.eye(WEEK)[pivots % WEEK] * dated])


def _summing(members: Ints, bounds: Ints, count: int) -> sparse.csr_array:
    """The matrix that sums rows `members[bounds[g]:bounds[g + 1]]` of another, for each g."""
    ones = np.ones(len(members), np.float32)
    return sparse.csr_array((ones, members, bounds), (len(bounds) - 1, count))

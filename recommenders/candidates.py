"""From each form of scores, a few items for every row that are sure to include its k best."""

import numpy as np

from recommenders.arrays import Floats, Ints, Keys
from recommenders.draws import uniform
from recommenders.histories import places
from recommenders.policy import SparseScores, VectorScores

ITEMS_PER_PRODUCT = 4_096
LOTS_PER_DRAW = 100_000

Cells = tuple[Ints, Ints]  # rows and items
Candidates = tuple[Ints, Ints, Floats]  # rows, items and scores


def from_dense(scores: Floats, barred: Cells, shelf: Ints, k: int) -> Candidates:
    """`shelf` holds the items that may be offered, in rising order."""
    scores[barred] = -np.inf
    if len(shelf) < scores.shape[1]:
        scores = scores[:, shelf]
    rows, columns = np.divmod(np.flatnonzero(scores >= _kth_best(scores, k)), len(shelf))
    return rows, shelf[columns], scores[rows, columns]


def from_sparse(scores: SparseScores, barred: Cells, shelf: Ints, k: int, lots: Keys) -> Candidates:
    """A row's best are among its own items and the few with the highest shared scores.

    `lots` has the key from which each row draws the order of equal scores.
    """
    personal, shared = scores.personal.tocoo(), scores.shared
    n_rows, n_items = personal.shape
    depths = np.minimum(k + np.bincount(barred[0], minlength=n_rows), len(shelf))
    rows, items = _best_shared(shared[shelf], shelf, depths, lots)
    cells = rows * n_items + items
    own_cells = personal.row.astype(np.int64) * n_items + personal.col
    cells = np.append(own_cells, cells[~np.isin(cells, own_cells)])
    rows, items = np.divmod(cells, n_items)
    totals = np.pad(personal.data, (0, len(cells) - len(own_cells))) + shared[items]
    is_offered = ~np.isin(cells, barred[0] * n_items + barred[1]) & np.isin(items, shelf)
    return rows[is_offered], items[is_offered], totals[is_offered]


def from_vectors(scores: VectorScores, barred: Cells, shelf: Ints, k: int) -> Candidates:
    """Goes through the shelf in parts, keeping only what reaches a row's k-th best so far."""
    personal, n_rows = scores.personal.tocoo(), len(scores.queries)
    rows, items = np.append(personal.row, barred[0]), np.append(personal.col, barred[1])
    changes = np.append(personal.data, np.full(len(barred[0]), -np.inf, personal.dtype))
    order = np.flatnonzero(np.isin(items, shelf))
    order = order[np.argsort(items[order])]
    rows, columns, changes = rows[order], np.searchsorted(shelf, items[order]), changes[order]

    best = np.full((n_rows, k), -np.inf, scores.queries.dtype)
    least, found = _kth_best(best, k), []
    for first in range(0, len(shelf), ITEMS_PER_PRODUCT):
        part = shelf[first : first + ITEMS_PER_PRODUCT]
        products = scores.queries @ scores.items[part].T
        here = slice(*np.searchsorted(columns, [first, first + len(part)]))
        np.add.at(products, (rows[here], columns[here] - first), changes[here])
        active = np.flatnonzero(products.max(axis=1) >= least[:, 0])
        products = products[active]
        best[active] = np.partition(np.hstack([best[active], products]), -k, axis=1)[:, -k:]
        least = _kth_best(best, k)
        hits, offered = np.divmod(np.flatnonzero(products >= least[active]), len(part))
        found.append((active[hits], part[offered], products[hits, offered]))
    rows, items, totals = map(np.concatenate, zip(*found, strict=True))
    is_kept = totals >= least[rows, 0]
    return rows[is_kept], items[is_kept], totals[is_kept]


def _best_shared(shared: Floats, shelf: Ints, depths: Ints, lots: Keys) -> Cells:
    """Each row's best items, to its depth at least. `shared` has the shelf's scores."""
    least = _kth_best(shared[None], int(depths.max()))[0]
    above, tied = np.flatnonzero(shared > least), shelf[shared == least]
    above = above[np.argsort(-shared[above])]
    falling = np.append(-shared[above], np.inf)
    reach = np.searchsorted(falling[:-1], falling[np.minimum(depths - 1, len(above))], "right")
    found = [(np.repeat(np.arange(len(depths)), reach), shelf[above[places(reach)]])]
    # Most of a catalog may tie, as where each item is sold once. Only the best lots can be served.
    short, size = np.flatnonzero(depths > len(above)), max(1, LOTS_PER_DRAW // len(tied))
    for rows in np.split(short, range(size, len(short), size)):
        count = int(depths[rows].max()) - len(above)
        drawn = np.argpartition(uniform(lots[rows, None], tied), count - 1, axis=1)[:, :count]
        found.append((np.repeat(rows, count), tied[drawn].ravel()))
    rows, items = map(np.concatenate, zip(*found, strict=True))
    return rows, items


def _kth_best(scores: Floats, k: int) -> Floats:
    """A column, never minus infinity: that marks what may not be offered."""
    k = min(k, scores.shape[1])
    least: Floats = np.maximum(
        np.partition(scores, -k, axis=1)[:, [-k]], np.finfo(scores.dtype).min
    )
    return least

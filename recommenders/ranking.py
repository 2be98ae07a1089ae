"""Scores to slates: the one path by which every policy is served and evaluated."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from recommenders.arrays import Bools, Floats, Ints
from recommenders.candidates import from_dense, from_sparse, from_vectors
from recommenders.carts import Carts
from recommenders.draws import subkeys, uniform
from recommenders.errors import RecommenderError
from recommenders.histories import Histories, places
from recommenders.policy import (
    Policy,
    Progress,
    ReadsCarts,
    ScoresByVectors,
    ScoresSparsely,
    silent,
)

SCORES_PER_BATCH = 2_000_000
SPARSE_ROWS_PER_BATCH = 1_000
MOST_DENSE_ITEMS = 1_000  # up to here a matrix is the quicker way, even for sparse scores


class Shelves(NamedTuple):
    """A row is offered only the items that have its number."""

    of_items: Ints
    of_rows: Ints


def top_items(
    policy: Policy,
    histories: Histories,
    days: Ints,
    k: int,
    exclude: Bools | sparse.csr_array | None = None,
    carts: Carts | None = None,
    progress: Progress = silent,
    shelves: Shelves | None = None,
) -> tuple[Ints, Floats]:
    """Each row's k best items on its day, best first, and their scores.

    Items in `exclude` (rows x items) or in the row's cart are not offered. Where too few are
    left, the slate ends in scores of minus infinity, whose items mean nothing.
    """
    n_items, k = histories.n_items, min(k, histories.n_items)
    items = np.zeros((len(histories), k), dtype=np.int64)
    best_scores = np.full((len(histories), k), -np.inf)
    has_shortcut = isinstance(policy, ScoresSparsely | ScoresByVectors)
    is_dense = n_items <= MOST_DENSE_ITEMS or not has_shortcut
    batch_size = max(1, SCORES_PER_BATCH // n_items) if is_dense else SPARSE_ROWS_PER_BATCH
    done = 0
    for batch, shelf in _batches(histories, shelves, batch_size):
        past = histories.take(batch).before(days[batch])
        cart = np.empty((len(past), 0), np.int64) if carts is None else carts.padded(batch)
        barred = np.nonzero(cart >= 0)[0], cart[cart >= 0]
        if exclude is not None:
            more_rows, more_items = exclude[batch].nonzero()
            barred = np.append(barred[0], more_rows), np.append(barred[1], more_items)

        # By lot, not by item number: numbers often follow popularity, which would flatter recall.
        lots = subkeys(subkeys(past.keys, days[batch]), "ties")
        if is_dense:
            found = from_dense(_scores(policy, past, days[batch], cart), barred, shelf, k)
        elif isinstance(policy, ScoresSparsely):
            found = from_sparse(policy.sparse_score(past, days[batch]), barred, shelf, k, lots)
        else:
            assert isinstance(policy, ScoresByVectors)
            found = from_vectors(policy.vector_score(past, days[batch]), barred, shelf, k)
        rows, offered, scores = found
        order = np.lexsort((uniform(lots[rows], offered), -scores, rows))
        ranks = places(np.bincount(rows))
        order, ranks = order[ranks < k], ranks[ranks < k]
        items[batch[rows[order]], ranks] = offered[order]
        best_scores[batch[rows[order]], ranks] = scores[order]
        done += len(batch)
        progress("Scoring", done, len(histories))
    return items, best_scores


def generated_items(
    policy: Policy,
    histories: Histories,
    days: Ints,
    k: int,
    exclude: sparse.csr_array | None,
    carts: Carts,
    progress: Progress = silent,
    shelves: Shelves | None = None,
) -> tuple[Ints, Floats]:
    """As `top_items`, but one at a time: each item joins the cart before the next is chosen."""
    k = min(k, histories.n_items)
    slates = []
    for step in range(k):
        items, scores = top_items(policy, histories, days, 1, exclude, carts, shelves=shelves)
        carts = carts.with_one_more(items[:, 0])
        slates.append((items, scores))
        progress("Generating", step + 1, k)
    return np.hstack([items for items, _ in slates]), np.hstack([scores for _, scores in slates])


def _scores(policy: Policy, past: Histories, days: Ints, carts: Ints) -> Floats:
    if carts.size and isinstance(policy, ReadsCarts):
        given = policy.score_with_cart(past, days, carts)
    else:
        given = policy.score(past, days)
    scores = np.array(given, dtype=np.float64)  # a copy: the policy may keep its own
    name, shape = type(policy).__name__, (len(past), past.n_items)
    if scores.shape != shape:
        raise RecommenderError(f"{name} gave scores of shape {scores.shape}, not {shape}.")
    if np.isnan(scores).any():
        raise RecommenderError(f"{name} gave scores that are not numbers.")
    return scores


def _batches(
    histories: Histories, shelves: Shelves | None, size: int
) -> Iterator[tuple[Ints, Ints]]:
    """Rows that are served together, and the items that they may be offered."""
    groups = [(np.arange(len(histories)), np.arange(histories.n_items))]
    if shelves is not None:
        groups = [
            (np.flatnonzero(shelves.of_rows == number), np.flatnonzero(shelves.of_items == number))
            for number in np.intersect1d(shelves.of_rows, shelves.of_items)
        ]
    for rows, shelf in groups:
        for first in range(0, len(rows), size):
            yield rows[first : first + size], shelf

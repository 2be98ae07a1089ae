"""What a model's embeddings have learned of positions, classes and style."""

import numpy as np
import pandas as pd
from scipy import sparse

from recommenders.arrays import Floats, Ints
from recommenders.evaluation.tables import paired
from recommenders.histories import Histories, spans

RECENT_ITEMS = 20  # of a history, that are paired with what the customer went on to see
MOST_COMPLEMENTS = 2
BIN_EDGES = np.linspace(-1, 1, 41)
PAIRS_PER_BATCH = 100_000


def unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return scaled


def cosines(vectors: Floats) -> Floats:
    """Of every row with every other."""
    return unit(vectors) @ unit(vectors).T


def demeaned(vectors: Floats, classes: Ints) -> Floats:
    """Less the mean of each one's class, which leaves what sets it apart there."""
    means = pd.DataFrame(vectors).groupby(classes).transform("mean").to_numpy()
    return np.asarray(vectors - means)


def complements(customers: Ints, classes: Ints, n_classes: int) -> Ints:
    """Pairs, as `first * n_classes + second`, that share the most customers against chance."""
    has = sparse.csr_array(
        (np.ones(len(classes)), (customers, classes)), (customers.max(initial=0) + 1, n_classes)
    ).sign()
    together = (has.T @ has).tocoo()
    sizes, shoppers = together.diagonal(), len(np.unique(customers))
    expected = sizes[together.row] * sizes[together.col] / shoppers
    # In standard errors, so that two rare classes do not pair up by luck.
    excess = (together.data - expected) / np.sqrt(expected)
    pairs = pd.DataFrame({"first": together.row, "second": together.col, "excess": excess})
    pairs = pairs[(pairs["first"] != pairs["second"]) & (excess > 0)]
    best = pairs.sort_values("excess", kind="stable").groupby("first").tail(MOST_COMPLEMENTS)
    return np.asarray(best["first"].to_numpy(np.int64) * n_classes + best["second"])


def later_pairs(histories: Histories, rows: Ints, items: Ints) -> tuple[Ints, Ints, Ints]:
    """The row, later item and earlier item of each pair that the model has not learned from.

    Pairs from the training log would look alike even with no style at all: it learned them.
    """
    owners, _, seen = histories.purchases()
    cells = np.setdiff1d(rows * histories.n_items + items, owners * histories.n_items + seen)
    rows, items = np.divmod(cells, histories.n_items)
    recent = histories.take(rows).latest(RECENT_ITEMS)
    earlier = histories.items[spans(recent.start, recent.lengths)]
    return np.repeat(rows, recent.lengths), np.repeat(items, recent.lengths), earlier


def style_transfer(
    vectors: Floats,
    classes: Ints,
    counts: Floats,
    pairs: tuple[Ints, Ints, Ints],
    complementary: Ints,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """The cosine of class-demeaned vectors for co-browsed pairs, against random ones.

    Items of class -1 take no part. `complementary` holds pairs of classes, as `complements` gives
    them for `classes.max() + 1` classes.
    """
    styles = unit(demeaned(vectors, classes))
    rows, anchors, browsed = pairs
    is_usable = (classes[anchors] >= 0) & (classes[browsed] >= 0)
    rows, anchors, browsed = rows[is_usable], anchors[is_usable], browsed[is_usable]
    first, second = classes[anchors], classes[browsed]
    is_complement = np.isin(first * (classes.max() + 1) + second, complementary)
    in_class = _random_items(classes, counts, second, rng)
    anywhere = _random_items(np.minimum(classes, 0), counts, np.zeros_like(second), rng)

    records = []
    for group, against, is_member, random in [
        ("same class", "same class", first == second, in_class),
        ("complementary class", "complementary class", is_complement, in_class),
        ("complementary class", "any class", is_complement, anywhere),
    ]:
        chosen = np.flatnonzero(is_member & (random != anchors))
        if not len(chosen):
            continue
        sides = [_products(styles, anchors[chosen], other[chosen]) for other in (browsed, random)]
        means = [pd.Series(side).groupby(rows[chosen]).mean().to_numpy() for side in sides]
        found = paired(*means)
        shares = [np.histogram(side.clip(-1, 1), BIN_EDGES)[0] / len(side) for side in sides]
        records.append(
            {"co_browsed_in": group, "random_in": against, "customers": found["customers"]}
            | {"co_browsed": found["mean"], "random": float(means[1].mean())}
            | {key: found[key] for key in ("difference", "difference_low", "difference_high")}
            | {"co_browsed_shares": shares[0].tolist(), "random_shares": shares[1].tolist()}
        )
    return pd.DataFrame(records)


def _random_items(classes: Ints, counts: Floats, wanted: Ints, rng: np.random.Generator) -> Ints:
    """An item of each wanted class, drawn by popularity, or popularity would pass for style."""
    order = np.argsort(classes, kind="stable")
    totals = np.append(0, np.cumsum(counts[order]))
    low, high = (totals[np.searchsorted(classes[order], wanted + step)] for step in (0, 1))
    spots = low + rng.random(len(wanted)) * (high - low)
    drawn: Ints = order[np.searchsorted(totals, spots, side="right") - 1]
    return drawn


def _products(vectors: Floats, left: Ints, right: Ints) -> Floats:
    parts = [
        slice(first, first + PAIRS_PER_BATCH) for first in range(0, len(left), PAIRS_PER_BATCH)
    ]
    return np.concatenate([np.vecdot(vectors[left[part]], vectors[right[part]]) for part in parts])

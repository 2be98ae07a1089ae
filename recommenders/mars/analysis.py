"""The post's analyses of a fitted MARS: its positions, its items by class, and style transfer."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from recommenders import logs
from recommenders.arrays import Floats
from recommenders.classes import Categories, class_numbers
from recommenders.evaluation import embeddings
from recommenders.mars.policy import Mars
from recommenders.recommender import Recommender

MOST_MAPPED_ITEMS, MOST_MAPPED_CLASSES = 3_000, 16


class Analysis(NamedTuple):
    """All but the first are empty without classes."""

    positions: Floats  # cosines of those that training reached; the last is the latest step's
    style_transfer: pd.DataFrame
    complements: list[list[str]]
    mapped: pd.DataFrame  # item_id and class of the most seen items in the most seen classes
    mapped_vectors: Floats


def analysed(
    policy: Mars,
    history: pd.DataFrame,
    later: pd.DataFrame,
    classes: Categories | None = None,
    orders: pd.DataFrame | None = None,
) -> Analysis:
    """`policy` was fitted to `history`, and `later` holds views that it has not learned from.

    Classes are complementary if they share customers in `orders`, or else in the history.
    """
    recommender = Recommender(policy)
    histories = recommender.training_histories(history)
    positions = embeddings.cosines(policy.position_vectors(histories))
    if classes is None:
        return Analysis(positions, pd.DataFrame(), [], pd.DataFrame(), np.empty((0, 0)))

    items = recommender.items
    numbers, names = class_numbers(items, classes)
    numbers[policy.numbers < 0] = -1
    vectors = policy.vectors.table[:, : policy.vectors.width]
    n_classes = int(numbers.max()) + 1

    shared = history if orders is None else orders
    of_rows = np.append(numbers, -1)[logs.numbers_in(items, shared["item_id"])]
    customers = pd.factorize(shared["customer_id"])[0]
    pairs = embeddings.complements(customers[of_rows >= 0], of_rows[of_rows >= 0], n_classes)

    rows = logs.numbers_in(logs.sorted_ids(history["customer_id"]), later["customer_id"])
    seen = logs.numbers_in(items, later["item_id"])
    is_known = (rows >= 0) & (seen >= 0)
    browsed = embeddings.later_pairs(histories, rows[is_known], seen[is_known])
    rng = np.random.default_rng(policy.seed % 2**64)
    transfer = embeddings.style_transfer(vectors, numbers, policy.counts, browsed, pairs, rng)

    mapped = np.flatnonzero(numbers >= 0)
    largest = np.argsort(-np.bincount(numbers[mapped], policy.counts[mapped]), kind="stable")
    mapped = mapped[np.isin(numbers[mapped], largest[:MOST_MAPPED_CLASSES])]
    mapped = mapped[np.argsort(-policy.counts[mapped], kind="stable")[:MOST_MAPPED_ITEMS]]
    return Analysis(
        positions,
        transfer,
        [[str(names[number]) for number in divmod(pair, n_classes)] for pair in np.sort(pairs)],
        pd.DataFrame({"item_id": items[mapped], "class": names[numbers[mapped]].astype(str)}),
        vectors[mapped],
    )

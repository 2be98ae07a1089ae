"""Where each model ranked each held-out purchase. Every table is worked out from that."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from recommenders import logs
from recommenders.arrays import Bools, Floats, Ints
from recommenders.classes import Categories
from recommenders.errors import RecommenderError
from recommenders.evaluation.splits import Split, in_one_class
from recommenders.histories import FEWEST_BASKETS
from recommenders.policy import Policy, Progress, silent
from recommenders.recommender import Recommender

METRICS = ("recall", "precision", "ndcg")
USUAL_DEPTH = 14


@dataclass(frozen=True)
class Outcomes:
    """A purchase is an item of a held-out basket. `rows` gives its customer's place."""

    customers: pd.Index
    tenure: Ints  # each customer's earlier baskets
    rows: Ints
    is_repeat: Bools  # the customer had bought the item before
    volumes: Floats  # units, or the log's lines where it has no quantities
    ranks: dict[str, Floats]  # by model, from 1; infinity if it was not served
    served_repeats: dict[str, Floats]  # by model and rank, the share that customers had bought

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.rows)

    def metric(self, name: str, model: str, k: int) -> Floats:
        """Recall, precision or NDCG at k, for each customer."""
        if name not in METRICS:
            raise RecommenderError(f"There is no metric {name!r}. Choose from: {METRICS}.")
        ranks = self.ranks[model]
        if name == "ndcg":
            gains = np.bincount(self.rows, np.where(ranks <= k, 1 / np.log2(ranks + 1), 0))
            ideal = np.cumsum(1 / np.log2(np.arange(self.sizes.max()) + 2))
            return np.asarray(gains / ideal[np.minimum(self.sizes, k) - 1])
        hits = np.bincount(self.rows, ranks <= k)
        return np.asarray(hits / (k if name == "precision" else self.sizes))


def compare(
    policies: Mapping[str, Policy],
    split: Split,
    depth: int = USUAL_DEPTH,
    progress: Progress = silent,
    *,
    exclude_seen: bool = False,
    classes: Categories | None = None,
) -> Outcomes:
    """Fit each policy to the history, and serve `depth` items on each held-out basket's day.

    With `classes`, each customer is served and tested in the main class of their basket alone.
    """
    (history, baskets), within = (split, None) if classes is None else in_one_class(split, classes)
    if baskets.empty:
        raise RecommenderError(
            f"No basket can be held out: that needs a customer with {FEWEST_BASKETS - 1} baskets "
            "to learn from and another after them. Check the customer and time columns."
        )
    customers = logs.sorted_ids(baskets["customer_id"])
    items = logs.sorted_ids(pd.concat([history["item_id"], baskets["item_id"]]))

    def cells(frame: pd.DataFrame) -> Ints:
        """A number for each row's customer and item, negative if the customer is not tested."""
        rows = logs.numbers_in(customers, frame["customer_id"])
        return rows * len(items) + logs.numbers_in(items, frame["item_id"])

    held_out, seen = cells(baskets), cells(history)
    bought, lines = np.unique(held_out, return_inverse=True)
    units = logs.amounts(baskets, ["quantity"] if "quantity" in baskets else [])
    volumes = np.bincount(lines, units).astype(np.float64)
    days, numbers = logs.days_and_baskets(history)
    earlier = pd.Series(days if numbers is None else numbers).groupby(seen // len(items)).nunique()
    serving_days = (
        pd.Series(logs.day_numbers(baskets["time"])).groupby(held_out // len(items)).min()
    )
    times = serving_days.to_numpy(dtype=np.int64)
    if logs.is_dated(baskets["time"]):
        times = times.astype("datetime64[D]")
    at = pd.DataFrame({"customer_id": customers, "time": times})

    known = pd.Index(seen).unique()
    ranks, served_repeats = {}, {}
    for name, policy in policies.items():
        report = partial(_named, progress, name)
        recommender = Recommender(policy).fit(history, report)
        served = recommender.recommend(
            history,
            at,
            depth,
            exclude_seen=exclude_seen,
            classes=classes,
            within=within,
            progress=report,
        )
        offered = cells(served)
        place = pd.Index(offered).get_indexer(bought)
        ranks[name] = np.append(served["rank"], np.inf)[place]
        is_repeat = pd.Series(known.get_indexer(offered) >= 0)
        served_repeats[name] = is_repeat.groupby(served["rank"]).mean().to_numpy()
    tenure = earlier[earlier.index >= 0].to_numpy()
    is_repeat = known.get_indexer(bought) >= 0
    return Outcomes(
        customers, tenure, bought // len(items), is_repeat, volumes, ranks, served_repeats
    )


def _named(progress: Progress, name: str, stage: str, done: int, total: int) -> None:
    progress(f"{name}: {stage}", done, total)

"""A policy behind frames. Ids become integers here and nowhere else."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from recommenders import logs
from recommenders.carts import Carts
from recommenders.classes import Categories, category_map, shelves_for
from recommenders.draws import text_key
from recommenders.errors import RecommenderError
from recommenders.histories import Histories
from recommenders.policy import BuiltIn, Policy, Progress, ReadsMoments, silent
from recommenders.ranking import generated_items, top_items
from recommenders.visits import When, visits

MOST_RESULT_ROWS = 200_000_000


class Recommender:
    """Fits and serves a policy on logs with columns `customer_id`, `item_id` and `time`.

    `basket_id`, `quantity` and `price` are used where present. With `categories`, which maps
    items, the policy learns and recommends categories.
    """

    def __init__(self, policy: Policy, categories: Categories | None = None) -> None:
        self.policy = policy
        self.categories = None if categories is None else category_map(categories)
        self.given_settings = asdict(policy.config) if isinstance(policy, BuiltIn) else {}
        self.items = pd.Index([])
        self.dated = True
        self.optional_columns: list[str] = []  # that the training log had
        self.left_out: dict[str, int] = {}  # rows of the training log, by reason

    def fit(self, log: pd.DataFrame, progress: Progress = silent) -> "Recommender":
        self.policy.fit(self.training_histories(log), progress)
        return self

    def training_histories(self, log: pd.DataFrame) -> Histories:
        """Take the items and kind of time from this log, and give what a policy learns from."""
        purchases, self.left_out = logs.usable_rows(log, self.categories)
        logs.require_purchases(purchases, self.left_out)
        self.items = logs.sorted_ids(purchases["item_id"])
        self.dated = logs.is_dated(purchases["time"])
        self.optional_columns = [name for name in logs.OPTIONAL_COLUMNS if name in purchases]
        return self._histories(purchases, logs.sorted_ids(purchases["customer_id"]))[0]

    def recommend(
        self,
        log: pd.DataFrame,
        at: When = None,
        k: int = 10,
        *,
        exclude_seen: bool = False,
        cart: pd.DataFrame | None = None,
        generate: bool = False,
        classes: Categories | None = None,
        within: Any = None,
        progress: Progress = silent,
    ) -> pd.DataFrame:
        """`customer_id, rank, item_id, score`, from the purchases in `log` before the serving day.

        `at` is one day for every customer (by default the day after the log ends), or a frame of
        `customer_id, time`. `cart` holds the `customer_id, item_id` of baskets being filled, in
        the order added; only those customers are served, unless `at` names others. `generate`
        picks one item at a time, each given those before it. `within` keeps slates to one of the
        `classes`, which map items; a series, indexed by customer, names a class for each.

        The result's `attrs["left_out"]` counts the rows of the log that were skipped. `attrs` also
        has the number of `customers`, how many had `no_history`, and the first and last of `days`.
        """
        if self.items.empty:
            raise RecommenderError("Call fit before recommend.")
        if k < 1:
            raise RecommenderError(f"k must be at least 1, not {k}.")
        logs.require_columns(log, self.optional_columns)
        purchases, left_out = logs.usable_rows(
            log[log.columns.difference(self._unused_columns, sort=False)], self.categories
        )
        if cart is not None:
            logs.require_columns(cart, ["customer_id", "item_id"])
        usual_customers = (log if cart is None else cart)["customer_id"]
        customers, days = visits(at, usual_customers, purchases, self.dated)
        if len(customers) * min(k, len(self.items)) > MOST_RESULT_ROWS:
            raise RecommenderError(
                f"{len(customers):,} customers at k = {k:,} is over {MOST_RESULT_ROWS:,} rows. "
                "Lower k, or serve the customers in parts."
            )

        histories, unknown = self._histories(purchases, customers)
        carts, unknown_in_carts = self._carts(cart, customers)
        if unknown + unknown_in_carts:
            left_out["unknown item"] = unknown + unknown_in_carts
        past = histories.before(days)
        seen = past.sparse_tally() if exclude_seen else None
        choose = generated_items if generate else top_items
        shelves = shelves_for(self.items, customers, classes, within)
        items, scores = choose(self.policy, histories, days, k, seen, carts, progress, shelves)

        rows, ranks = np.nonzero(scores > -np.inf)
        result = pd.DataFrame(
            {
                "customer_id": customers[rows],
                "rank": ranks + 1,
                "item_id": self.items[items[rows, ranks]],
                "score": scores[rows, ranks],
            }
        )
        result.attrs["left_out"] = left_out
        result.attrs["customers"] = len(customers)
        result.attrs["no_history"] = int(np.sum(past.lengths == 0))
        result.attrs["days"] = [int(day) for day in np.unique(days)[[0, -1]]] if len(days) else []
        return result

    @property
    def _unused_columns(self) -> list[str]:
        """A serving log is read as the training log was. Returns are dropped in any case."""
        return [name for name in ("basket_id", "price") if name not in self.optional_columns]

    def _histories(self, purchases: pd.DataFrame, customers: pd.Index) -> tuple[Histories, int]:
        """These customers' histories, and how many rows of the log name an unknown item."""
        rows = logs.numbers_in(customers, purchases["customer_id"])
        items = logs.numbers_in(self.items, purchases["item_id"])
        by_moment = isinstance(self.policy, ReadsMoments) and self.policy.reads_moments
        days, baskets = logs.days_and_baskets(purchases, by_moment)
        priced = [name for name in logs.amount_columns(purchases) if name in self.optional_columns]
        wanted = (rows >= 0) & (items >= 0)
        histories = Histories.from_purchases(
            np.array([text_key(text) for text in logs.id_texts(customers).tolist()], np.uint64),
            rows[wanted],
            days[wanted],
            items[wanted],
            len(self.items),
            None if baskets is None else baskets[wanted],
            logs.amounts(purchases, priced)[wanted] if priced else None,
            self.dated,
        )
        return histories, int((items < 0).sum())

    def _carts(self, cart: pd.DataFrame | None, customers: pd.Index) -> tuple[Carts, int]:
        """These customers' carts, and how many of their items were unknown."""
        if cart is None:
            return Carts.empty(len(customers)), 0
        ids = cart["item_id"]
        if self.categories is not None:
            ids = pd.Series(logs.categorised(ids, self.categories))
        items = logs.numbers_in(self.items, ids)
        pairs = pd.DataFrame(
            {"row": logs.numbers_in(customers, cart["customer_id"]), "item": items}
        )
        rows, known = pairs[(pairs >= 0).all(axis=1)].drop_duplicates().to_numpy().T
        return Carts.of(rows, known, len(customers)), int((items < 0).sum())

"""Dividing a log into what models may learn from and one held-out basket for each customer."""

from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from recommenders import logs
from recommenders.arrays import Ints
from recommenders.classes import Categories, class_numbers
from recommenders.errors import RecommenderError
from recommenders.histories import FEWEST_BASKETS


class Split(NamedTuple):
    history: pd.DataFrame
    baskets: pd.DataFrame


def hold_out(log: pd.DataFrame, which: date | str | int = "last") -> Split:
    """`which` is "last", "validation" (the basket before the last, which is dropped) or a day."""
    if which == "last":
        return hold_out_last_basket(log)
    if which == "validation":
        return hold_out_last_basket(hold_out_last_basket(log).history)
    return hold_out_from(log, which)


def hold_out_last_basket(log: pd.DataFrame) -> Split:
    """Hold out the last basket of each customer who has three or more."""
    purchases, customers, _, baskets = _ordered(log)
    by_customer = baskets.groupby(customers)
    has_enough = by_customer.transform("nunique") >= FEWEST_BASKETS
    is_held_out = ((baskets == by_customer.transform("max")) & has_enough).to_numpy()
    return Split(purchases[~is_held_out], purchases[is_held_out])


def hold_out_from(log: pd.DataFrame, day: date | str | int) -> Split:
    """Learn only from before `day`. Customers with two baskets by then are tested on their next."""
    purchases, customers, days, baskets = _ordered(log)
    is_past = days < _day_number(day, purchases)
    earlier = baskets.where(is_past).groupby(customers).transform("nunique")
    following = baskets.mask(is_past).groupby(customers).transform("min")
    is_held_out = ((baskets == following) & (earlier >= FEWEST_BASKETS - 1)).to_numpy()
    return Split(purchases[is_past], purchases[is_held_out])


def hold_out_orders(
    views: pd.DataFrame, orders: pd.DataFrame, which: date | str | int = "last"
) -> tuple[Split, pd.DataFrame]:
    """Views to learn from and orders to test on; and the views that were dropped.

    A customer is tested on their last day of orders, the one before it, or their first from a day
    on, if they viewed anything earlier. Nothing that they viewed on or after that day is kept.
    """
    views, _, view_days, _ = _ordered(views)
    orders, _, days, _ = _ordered(orders)
    if len(orders) and logs.is_dated(orders["time"]) != logs.is_dated(views["time"]):
        raise RecommenderError("The orders' times and the log's must both be dates, or numbers.")
    orders = orders.assign(
        item_id=logs.spelled_as(logs.sorted_ids(views["item_id"]), orders["item_id"])
    )
    customers = logs.sorted_ids(views["customer_id"])
    viewers, buyers = (logs.numbers_in(customers, log["customer_id"]) for log in (views, orders))
    by_buyer = pd.Series(days).groupby(buyers)
    cuts = np.full(len(customers), np.inf)
    if which in ("last", "validation"):
        from_end = by_buyer.rank(method="dense", ascending=False).to_numpy()
        is_tested = (from_end == (1 if which == "last" else 2)) & (buyers >= 0)
        is_cut = (from_end == 1) & (buyers >= 0)  # the last order is hidden from validation too
        cuts[buyers[is_cut]] = days[is_cut]
        cuts[buyers[is_tested]] = days[is_tested]
    else:
        cuts[:] = first = _day_number(which, views)
        following = pd.Series(days).where(days >= first).groupby(buyers).transform("min")
        is_tested = days == following.to_numpy()
    is_past = view_days < cuts[viewers]
    is_tested &= np.isin(buyers, viewers[is_past])
    if not is_tested.any():
        raise RecommenderError(
            "No order can be held out: that needs a customer with views on an earlier day. "
            "Check the orders' customers and times against the log's."
        )
    return Split(views[is_past], orders[is_tested]), views[~is_past]


def in_one_class(split: Split, classes: Categories) -> tuple[Split, pd.Series]:
    """Keep of each held-out basket the class with most of its rows; and name it, by customer."""
    history, baskets = split
    if baskets.empty:
        return split, pd.Series()
    numbers, names = class_numbers(baskets["item_id"], classes)
    customers = logs.sorted_ids(baskets["customer_id"])
    rows = pd.DataFrame({"row": logs.numbers_in(customers, baskets["customer_id"]), "is": numbers})
    sizes = rows[numbers >= 0].groupby(["row", "is"]).size().sort_values(kind="stable")
    chosen = sizes.reset_index().groupby("row")["is"].last()
    within = pd.Series(names[chosen], customers[chosen.index])
    return Split(history, baskets[numbers == rows["row"].map(chosen).to_numpy()]), within


def _day_number(day: date | str | int, purchases: pd.DataFrame) -> int:
    cut = pd.Series([day])
    if len(purchases) and logs.is_dated(cut) != logs.is_dated(purchases["time"]):
        kind = "a date" if logs.is_dated(purchases["time"]) else "a number"
        raise RecommenderError(f"The log cannot be split at {day}. Give {kind}, like its times.")
    return int(logs.day_numbers(cut)[0])


def _ordered(log: pd.DataFrame) -> tuple[pd.DataFrame, Ints, Ints, pd.Series]:
    """The usable rows, with each one's customer, day and basket as numbers."""
    purchases, _ = logs.usable_rows(log)
    days, baskets = logs.days_and_baskets(purchases)
    customers, _ = pd.factorize(purchases["customer_id"])
    return purchases, customers, days, pd.Series(days if baskets is None else baskets)

"""What `evaluate` holds out of a log, and how it says so."""

from datetime import date
from typing import NamedTuple

import pandas as pd

from abkit.workflows.purchase_logs import LogFormat, left_out_note, read_day
from recommenders import logs
from recommenders.evaluation.splits import Split, hold_out, hold_out_orders

HELD_OUT_ORDERS = {
    "last": "each customer's last day of orders",
    "validation": "each customer's day of orders before the last",
}
HELD_OUT = {
    "last": "Held out: the last basket of each customer with three or more.",
    "validation": "Held out: the basket before the last, of each customer with four or more.",
}


class HeldOut(NamedTuple):
    split: Split
    later: pd.DataFrame  # the log's rows that no model learns from
    orders: pd.DataFrame | None  # the usable ones
    description: str
    orders_notes: list[str]


def read_holdout(holdout: str | date | int, log: pd.DataFrame, form: LogFormat) -> str | date | int:
    if isinstance(holdout, str) and holdout not in HELD_OUT:
        return read_day(
            holdout, "--holdout", "last or validation", form, logs.is_dated(log["time"])
        )
    return holdout


def held_out(
    purchases: pd.DataFrame,
    holdout: str | date | int,
    orders: pd.DataFrame | None,
    categories: pd.Series | None,
) -> HeldOut:
    if "basket_id" in purchases:  # or each fit and each serving would sort the ids again
        purchases = purchases.assign(basket_id=logs.id_ranks(purchases["basket_id"]))
    day = str(holdout).removesuffix(" 00:00:00")
    if orders is None:
        split = hold_out(purchases, holdout)
        from_day = f"Held out: each customer's first basket from {day} on, given two before."
        return HeldOut(split, split.baskets, None, HELD_OUT.get(day, from_day), [])
    orders, left_out = logs.usable_rows(orders, categories)
    which = HELD_OUT_ORDERS.get(day, f"each customer's first day of orders from {day} on")
    return HeldOut(
        *hold_out_orders(purchases, orders, holdout),
        orders,
        f"Held out: {which}. Their views from that day on were dropped.",
        [f"Orders: {note}" for note in left_out_note(left_out)],
    )

"""Whom to serve, and on what days."""

from datetime import date
from typing import TypeAlias

import numpy as np
import pandas as pd

from recommenders import logs
from recommenders.arrays import Ints
from recommenders.errors import RecommenderError

LONGEST_LAST_GAP = 730  # days

When: TypeAlias = pd.DataFrame | date | str | int | None


def visits(
    at: When, usual_customers: pd.Series, purchases: pd.DataFrame, dated: bool
) -> tuple[pd.Index, Ints]:
    """A frame names its own customers. `dated` is whether the training log's times were dates."""
    _check_kind(purchases["time"], dated, "The log's times")
    if isinstance(at, pd.DataFrame):
        logs.require_columns(at, ["customer_id", "time"])
        customers, times = pd.Index(np.asarray(at["customer_id"])).infer_objects(), at["time"]
        if customers.has_duplicates or customers.hasnans:
            raise RecommenderError("Each row of `at` must name a different customer.")
    else:
        customers = logs.sorted_ids(usual_customers.dropna())
        if at is None:
            return customers, _next_days(purchases, customers, dated)
        times = pd.Series([at]).repeat(len(customers))
    _check_kind(times, dated, "Serving times")
    return customers, logs.day_numbers(times)


def _check_kind(times: pd.Series, dated: bool, what: str) -> None:
    if len(times) and logs.is_dated(times) != dated:
        kind = "dates" if dated else "numbers"
        raise RecommenderError(f"{what} must be {kind}, as the training log's times were.")


def _next_days(purchases: pd.DataFrame, customers: pd.Index, dated: bool) -> Ints:
    days = pd.Series(logs.day_numbers(purchases["time"]))
    if days.empty:
        if len(customers):
            raise RecommenderError("The log is empty, so give the serving time.")
        return np.arange(0)
    if dated and days.max() - days[days < days.max()].max() > LONGEST_LAST_GAP:
        raise RecommenderError(
            f"The log's last day, {np.datetime64(int(days.max()), 'D')}, is years after the "
            "one before it. Mend that time, or give the serving day."
        )
    next_days = np.full(len(customers), days.max() + 1)
    rows = logs.numbers_in(customers, purchases["customer_id"])
    # Numbers that start alike for most customers count each customer's own baskets.
    first_days = days.groupby(pd.factorize(purchases["customer_id"])[0]).min()
    if not dated and first_days.value_counts(normalize=True).max() > 0.5:
        last = days[rows >= 0].groupby(rows[rows >= 0]).max()
        next_days[last.index] = last + 1
    return next_days

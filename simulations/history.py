"""The weeks before the experiment, when the shop has no widget, and what they tell an analyst."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recommenders.arrays import Ints, Keys
from simulations import luck
from simulations.receipts import Lines
from simulations.scenario import Scenario
from simulations.scenario_files import DEFAULT, load_scenario
from simulations.shop import MONEY, OUTCOMES, OnDay, Shop, Visits, unwatched
from simulations.traffic import entrants

START_DATE = np.datetime64("2025-09-01")  # a Monday
START_DAY = int(START_DATE.astype(np.int64))
HISTORY_WEEKS = 16
HISTORY_DAYS = 7 * HISTORY_WEEKS
RECENT_DAYS = 28
FEWEST_ORDERS = {"occasional": 0, "regular": HISTORY_WEEKS // 2, "frequent": HISTORY_WEEKS * 3 // 2}
SEGMENTS = {"frequency": tuple(FEWEST_ORDERS), "channel": ("app", "web")}
# Customers are simulated a cohort at a time. Its memory goes with each of these.
COHORT_CELLS = 5_600_000  # customers x categories
COHORT_DAYS = 2_800_000  # customers x days
PASTS_AHEAD = 2

Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class People:
    """Customers who visit in the `days` from `start`."""

    scenario: Scenario
    ids: Ints
    keys: Keys
    start: int
    days: int

    @classmethod
    def drawn(
        cls, scenario: Scenario, seed: int, count: int, days: int, years_ago: int = 0
    ) -> "People":
        """Those of earlier years are other people, who start on the same weekday."""
        name, start = f"customers {seed} {years_ago}", START_DAY - 364 * years_ago
        period, window = range(start - HISTORY_DAYS, start + days), range(start, start + days)
        keys = luck.stream(name, entrants(scenario.visits, name, count, period, window))
        return cls(scenario, np.arange(count) + 1 + count * bool(years_ago), keys, start, days)

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Ints | slice) -> "People":
        return People(self.scenario, self.ids[rows], self.keys[rows], self.start, self.days)

    def cohorts(self, later_days: int = 0) -> Iterator["People"]:
        days, categories = HISTORY_DAYS + self.days + later_days, self.scenario.catalog.categories
        size = min(COHORT_CELLS // len(categories), COHORT_DAYS // days)
        return (self.take(slice(first, first + size)) for first in range(0, len(self), size))


class Past:
    """Some people's shop on the experiment's first morning, and how it got there."""

    def __init__(self, people: People, on_day: OnDay = unwatched, with_lines: bool = False) -> None:
        self.people, self._receipts = people, list[Lines]() if with_lines else None
        period = range(people.start - HISTORY_DAYS, people.start + people.days)
        self.shop = Shop(people.scenario, people.keys, period)
        self.visits = self.shop.run(HISTORY_DAYS, None, on_day, self._receipts)

    def purchases(self) -> pd.DataFrame:
        """A row a line. The item is the category, which is what the widget recommends."""
        lines, catalog = Lines.joined(self._receipts or []), self.shop.catalog
        return pd.DataFrame(
            {
                "customer_id": self.people.ids[lines.rows],
                "item_id": pd.Categorical.from_codes(lines.categories, catalog.names),
                "time": lines.days.astype("datetime64[D]"),
                "product_id": lines.products + 1,
                "quantity": lines.units,
                "price": catalog.cents[lines.products] / 100,
            }
        )

    def covariates(self) -> Columns:
        """With the segments: what the shop could know before the experiment."""
        count, start, visits = len(self.people), self.people.start, self.visits
        latest = visits.take(visits.days >= start - RECENT_DAYS)
        recent = outcome_columns(latest.totals(latest.rows, count))
        whole = outcome_columns(visits.totals(visits.rows, count))
        tier = np.digitize(whole["orders"], list(FEWEST_ORDERS.values())) - 1
        return {
            **{f"pre_{name}": recent[name] for name in (*MONEY, "orders")},
            **{f"pre_{name}_{HISTORY_WEEKS}w": whole[name] for name in ("sales", "orders")},
            "pre_sales_per_order": whole["sales"] / np.maximum(whole["orders"], 1),
            "pre_categories": self.shop.memory.has_bought.sum(axis=1),
            # Someone who never ordered counts as having done so the day before the records begin.
            "pre_days_since_order": start - last_orders(visits, count, start - HISTORY_DAYS - 1),
            "frequency": np.array(SEGMENTS["frequency"])[tier],
            "channel": np.where(self.shop.customers.uses_app, *SEGMENTS["channel"]),
        }


def pasts(
    cohorts: Iterable[People], on_day: OnDay = unwatched, with_lines: bool = False
) -> Iterator[Past]:
    """In order. The next few are lived on other threads meanwhile, where no policy ever runs."""
    is_over = Event()

    def close_day() -> None:
        if is_over.is_set():  # or Ctrl-C would wait for pasts that nobody wants
            raise CancelledError
        on_day()

    pool, pending = ThreadPoolExecutor(PASTS_AHEAD), deque[Future[Past]]()
    try:
        for people in cohorts:
            pending.append(pool.submit(Past, people, close_day, with_lines))
            if len(pending) > PASTS_AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        is_over.set()
        pool.shutdown(cancel_futures=True)


def purchase_log(
    customers: int, seed: int = 0, scenario: str | Path | Scenario = DEFAULT
) -> pd.DataFrame:
    """`customer_id, item_id, time` for each category bought before a 4-week experiment."""
    logs = []
    for past in pasts(People.drawn(load_scenario(scenario), seed, customers, 28).cohorts()):
        people, shop = past.people, past.shop
        rows, days, items = shop.ledger.histories.purchases()
        log = {
            "customer_id": people.ids[rows],
            "item_id": pd.Categorical.from_codes(items, shop.catalog.names),
            "time": days.astype("datetime64[D]"),
        }
        logs.append(pd.DataFrame(log))
    return pd.concat(logs, ignore_index=True)


def outcome_columns(outcomes: Ints) -> Columns:
    """A column for each outcome along the last axis, with money in dollars."""
    return {
        name: outcomes[..., place] / 100 if name in MONEY else outcomes[..., place]
        for place, name in enumerate(OUTCOMES)
    }


def last_orders(visits: Visits, customers: int, otherwise: int) -> Ints:
    """The day of each customer's last order."""
    orders = visits.take(visits.outcomes[:, OUTCOMES.index("orders")] > 0)
    days = np.full(customers, otherwise)
    np.maximum.at(days, orders.rows, orders.days)
    return days

"""The closed loop: customers shop, an arm fills the widget, and purchases become history."""

from collections.abc import Callable, Iterable
from copy import copy, deepcopy
from typing import NamedTuple

import numpy as np

from recommenders.arrays import Bools, Ints, Keys
from recommenders.draws import subkeys
from simulations.catalog import catalog_of
from simulations.customers import Customers
from simulations.ledger import Ledger
from simulations.memory import Memory
from simulations.receipts import Lines, pick_products
from simulations.response import is_after_checkout, respond
from simulations.scenario import Scenario
from simulations.shopping import Trips, cells, go_shopping

MONEY = ("sales", "profit", "composite_sales")
OUTCOMES = (*MONEY, "orders", "impressions", "clicks", "impressions_after", "clicks_after")

# Given the trips, the ledger, the day and the number of slots: a category for each slot, or -1.
Arm = Callable[[Trips, Ledger, int, int], Ints]
OnDay = Callable[[], None]  # called at the close of each day


def unwatched() -> None:
    """The `OnDay` that does nothing."""


class Visits(NamedTuple):
    rows: Ints  # which customer
    days: Ints
    outcomes: Ints  # visits x OUTCOMES, money in cents

    @classmethod
    def joined(cls, parts: Iterable["Visits"]) -> "Visits":
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def take(self, chosen: Bools | Ints) -> "Visits":
        return Visits(*(array[chosen] for array in self))

    def totals(self, groups: Ints, count: int) -> Ints:
        """Groups x OUTCOMES, given each visit's group."""
        sums = [np.bincount(groups, column, count) for column in self.outcomes.T]
        return np.stack(sums, axis=1).astype(np.int64)


class Shop:
    """Some customers of a period, their memories and purchases, as of the morning of `today`."""

    def __init__(self, scenario: Scenario, keys: Keys, period: range) -> None:
        self.scenario, self.today = scenario, period.start
        self.catalog = catalog_of(scenario.catalog)
        self.customers = Customers(scenario, self.catalog, keys, period)
        self.memory = Memory(keys, len(self.catalog), self.today)
        # A policy gets keys of its own, from which a customer's luck does not follow.
        self.ledger = Ledger(subkeys(keys, "as policies see them"), len(self.catalog))
        self.in_experiment = False

    def fork(self) -> "Shop":
        """The same shop, free to have a future of its own in the experiment."""
        other = copy(self)
        other.memory, other.ledger = deepcopy((self.memory, self.ledger))
        other.in_experiment = True
        return other

    def run(
        self,
        days: int,
        arm: Arm | None = None,
        on_day: OnDay = unwatched,
        receipts: list[Lines] | None = None,
    ) -> Visits:
        """Open for some days, with a widget if there is an arm to fill it."""
        visits, scenario, memory = [], self.scenario, self.memory
        for urges in self.customers.traffic.urges(range(self.today, self.today + days)):
            rows = np.flatnonzero(urges * memory.keenness(scenario.long_term.loyalty) > 1)
            trips = go_shopping(scenario, self.catalog, self.customers, memory, rows, self.today)
            bought, exposure = self._offer(trips, arm)
            lines, takings = self._check_out(trips, bought)
            outcomes = np.column_stack([takings, exposure])
            visits.append(Visits(rows, np.full(len(rows), self.today), outcomes))
            if receipts is not None:
                receipts.append(lines)
            self.today += 1
            on_day()
        return Visits.joined(visits)

    def _offer(self, trips: Trips, arm: Arm | None) -> tuple[Bools, Ints]:
        """What is bought in the end, and the counts of impressions and clicks."""
        if arm is None or not len(trips.rows):
            return trips.basket, np.zeros((len(trips.rows), 4), dtype=np.int64)
        is_after = is_after_checkout(self.scenario.widget)
        slates = arm(trips, self.ledger, self.today, len(is_after))
        attention = self.customers.attention[trips.rows]
        shown, clicked, bought = respond(
            self.scenario, self.memory, attention, trips, slates, self.today
        )
        counted = (shown, clicked, shown & is_after, clicked & is_after)
        return bought, np.stack([slots.sum(axis=1) for slots in counted], axis=1)

    def _check_out(self, trips: Trips, bought: Bools) -> tuple[Lines, Ints]:
        """The lines, and each trip's money and whether it ended in an order."""
        trip, items = cells(bought)
        lines, pairs = pick_products(
            self.scenario, self.catalog, self.customers, trips, (trip, items), self.today
        )
        gains = np.rint(lines.cents * self.catalog.contribution[lines.products])
        units, cents, gains = (
            np.bincount(pairs, each) for each in (lines.units, lines.cents, gains)
        )
        owned = trips.rows[trip], items
        self.ledger.record(self.today, *owned, units, cents / 100)
        composite = cents * np.where(self.memory.has_bought[owned], 1, 2)
        self.memory.has_bought[owned] = True

        money = [np.bincount(trip, each, len(trips.rows)) for each in (cents, gains, composite)]
        if self.in_experiment:
            self.memory.cents_spent[trips.rows] += money[0]
        return lines, np.column_stack([*money, money[0] > 0]).astype(np.int64)

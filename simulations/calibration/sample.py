"""A real or simulated log as sorted arrays, at each level that the measures need."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recommenders.arrays import Floats, Ints
from recommenders.histories import Histories, sort_order, starts_run
from simulations import luck
from simulations.history import COHORT_CELLS
from simulations.receipts import Lines
from simulations.scenario import Scenario
from simulations.shop import Shop

FEWEST_CUSTOMERS, MOST_CUSTOMERS = 500, 30_000


@dataclass(frozen=True)
class Sample:
    """A basket is a customer's day, and a purchase is a category in a basket."""

    names: list[str]  # of the categories
    period: range
    basket_customers: Ints  # numbered from 0; baskets are sorted by customer and day
    basket_days: Ints
    baskets: Ints  # of each purchase, in order
    categories: Ints
    lines: Ints  # different products
    units: Floats
    money: Floats

    @classmethod
    def of(cls, lines: Lines, names: list[str], period: range, fewest_baskets: int = 1) -> "Sample":
        lines = lines.take(sort_order(lines.rows, lines.days, lines.categories))
        visits = np.bincount(lines.rows[starts_run(lines.rows, lines.days)])
        rows, days, categories, _, units, cents = lines.take(visits[lines.rows] >= fewest_baskets)
        firsts = np.flatnonzero(starts_run(rows, days, categories))
        opens_basket = starts_run(rows[firsts], days[firsts])
        return cls(
            names,
            period,
            basket_customers=np.cumsum(starts_run(rows[firsts][opens_basket])) - 1,
            basket_days=days[firsts][opens_basket],
            baskets=np.cumsum(opens_basket) - 1,
            categories=categories[firsts],
            lines=np.diff(firsts, append=len(rows)),
            units=np.add.reduceat(units, firsts).astype(float),
            money=np.add.reduceat(cents, firsts) / 100,
        )

    @property
    def dates(self) -> str:
        first, last = (np.datetime64(self.period[end], "D") for end in (0, -1))
        return f"from {first} to {last}"

    @cached_property
    def visits(self) -> Ints:
        """Each customer's number of baskets."""
        return np.bincount(self.basket_customers)

    @cached_property
    def customers(self) -> Ints:
        """Of each purchase."""
        return self.basket_customers[self.baskets]

    @cached_property
    def days(self) -> Ints:
        return self.basket_days[self.baskets]

    @cached_property
    def sizes(self) -> Ints:
        """Each basket's number of categories."""
        return np.bincount(self.baskets)

    @cached_property
    def purchases(self) -> Floats:
        """How many each category has."""
        return self.by_category()

    @cached_property
    def habits(self) -> tuple[Ints, Ints]:
        """An order of the purchases by customer, category and day, and each one's pair."""
        order = sort_order(self.customers, self.categories)
        return order, np.cumsum(starts_run(self.customers[order], self.categories[order])) - 1

    @cached_property
    def repurchases(self) -> tuple[Ints, Ints]:
        """The category and the days between each two purchases of it by a customer."""
        order, pairs = self.habits
        is_repeat = np.diff(pairs) == 0
        return self.categories[order][1:][is_repeat], np.diff(self.days[order])[is_repeat]

    def by_category(self, values: Floats | Ints | None = None) -> Floats:
        return np.bincount(self.categories, values, len(self.names)).astype(float)

    def histories(self) -> Histories:
        keys = luck.stream("sample", np.arange(len(self.visits)))
        bounds = np.searchsorted(self.customers, np.arange(len(keys) + 1))
        return Histories(keys, bounds[:-1], bounds[1:], self.days, self.categories, len(self.names))


def simulated(scenario: Scenario, like: Sample, baskets: int, name: str) -> Sample:
    """The shop's log over the same days. Customers with too few baskets for `like` are left out."""
    customers = round(np.clip(baskets / like.visits.mean(), FEWEST_CUSTOMERS, MOST_CUSTOMERS))
    parts, size = [], COHORT_CELLS // len(scenario.catalog.categories)
    for first in range(0, customers, size):
        keys = luck.stream(name, np.arange(first, min(first + size, customers)))
        receipts: list[Lines] = []
        Shop(scenario, keys, like.period).run(len(like.period), receipts=receipts)
        parts += [lines._replace(rows=lines.rows + first) for lines in receipts]
    names = [category.name for category in scenario.catalog.categories]
    return Sample.of(Lines.joined(parts), names, like.period, int(like.visits.min()))

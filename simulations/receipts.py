"""From the categories bought to products, quantities and money."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from recommenders.arrays import Floats, Ints
from recommenders.draws import subkeys, uniform
from recommenders.histories import places
from simulations import luck
from simulations.catalog import Catalog
from simulations.customers import Customers
from simulations.errors import SimulationError
from simulations.scenario import Scenario
from simulations.shopping import Trips

MOST_LINE_CENTS = 10**12  # so that totals stay well within 64 bits


class Lines(NamedTuple):
    """A line is a product in a customer's basket of a day."""

    rows: Ints  # which customer
    days: Ints
    categories: Ints
    products: Ints
    units: Ints | Floats
    cents: Ints | Floats  # whole in the shop, so that totals are exact in any order

    @classmethod
    def joined(cls, parts: Iterable["Lines"]) -> "Lines":
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def take(self, chosen: np.ndarray) -> "Lines":
        return Lines(*(array[chosen] for array in self))


def pick_products(
    scenario: Scenario,
    catalog: Catalog,
    customers: Customers,
    trips: Trips,
    bought: tuple[Ints, Ints],
    day: int,
) -> tuple[Lines, Ints]:
    """The lines for some (trip, category) pairs, and the pair that each line is for."""
    trip, items = bought
    # Luck belongs to the visit and the category, so every arm that sells it sells the same.
    keys = subkeys(subkeys(trips.keys, "products")[trip], items)
    favourites = subkeys(subkeys(customers.keys[trips.rows], "favourites")[trip], items)
    is_usual = uniform(keys, "as usual") < scenario.tastes.favourite_share
    firsts = catalog.ranks(items, uniform(np.where(is_usual, favourites, keys), "rank"))
    bulk = customers.bulk[trips.rows]
    breadth = (trips.sizes / customers.household[trips.rows]) ** scenario.baskets.variety_by_size
    variety = 1 + (catalog.lines[items] - 1) * (bulk * breadth)[trip]
    counts = np.minimum(luck.counts(keys, "lines", variety), catalog.sizes[items])

    pairs, steps = np.repeat(np.arange(len(items)), counts), places(counts)
    trip, items = trip[pairs], items[pairs]
    products = catalog.first_product[items] + (firsts[pairs] + steps) % catalog.sizes[items]
    units = luck.counts(keys[pairs], steps + 1, 1 + (catalog.quantity[items] - 1) * bulk[trip])
    if (units * catalog.cents[products].astype(float)).max(initial=0) > MOST_LINE_CENTS:
        raise SimulationError(
            f"A line costs over {MOST_LINE_CENTS // 100:,}. Lower the scenario's prices, "
            "quantities or `bulk_spread`."
        )
    rows, days = trips.rows[trip], np.full(len(pairs), day)
    return Lines(rows, days, items, products, units, units * catalog.cents[products]), pairs

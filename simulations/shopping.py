"""What a day's visitors need, and what they remember to buy."""

from typing import NamedTuple

import numpy as np

from recommenders.arrays import Bools, Floats, Ints, Keys
from recommenders.draws import subkeys, uniform
from simulations import luck
from simulations.catalog import Catalog, seasonal
from simulations.customers import Customers
from simulations.memory import Memory
from simulations.scenario import Baskets, Scenario

COMPLEMENT_PULL = 4.0


class Trips(NamedTuple):
    """A day's visits, up to the checkout. Matrices are visits x categories."""

    rows: Ints  # which customers
    keys: Keys  # of the customer and the day
    sizes: Floats  # against the shop's mean trip
    interest: Floats  # a category is needed with chance 1 - exp(-size x interest)
    basket: Bools
    forgotten: Bools

    def take(self, chosen: Bools) -> "Trips":
        return Trips._make(array[chosen] for array in self)


def go_shopping(
    scenario: Scenario, catalog: Catalog, customers: Customers, memory: Memory, rows: Ints, day: int
) -> Trips:
    """The trips of customers `rows`. What is forgotten is bought elsewhere, so needs end today."""
    keys = subkeys(customers.keys[rows], day)
    sizes = customers.household[rows] * _trip_sizes(scenario.baskets, keys)
    interest = customers.appetite(rows, day)
    np.add(interest, scenario.long_term.habit_appetite, interest, where=memory.has_habit[rows])
    # Need climbs from nothing just after a purchase, through a half when a cycle has passed.
    ages = day - memory.stocked_on[rows]
    interest *= ages
    ages += scenario.tastes.cycle_scale * catalog.cycle_days
    interest /= ages
    interest *= seasonal(day, catalog.season, catalog.peak_day)

    hurdles = luck.exponential_rows(keys, "needs", len(catalog))
    least = (1 / sizes).astype(np.float32)[:, None]
    is_led = interest[:, catalog.leaders] > least * hurdles[:, catalog.leaders]
    interest[:, catalog.followers] *= np.where(is_led, COMPLEMENT_PULL, 1)
    basket = interest > least * hurdles
    errands = _errands(scenario.baskets, keys, interest)
    basket[np.arange(len(rows)), errands] = True

    trips, items = cells(basket)
    owned = rows[trips], items
    memory.stocked_on[owned] = day
    is_met = memory.bought_ahead[owned]
    memory.bought_ahead[owned] = False
    slips = uniform(subkeys(keys, "forgetting")[trips], items) < customers.forgetfulness[owned[0]]
    slips &= (items != errands[trips]) & ~is_met
    forgotten = np.zeros_like(basket)
    forgotten[trips, items], basket[trips, items] = slips, ~(slips | is_met)
    return Trips(rows, keys, sizes, interest, basket, forgotten)


def _trip_sizes(baskets: Baskets, keys: Keys) -> Floats:
    """Top-ups and big shops, with a mean of 1."""
    share, ratio = baskets.big_shop_share, baskets.big_shop_ratio
    kinds = np.where(uniform(keys, "big shop") < share, ratio, 1) / (1 + share * (ratio - 1))
    return kinds * luck.lognormal(luck.normal(keys, "size"), baskets.trip_spread)


def _errands(baskets: Baskets, keys: Keys, interest: Floats) -> Ints:
    """The category that each trip is for, which is never forgotten."""
    # The winner of a race of exponential clocks is drawn in proportion to its speed.
    clocks = luck.exponential_rows(keys, "errand", interest.shape[1])
    whims = np.flatnonzero(uniform(keys, "whim") < baskets.whim_share)
    clocks[whims] **= 2  # as if interest were its own square root
    errands: Ints = np.divide(interest, clocks, out=clocks).argmax(axis=1)
    return errands


def cells(matrix: Bools) -> tuple[Ints, Ints]:
    """As `np.nonzero`, which is several times slower on a matrix than on a vector."""
    return np.divmod(np.flatnonzero(matrix), matrix.shape[1])

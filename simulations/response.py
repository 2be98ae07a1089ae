"""How a customer responds to a slate, now and later. Nothing here knows which policy filled it."""

from typing import NamedTuple

import numpy as np

from recommenders.arrays import Bools, Floats, Ints
from recommenders.draws import subkeys, uniform
from recommenders.histories import places
from simulations.memory import Memory
from simulations.scenario import LongTerm, Scenario, Widget
from simulations.shopping import Trips, cells

POOR_INTEREST = 0.05  # a suggestion is poor if it would be needed on fewer of the usual trips


class Response(NamedTuple):
    """Visits x slots, but for `bought`, which is visits x categories."""

    shown: Bools
    clicked: Bools
    bought: Bools


def is_after_checkout(widget: Widget) -> Bools:
    """For each slot. The best of a ranking go before checkout, and the next best after it."""
    pages = [page == "after" for page in ("before", "after") if page in widget.placements]
    return np.repeat(pages, widget.slots)


def respond(
    scenario: Scenario, memory: Memory, attention: Floats, trips: Trips, slates: Ints, day: int
) -> Response:
    """`slates` holds a category for each slot, or -1. The customers' memory is changed."""
    widget, later, rows = scenario.widget, scenario.long_term, trips.rows
    shown, is_after = slates >= 0, is_after_checkout(widget)
    seeing = rows[shown.any(axis=1)]
    memory.first_shown[seeing] = np.minimum(memory.first_shown[seeing], day)
    newness = np.exp2(np.minimum(memory.first_shown[rows] - day, 0) / later.novelty_half_life)
    attention = attention * memory.patience[rows] * (1 - later.novelty * (1 - newness))
    prominence = widget.position_bias ** (np.arange(len(is_after)) % widget.slots)
    prominence = shown * prominence * np.where(is_after, widget.after_attention, 1)

    forgotten = np.take_along_axis(trips.forgotten, slates, axis=1)
    interest = np.take_along_axis(trips.interest, slates, axis=1)
    tempted = widget.click_if_tempted * -np.expm1(-trips.sizes[:, None] * interest)
    appeal = np.where(forgotten, widget.click_if_forgotten, widget.click_if_idle + tempted)
    click_chance = attention[:, None] * prominence * np.minimum(appeal, 1)
    add_chance = click_chance * np.where(forgotten, widget.add_if_forgotten, widget.add_otherwise)
    # Luck belongs to the category, not the slot: two arms that show it face the same draw.
    draws = uniform(subkeys(trips.keys, "widget")[:, None], slates)
    trip, slot = cells(draws < add_chance)
    items = slates[trip, slot]

    def befalls(purpose: str, chance: float) -> Bools:
        return uniform(subkeys(trips.keys[trip], purpose), items) < chance

    added = rows[trip], items
    memory.has_habit[added] |= befalls("habit", later.habit) & ~memory.has_bought[added]
    memory.bought_ahead[added] |= befalls("pull forward", later.pull_forward)
    bought = _displaced(trips, trip[befalls("swap", later.cannibalisation) & ~is_after[slot]])
    bought[trip, items] = True
    _tire(later, memory, trips, prominence, ~forgotten & (interest < POOR_INTEREST))
    return Response(shown, draws < click_chance, bought)


def _displaced(trips: Trips, swaps: Ints) -> Bools:
    """The baskets, less a category by lot for each time that a trip is in `swaps`."""
    baskets = trips.basket.copy()
    swapping, counts = np.unique(swaps, return_counts=True)
    trip, items = cells(baskets[swapping])
    lots = uniform(subkeys(trips.keys[swapping], "displaced")[trip], items)
    order = np.lexsort((lots, trip))
    gone = order[places(np.bincount(trip)) < counts[trip]]
    baskets[swapping[trip[gone]], items[gone]] = False
    return baskets


def _tire(
    later: LongTerm, memory: Memory, trips: Trips, prominence: Floats, is_poor: Bools
) -> None:
    poorness = (prominence * is_poor).sum(axis=1) / np.maximum(prominence.sum(axis=1), 1e-9)
    memory.patience[trips.rows] *= 1 - later.fatigue * poorness
    memory.has_left[trips.rows] = uniform(trips.keys, "churn") < later.churn * poorness

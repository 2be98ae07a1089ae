"""A furniture shop's product views, and the orders that follow them.

Each product has a class and a hidden style. A customer's taste is a point in the same space, holds
for every class, and drifts from visit to visit.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from recommenders.arrays import Floats, Ints
from simulations.errors import SimulationError, check_seed, check_whole

ROOMS = {  # the classes of a room complement one another
    "bedroom": ("beds", "nightstands", "dressers"),
    "living room": ("sofas", "coffee tables", "rugs"),
    "dining room": ("dining tables", "dining chairs", "sideboards"),
    "office": ("desks", "office chairs", "desk lamps"),
}
CLASSES = [name for room in ROOMS.values() for name in room]
ROOM_SIZE, STYLE_AXES = 3, 4
FIRST_DAY, DAYS = np.datetime64("2025-01-01", "s"), 180
FEWEST_VISITS, FURTHER_VISITS, FURTHER_VIEWS = 3, 5.0, 3.0  # the further ones are Poisson means
SAME_CLASS, SAME_ROOM = 0.55, 0.3  # for the next visit; otherwise any class
GLANCE = 0.15  # that a view strays to another class of the room
SECOND_LOOK = 0.2  # that a view returns to a product seen before in the class
TASTE_KEPT, NEW_TASTE = 0.95, 0.08  # correlation between visits; chance of starting afresh
APPEAL_SPREAD, TREND_SPREAD = 1.0, 1.0  # of log popularity, and of its change over the period
ORDER_CHANCE = 0.25  # at the end of a visit
MEMORY = 0.6  # the weight that a view keeps, from one visit to the next
MOST_CUSTOMERS, MOST_PRODUCTS, MOST_STYLE = 200_000, 24_000, 20
CELLS_PER_BATCH = 4_000_000


@dataclass(frozen=True)
class Browsing:
    customers: int = 5_000
    products: int = 2_400  # rounded down to as many in every class
    style: float = 4.0  # log-odds gained by a perfect match of taste and style; 0 turns it off
    seed: int = 0

    def __post_init__(self) -> None:
        check_whole("customers", self.customers, 1, MOST_CUSTOMERS)
        check_whole("products", self.products, 2 * len(CLASSES), MOST_PRODUCTS)
        check_seed(self.seed)
        if not 0 <= self.style <= MOST_STYLE:
            raise SimulationError(f"--style must be from 0 to {MOST_STYLE}, not {self.style}.")


class Browsed(NamedTuple):
    views: pd.DataFrame  # customer_id, item_id, time
    orders: pd.DataFrame  # the same
    products: pd.DataFrame  # item_id, class, and the hidden style_1, style_2, ...


class _Catalog(NamedTuple):
    """Classes x products of a class."""

    styles: Floats
    appeal: Floats
    trend: Floats


def browse(design: Browsing) -> Browsed:
    rng = np.random.default_rng(design.seed)
    shape = (len(CLASSES), design.products // len(CLASSES))
    catalog = _Catalog(
        _unit(rng.normal(size=(*shape, STYLE_AXES))),
        rng.normal(0, APPEAL_SPREAD, shape),
        rng.normal(0, TREND_SPREAD, shape),
    )
    ids = rng.permutation(catalog.appeal.size) + 1  # so that an id says nothing of its class
    products = pd.DataFrame({"item_id": ids, "class": np.repeat(CLASSES, shape[1])})
    for axis in range(STYLE_AXES):
        products[f"style_{axis + 1}"] = catalog.styles[..., axis].ravel()

    batches = -(-design.customers * len(ids) // CELLS_PER_BATCH)
    parts = np.array_split(np.arange(design.customers), batches)
    events = np.vstack([_events(part, catalog, design.style, rng) for part in parts])
    customers, items, seconds, is_order = events[np.lexsort((events[:, 2], events[:, 0]))].T
    log = pd.DataFrame(
        {"customer_id": customers + 1, "item_id": ids[items], "time": FIRST_DAY + seconds}
    )
    views, orders = (log[is_order == kind].reset_index(drop=True) for kind in (0, 1))
    return Browsed(views, orders, products.sort_values("item_id", ignore_index=True))


def _events(customers: Ints, catalog: _Catalog, style: float, rng: np.random.Generator) -> Ints:
    """Rows of customer, product, second and whether it is an order."""
    count, shelf_size = len(customers), catalog.appeal.shape[1]
    visits = FEWEST_VISITS + rng.poisson(FURTHER_VISITS, count)
    # Different days in rising order, all in the period.
    lots = np.argsort(rng.random((count, DAYS)), axis=1)
    calendar = np.sort(np.where(np.arange(DAYS) < visits[:, None], lots, DAYS), axis=1)
    tastes = _unit(rng.normal(size=(count, STYLE_AXES)))
    sought = rng.integers(len(CLASSES), size=count)
    memory = np.zeros((count, *catalog.appeal.shape), np.float32)

    def liking(rows: Ints, classes: Ints) -> Floats:
        match = np.einsum("rpa,ra->rp", catalog.styles[classes], tastes[rows])
        return np.asarray(np.exp(style * match))

    events = []
    for visit in range(visits.max()):
        here, days = np.flatnonzero(visits > visit), calendar[:, visit]
        starts = days * 86_400 + rng.integers(8 * 3_600, 22 * 3_600, count)
        lengths = 1 + rng.poisson(FURTHER_VIEWS, len(here))
        for view in range(lengths.max()):
            rows = here[lengths > view]
            strays = (rng.random(len(rows)) < GLANCE) & (view > 0)
            classes = np.where(strays, _complement(sought[rows], rng), sought[rows])
            season = days[rows, None] / DAYS - 0.5
            fame = np.exp(catalog.appeal[classes] + season * catalog.trend[classes])
            remembered = memory[rows, classes]
            returns = (rng.random(len(rows)) < SECOND_LOOK) & remembered.any(axis=1)
            weights = np.where(returns[:, None], remembered, fame) * liking(rows, classes)
            seen = _choice(weights, rng)
            memory[rows, classes, seen] += 1
            events.append((rows, classes * shelf_size + seen, starts[rows] + 60 * view, 0))

        buys = rng.random(len(here)) < ORDER_CHANCE
        rows, classes = here[buys], sought[here[buys]]
        bought = _choice(memory[rows, classes] * liking(rows, classes), rng)
        memory[rows, classes, bought] = 0
        events.append((rows, classes * shelf_size + bought, starts[rows] + 60 * lengths[buys], 1))

        memory *= MEMORY
        sought, tastes = _next_classes(sought, rng), _drifted(tastes, rng)
    return np.vstack(
        [np.column_stack(np.broadcast_arrays(customers[rows], *rest)) for rows, *rest in events]
    )


def _next_classes(classes: Ints, rng: np.random.Generator) -> Ints:
    lots = rng.random(len(classes))
    moves = [lots < SAME_CLASS, lots < SAME_CLASS + SAME_ROOM]
    anywhere = rng.integers(len(CLASSES), size=len(classes))
    return np.select(moves, [classes, _complement(classes, rng)], anywhere)


def _complement(classes: Ints, rng: np.random.Generator) -> Ints:
    room, place = np.divmod(classes, ROOM_SIZE)
    other: Ints = room * ROOM_SIZE + (place + rng.integers(1, ROOM_SIZE, len(classes))) % ROOM_SIZE
    return other


def _drifted(tastes: Floats, rng: np.random.Generator) -> Floats:
    kept = np.where(rng.random((len(tastes), 1)) < NEW_TASTE, 0, TASTE_KEPT)
    return _unit(kept * tastes + np.sqrt(1 - kept**2) * _unit(rng.normal(size=tastes.shape)))


def _choice(weights: Floats, rng: np.random.Generator) -> Ints:
    """A column of each row, in proportion to its weight."""
    totals = weights.cumsum(axis=1)
    chosen: Ints = (totals <= rng.random((len(totals), 1)) * totals[:, -1:]).sum(axis=1)
    return chosen


def _unit(vectors: Floats) -> Floats:
    unit: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return unit

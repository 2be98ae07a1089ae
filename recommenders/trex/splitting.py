"""Training samples: each cuts a random customer's history at a new place."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recommenders.arrays import Floats, Ints
from recommenders.errors import RecommenderError
from recommenders.histories import Histories, places, spans
from recommenders.trainer import Lessons
from recommenders.trex.habits import LONGEST_HISTORY
from recommenders.trex.inputs import Past, Reader, Tokens
from recommenders.trex.shortlist import MOST_ITEMS_IN_FULL, draw_shortlist

NO_TARGET = -100  # what cross_entropy ignores
PRIOR_PURCHASES = 5
MOST_ACTIVITY = 500  # baskets, so that a till's shared card does not crowd out real customers


class Sample(NamedTuple):
    past: Past
    prompt: Tokens
    targets: Tensor  # rows x steps
    basket_rows: Tensor  # an entry for each item of each pivot basket
    basket_items: Tensor
    basket_shares: Tensor


def with_two_days(histories: Histories) -> Histories:
    """The rows that can be split: a pivot needs a past."""
    filled = histories.take(np.flatnonzero(histories.lengths))
    rows = np.flatnonzero(filled.days[filled.start] < filled.days[filled.stop - 1])
    if not len(rows):
        raise RecommenderError(
            "T-REX needs a customer with two baskets, on different days, to learn from."
        )
    return filled.take(rows)


class Splitter:
    def __init__(self, histories: Histories, reader: Reader) -> None:
        self.reader, self.config = reader, reader.config
        self.histories = with_two_days(histories)
        self.baskets = baskets = self.histories.baskets()
        self.first_days = baskets.days[baskets.bounds[:-1]].astype(np.int64)
        self.spans = baskets.days[baskets.bounds[1:] - 1] - self.first_days
        # The rows' calendars end to end, so that one search finds a time in any row.
        self.origins = np.cumsum(self.spans + 1) - self.spans - 1
        self.timeline = (self.origins - self.first_days)[baskets.rows] + baskets.days
        self.earliest = np.searchsorted(self.timeline, self.origins, side="right")
        pivots = baskets.bounds[1:] - self.earliest
        self.pivot_count = int(pivots.sum())
        activity = np.minimum(pivots, MOST_ACTIVITY)
        self.chances = np.cumsum((activity / activity.max()) ** self.config.activity_bias)

    def usual_shares(self) -> Floats:
        """Each item's mean share of a basket, with late baskets favoured as they are as pivots."""
        baskets = self.baskets
        how_far = 1 - baskets.later / baskets.per_row[baskets.rows]
        weights = np.repeat(how_far**self.config.recent_bias / baskets.sizes, baskets.sizes)
        _, _, items = self.histories.purchases()
        # Smoothed, since a rare item's share would otherwise give away the very baskets to predict.
        totals = (
            np.bincount(items, weights, self.histories.n_items) + PRIOR_PURCHASES * weights.mean()
        )
        return np.asarray(totals / totals.sum())

    @property
    def lessons(self) -> Lessons:
        """A batch for each member of the ensemble. Every turn's is drawn alike."""

        def draw_each(rng: np.random.Generator, count: int, turn: int = 0) -> list[Sample]:
            return [self.draw(rng, count) for _ in range(self.config.members)]

        return Lessons(draw_each, self.pivot_count)

    def draw(self, rng: np.random.Generator, count: int) -> Sample:
        rows = np.searchsorted(self.chances, rng.random(count) * self.chances[-1])
        chosen = self._pivot_baskets(rows, rng)
        pivots = self.baskets.days[chosen].astype(np.int64)
        owners, days, items = self._following(rows, chosen, rng)

        sizes, begun = self.baskets.sizes[chosen], None
        steps = places(np.bincount(owners))
        if self.config.splitting == "intra_basket":
            cuts = rng.integers(sizes)
            sizes, steps = sizes - cuts, steps - cuts[owners]
            begun = (owners[steps < 0], items[steps < 0])
        in_basket = (steps >= 0) & (steps < sizes[owners])

        length = self.config.target_tokens
        is_target = (steps >= 0) & (steps < length)
        targets, asked = np.full((count, length), NO_TARGET), np.tile(pivots[:, None], length)
        cells = (owners[is_target], steps[is_target])
        targets[cells], asked[cells] = items[is_target], days[is_target]
        if self.config.splitting == "session":
            short = np.flatnonzero(sizes < length)
            targets[short, sizes[short]] = self.reader.end_token

        shares = (1 / sizes[owners[in_basket]]).astype(np.float32)
        answers = (targets, owners[in_basket], items[in_basket].astype(np.int64), shares)
        past, shortlist = self.histories.take(rows).before(pivots), None
        if past.n_items > MOST_ITEMS_IN_FULL:
            _, _, known = past.latest(LONGEST_HISTORY).purchases()
            shortlist = draw_shortlist(np.append(known, items), past.n_items, rng)
        return Sample(
            self.reader.past(past, pivots, begun, shortlist),
            self.reader.prompt(np.maximum(targets[:, :-1], 0), asked, pivots),
            *map(torch.from_numpy, answers),
        )

    def _pivot_baskets(self, rows: Ints, rng: np.random.Generator) -> Ints:
        """The basket nearest a random time if splitting is dynamic, else any basket alike."""
        earliest, end = self.earliest[rows], self.baskets.bounds[rows + 1]
        how_far = rng.random(len(rows)) ** (1 / (1 + self.config.recent_bias))
        if self.config.splitting != "dynamic":
            return np.asarray(np.minimum(earliest + how_far * (end - earliest), end - 1), np.int64)
        times = self.origins[rows] + how_far * self.spans[rows]
        later = np.maximum(
            np.searchsorted(self.timeline, np.ceil(times).astype(np.int64)), earliest
        )
        is_nearer = times - self.timeline[later - 1] < self.timeline[later] - times
        day = self.timeline[later - (is_nearer & (later > earliest))]
        first, stop = np.searchsorted(self.timeline, [day, day + 1])
        return np.asarray(rng.integers(first, stop))  # any of that day's baskets

    def _following(
        self, rows: Ints, chosen: Ints, rng: np.random.Generator
    ) -> tuple[Ints, Ints, Ints]:
        """The sample, day and item of purchases from the pivot on, shuffled within baskets."""
        baskets, length = self.baskets, self.config.target_tokens
        # A basket has no order. So take whole baskets, shuffle within each, and only then cut.
        reach = length if self.config.splitting == "dynamic" else 1
        counts = np.minimum(reach, baskets.bounds[rows + 1] - chosen)
        taken, owners = spans(chosen, counts), np.repeat(np.arange(len(rows)), counts)
        is_needed = baskets.start[taken] - baskets.start[chosen][owners] < length
        taken, owners = taken[is_needed], owners[is_needed]
        start = baskets.start[taken]
        whole = replace(
            self.histories.take(rows[owners]), start=start, stop=start + baskets.sizes[taken]
        )
        numbers, days, items = whole.purchases()
        return owners[numbers], days, items[np.argsort(numbers + rng.random(len(numbers)))]

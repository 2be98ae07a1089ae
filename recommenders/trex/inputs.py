"""Histories to tensors: what the encoder reads at a pivot day, and what the decoder is fed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recommenders.arrays import Ints
from recommenders.blocks import Layout
from recommenders.histories import Histories, places, sort_order
from recommenders.trex.config import TRexConfig
from recommenders.trex.habits import Habits, read_habits
from recommenders.trex.positions import Positions
from recommenders.trex.shortlist import Shortlist
from recommenders.trex.trends import Trends

SPECIAL_TOKENS = 2  # after the items: the end of a basket, and the start of a sequence


class Tokens(NamedTuple):
    """Sequences laid end to end."""

    items: Tensor
    positions: Tensor
    layout: Layout


class Past(NamedTuple):
    tokens: Tokens
    habits: Habits | None
    trends: Tensor | None  # rows x half-lives x items
    shortlist: Shortlist | None  # the items to score, if not all


@dataclass(frozen=True)
class Reader:
    """Training and serving both build the model's input here."""

    config: TRexConfig
    n_items: int
    trends: Trends

    @property
    def end_token(self) -> int:
        return self.n_items

    @property
    def start_token(self) -> int:
        return self.n_items + 1

    @property
    def positions(self) -> Positions:
        return Positions(self.config, self.trends.first_day, self.trends.last_day)

    def past(
        self,
        past: Histories,
        pivots: Ints,
        begun: tuple[Ints, Ints] | None = None,
        shortlist: Shortlist | None = None,
    ) -> Past:
        """From histories that end before their pivots, and any (rows, items) bought on them."""
        config = self.config
        latest = past.latest(config.history_tokens)
        # The start token gives attention something to look at when a history is empty.
        parts = [(np.arange(len(past)), pivots, np.full(len(past), self.start_token))]
        rows, days, items = latest.purchases()
        if config.splitting == "session":
            baskets = latest.baskets()
            ends = np.cumsum(baskets.sizes)
            rows, days = np.insert(rows, ends, baskets.rows), np.insert(days, ends, baskets.days)
            items = np.insert(items, ends, self.end_token)
        parts.append((rows, days, items))
        if begun is not None:
            parts.append((begun[0], pivots[begun[0]], begun[1]))
        rows, days, items = (np.concatenate(column) for column in zip(*parts, strict=True))
        order = sort_order(rows)
        rows, days, items = rows[order], days[order], items[order]

        lengths = np.bincount(rows)
        steps = places(lengths) - lengths[rows]
        kept = (steps >= -config.history_tokens) | (items == self.start_token)
        rows, days, items, steps = rows[kept], days[kept], items[kept], steps[kept]
        tokens = _tokens(items, self.positions.of(days, pivots[rows], steps), np.bincount(rows))
        scored = slice(None) if shortlist is None else shortlist.items.numpy()
        return Past(
            tokens,
            read_habits(past, pivots, config.half_lives) if config.repeat_width else None,
            torch.from_numpy(self.trends.on(pivots, scored)) if self.trends.table.size else None,
            shortlist,
        )

    def prompt(self, emitted: Ints, days: Ints, pivots: Ints) -> Tokens:
        """The start token, then `emitted`. Each step's position is the day that it is asked for."""
        rows, steps = days.shape
        items = np.column_stack([np.full(rows, self.start_token), emitted])
        positions = self.positions.of(days, pivots[:, None], np.tile(np.arange(steps), (rows, 1)))
        return _tokens(items.ravel(), positions.ravel(), np.full(rows, steps))


def _tokens(items: Ints, positions: Ints, lengths: Ints) -> Tokens:
    numbers = torch.from_numpy(items.astype(np.int64, copy=False))
    return Tokens(numbers, torch.from_numpy(positions), Layout.of(lengths))

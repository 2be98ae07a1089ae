"""How often and how lately a sequence has held an item, as cells of a small learned table."""

import numpy as np

from recommenders.arrays import Bools, Ints
from recommenders.histories import places, sort_order, starts_run

LEVEL_STARTS = np.array([0, 1, 2, 3, 4, 5, 6, 8, 10, 13, 17, 24, 36, 60])
LEVELS = len(LEVEL_STARTS)
LEVEL_OF = np.searchsorted(LEVEL_STARTS, np.arange(LEVEL_STARTS[-1] + 1), side="right") - 1
UNSEEN = LEVELS**3  # the cell of an item that the sequence has not held


class Sightings:
    """Each appearance of an item in some sequences that lie end to end, a token to a step.

    A cell depends on a token and those before it alone, so no target can leak through it.
    """

    def __init__(self, items: Ints, tokens: Ints, lengths: Ints) -> None:
        self.token_count = int(lengths.sum())
        self.depths = places(lengths)  # tokens before each one in its sequence
        order = sort_order(items, tokens)
        self.items, self.tokens = items[order], tokens[order]
        ends = np.repeat(np.cumsum(lengths), lengths)[self.tokens]
        is_first = starts_run(self.items, ends)
        self.earlier = places(np.diff(np.flatnonzero(is_first), append=len(items)))
        self.is_last = np.roll(is_first, -1)
        # A sighting is the item's latest from its own token up to this one.
        self.until = np.where(self.is_last, ends, np.roll(self.tokens, -1))

    def among(self, is_wanted: Bools) -> tuple[Ints, Ints, Ints]:
        """The token, sighting and cell of each wanted sighting at each token it is latest for."""
        wanted = np.flatnonzero(is_wanted)
        lasting = (self.until - self.tokens)[wanted]
        sightings = np.repeat(wanted, lasting)
        tokens = self.tokens[sightings] + places(lasting)
        return tokens, sightings, self._cells(sightings, tokens)

    def cells_of(self, items: Ints, tokens: Ints) -> Ints:
        """Each item's cell at its token."""
        keys = self.items * self.token_count + self.tokens
        latest = np.searchsorted(keys, items * self.token_count + tokens, side="right") - 1
        is_seen = (latest >= 0) & (self.items[latest] == items) & (tokens < self.until[latest])
        return np.where(is_seen, self._cells(latest, tokens), UNSEEN)

    def at_ends(self) -> tuple[Ints, Ints, Ints]:
        """The token, item and cell of every item of a sequence, at that sequence's last token.

        An item alone in that token counts as a step older. Adjacent repeats are removed, so
        training never shows it next, and its own cell would bury what the customer saw last.
        """
        sightings = np.flatnonzero(self.is_last)
        tokens = self.until[sightings] - 1
        is_alone = (self.tokens[sightings] == tokens) & (np.bincount(self.tokens)[tokens] == 1)
        return tokens, self.items[sightings], self._cells(sightings, tokens) + LEVELS * is_alone

    def _cells(self, sightings: Ints, tokens: Ints) -> Ints:
        count = LEVEL_OF.take(self.earlier, mode="clip")[sightings]
        age = LEVEL_OF.take(tokens - self.tokens[sightings], mode="clip")
        depth = LEVEL_OF.take(self.depths, mode="clip")[tokens]
        cells: Ints = (count * LEVELS + age) * LEVELS + depth
        return cells

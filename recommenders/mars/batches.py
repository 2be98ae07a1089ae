"""Training batches: runs of steps laid end to end without padding, and what follows each step."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recommenders.arrays import Floats, Ints
from recommenders.blocks import Bands
from recommenders.histories import places, spans
from recommenders.mars.config import MarsConfig
from recommenders.mars.repeats import Sightings
from recommenders.mars.sequences import Sequences

NEGATIVE_POWER = 0.5  # of an item's count, in its chance of being drawn as a negative


class Steps(NamedTuple):
    """A token for each step."""

    items: Tensor
    offsets: Tensor  # where each token's items start
    shares: Tensor  # of each item in its token
    positions: Tensor  # the latest step has the last one, as if padded on the left

    @classmethod
    def of(cls, items: Ints, tokens: Ints, lengths: Ints, length: int) -> "Steps":
        sizes = np.bincount(tokens)
        shares = (sizes**-0.5).astype(np.float32)[tokens]
        positions = places(lengths) + np.repeat(length - lengths, lengths)
        return cls(*map(torch.from_numpy, (items, np.cumsum(sizes) - sizes, shares, positions)))


class Batch(NamedTuple):
    """Items are numbered by their place in `used`, so that a large table is read only once."""

    used: Tensor
    steps: Steps
    bands: Bands
    askers: Tensor  # for each target, the token that should predict it
    targets: Tensor
    weights: Tensor  # of the targets; they add up to 1
    rivals: Tensor  # softmax: the items that every target is set against; bce: some for each
    rival_weights: Tensor | None  # log of how many items each stands for; None if all are there
    seen: tuple[Tensor, Tensor] | None  # places in tokens x rivals, and their repeat cells
    target_cells: Tensor | None


@lru_cache(maxsize=64)
def _shuffled(count: int, *key: int) -> Ints:
    return np.random.default_rng(key).permutation(count)


class Teacher:
    """Draws batches from some rows of the sequences."""

    def __init__(
        self, sequences: Sequences, rows: Ints, counts: Floats, config: MarsConfig, seed: int = 0
    ) -> None:
        self.sequences, self.config, self.n_items = sequences, config, len(counts)
        owners, first, lengths = sequences.windows(config.length, config.windows == "latest")
        is_mine = np.isin(owners, rows)
        self.first, self.lengths = first[is_mine], lengths[is_mine]
        self.ends = sequences.bounds[owners[is_mine] + 1]
        self.positions = int(self.lengths.sum())
        self.chances = counts**NEGATIVE_POWER / np.sum(counts**NEGATIVE_POWER)
        self.cumulative, self.seed = np.cumsum(self.chances), seed % 2**64

    def draw(
        self, rng: np.random.Generator, positions: int, turn: int = 0, member: int = 0
    ) -> Batch:
        """About that many positions, or all there are. Turns go through every window in rounds."""
        config, known = self.config, len(self.lengths)
        count = min(known, -(-positions * known // self.positions))
        lap, first = divmod(turn * count, known)
        chosen = _shuffled(known, self.seed, member, lap)[first : first + count]
        chosen = np.append(
            chosen, _shuffled(known, self.seed, member, lap + 1)[: count - len(chosen)]
        )
        chosen = chosen[np.argsort(self.lengths[chosen], kind="stable")]
        lengths = self.lengths[chosen]
        steps = spans(self.first[chosen], lengths)
        items, tokens = self.sequences.contents(steps)
        askers, targets, weights = self._targets(steps, np.repeat(self.ends[chosen], lengths))
        rivals, rival_weights = self._rivals(rng, len(targets))

        if rival_weights is None and config.loss == "softmax":
            used = rivals
        else:
            used, local = np.unique(np.concatenate([items, targets, rivals]), return_inverse=True)
            items, targets, rivals = np.split(local, np.cumsum([len(items), len(targets)]))
        seen = target_cells = None
        if config.repeats:
            sightings = Sightings(items, tokens, lengths)
            if rival_weights is not None or config.loss == "bce":
                target_cells = torch.from_numpy(sightings.cells_of(targets, askers))
            seen = self._seen(sightings, askers, rivals, len(used))
        return Batch(
            torch.from_numpy(used),
            Steps.of(items, tokens, lengths, config.length),
            Bands.of(lengths),
            torch.from_numpy(askers),
            torch.from_numpy(targets),
            torch.from_numpy(weights.astype(np.float32)),
            torch.from_numpy(rivals),
            None if rival_weights is None else torch.from_numpy(rival_weights.astype(np.float32)),
            seen,
            target_cells,
        )

    def _targets(self, steps: Ints, ends: Ints) -> tuple[Ints, Ints, Floats]:
        """Every item of the following steps. A step's own items are never among them."""
        following = np.minimum(ends - 1 - steps, self.config.horizon)
        askers, ahead = np.repeat(np.arange(len(steps)), following), places(following)
        later = steps[askers] + 1 + ahead
        targets, owners = self.sequences.contents(later)
        weights = (self.config.horizon_decay**ahead / self.sequences.sizes[later])[owners]
        return askers[owners], targets, weights / weights.sum()

    def _rivals(self, rng: np.random.Generator, targets: int) -> tuple[Ints, Floats | None]:
        count = self.config.negatives
        if self.config.loss == "bce":
            return rng.integers(self.n_items, size=targets), None
        if self.n_items <= count:
            return np.arange(self.n_items), None
        # One draw from each of equal slices of the chances: unbiased, and steadier than free draws.
        spots = (np.arange(count) + rng.random(count)) / count
        drawn = np.minimum(np.searchsorted(self.cumulative, spots), self.n_items - 1)
        rivals, times = np.unique(drawn, return_counts=True)
        return rivals, np.log(times / (count * self.chances[rivals]))

    def _seen(
        self, sightings: Sightings, askers: Ints, rivals: Ints, used: int
    ) -> tuple[Tensor, Tensor]:
        if self.config.loss == "bce":
            spots, cells = np.arange(len(rivals)), sightings.cells_of(rivals, askers)
        else:
            columns = np.full(used, -1)
            columns[rivals] = np.arange(len(rivals))
            columns = columns[sightings.items]
            tokens, which, cells = sightings.among(columns >= 0)
            spots = tokens * len(rivals) + columns[which]
        return torch.from_numpy(spots), torch.from_numpy(cells)

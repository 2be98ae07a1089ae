"""Sampled softmax: with a large catalog, a training step scores only some of the items."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recommenders.arrays import Ints

MOST_ITEMS_IN_FULL = 16_384
STAND_INS = 2_048


class Shortlist(NamedTuple):
    items: Tensor  # sorted
    log_weights: Tensor  # of the number of the catalog's items that each one stands for


def draw_shortlist(needed: Ints, n_items: int, rng: np.random.Generator) -> Shortlist:
    """The items needed, and a sample of the rest, so that the softmax's sum is unbiased."""
    weights = np.zeros(n_items, np.float32)
    weights[needed] = 1
    rest = np.flatnonzero(weights == 0)
    stand_ins = rng.choice(rest, min(STAND_INS, len(rest)), replace=False)
    weights[stand_ins] = len(rest) / max(len(stand_ins), 1)
    items = np.flatnonzero(weights)
    return Shortlist(torch.from_numpy(items), torch.from_numpy(np.log(weights[items])))


def columns_of(items: Tensor, shortlist: Shortlist | None) -> Tensor:
    """Where these items' logits are. Negative numbers, which stand for no item, are kept."""
    if shortlist is None:
        return items
    return torch.where(items < 0, items, torch.searchsorted(shortlist.items, items))

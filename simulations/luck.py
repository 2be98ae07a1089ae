"""Draws from the distributions that the shop needs, each a function of its key alone."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import gamma, ndtri

from recommenders.arrays import Floats, Ints, Keys
from recommenders.draws import subkeys, text_key, uniform
from simulations.scenario import MOST_CATEGORIES

TABLE_BITS = 21


def stream(name: str, numbers: Ints) -> Keys:
    """A key for each number, unrelated to those of any other name."""
    return subkeys(np.array([text_key(name)], dtype=np.uint64), numbers)


def normal(keys: Keys, part: Ints | int | str) -> Floats:
    draws: Floats = ndtri(uniform(keys, part))
    return draws


def exponential(keys: Keys, part: Ints | int | str) -> Floats:
    return -np.log(uniform(keys, part))


def lognormal(scores: Floats, spread: Floats | float) -> Floats:
    """From normal scores, with a mean of 1, so that a spread can change and leave totals alone."""
    return np.exp(spread * scores - spread**2 / 2)


def counts(keys: Keys, part: Ints | int | str, mean: Floats) -> Ints:
    """Geometric draws from 1 up."""
    return 1 + (exponential(keys, part) / np.log1p(1 / np.maximum(mean - 1, 1e-9))).astype(np.int64)


def weibull_rows(keys: Keys, purpose: str, columns: int, spread: Floats | float) -> Floats:
    """With a mean of 1. Unlike a lognormal, it has many draws near 0 and few that are huge."""
    power = np.asarray(spread * np.sqrt(6) / np.pi, dtype=np.float32)
    draws: Floats = exponential_rows(keys, purpose, columns) ** power / gamma(1 + power)
    return draws


def exponential_rows(keys: Keys, purpose: str, columns: int) -> Floats:
    """Each key picks a stretch of a long table: a copy is far quicker than a hash for each cell."""
    starts = subkeys(keys, purpose) >> np.uint64(64 - TABLE_BITS)
    rows: Floats = _stretches(columns)[starts]
    return rows


@cache
def _stretches(columns: int) -> Floats:
    return sliding_window_view(_table(), columns)


@cache
def _table() -> Floats:
    cells = np.arange(2**TABLE_BITS + MOST_CATEGORIES)
    return exponential(stream("table", np.arange(1)), cells).astype(np.float32)

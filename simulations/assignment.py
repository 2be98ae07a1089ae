"""Randomisation by a salted hash of the id."""

from collections.abc import Iterable, Sequence

import numpy as np

from recommenders.arrays import Floats, Ints
from recommenders.draws import text_key


def points(ids: Iterable[object], salt: str) -> Floats:
    """For each id, the first 8 bytes of SHA-256 of "salt:id", over 2^64."""
    return np.fromiter((text_key(f"{salt}:{unit}") / 2**64 for unit in ids), float)


def assign(ids: Iterable[object], shares: Sequence[float], salt: str) -> Ints:
    """Each id's arm: where its point falls among the cumulative shares."""
    edges = np.cumsum(shares)[:-1] / sum(shares)
    return np.searchsorted(edges, points(ids, salt), side="right")

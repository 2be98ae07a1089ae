"""Counter-based random numbers: a draw is a hash of what it is for.

A draw therefore never depends on which other draws were made, or in what order or batch.
"""

from functools import cache
from hashlib import sha256

import numpy as np

from recommenders.arrays import Floats, Ints, Keys

LARGEST_SEED = 2**32 - 1
GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
SCRAMBLES = (
    (np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)),
    (np.uint64(27), np.uint64(0x94D049BB133111EB)),
)


def text_key(text: str) -> int:
    """64 bits that depend on the text alone, on any machine."""
    return int.from_bytes(sha256(text.encode()).digest()[:8], "big")


def subkeys(keys: Keys, part: Ints | int | str) -> Keys:
    """Independent keys for each `part` (a day, an item, a purpose), by SplitMix64. Broadcasts."""
    counter = _purpose(part) if isinstance(part, str) else np.asarray(part).astype(np.uint64)
    mixed: Keys = keys + np.multiply(counter, GOLDEN_GAMMA)
    for shift, multiplier in SCRAMBLES:
        mixed ^= mixed >> shift
        mixed *= multiplier
    mixed ^= mixed >> np.uint64(31)
    return mixed


def uniform(keys: Keys, part: Ints | int | str) -> Floats:
    """A draw strictly between 0 and 1 for each key and part."""
    top_bits = (subkeys(keys, part) >> np.uint64(12)).view(np.int64)
    return (top_bits + 0.5) * 2.0**-52


def uniform_rows(keys: Keys, columns: int) -> Floats:
    """A row of draws for each key."""
    return uniform(keys[:, None], np.arange(columns))


@cache
def _purpose(name: str) -> np.uint64:
    return np.uint64(text_key(name))

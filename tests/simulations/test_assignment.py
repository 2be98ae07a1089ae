from hashlib import sha256

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from simulations.assignment import assign


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers() | st.text(), max_size=20), st.text())
def test_an_even_split_is_the_first_bit_of_the_documented_hash(ids, salt):
    first_bits = [sha256(f"{salt}:{unit}".encode()).digest()[0] >> 7 for unit in ids]
    assert assign(ids, [1, 1], salt).tolist() == first_bits


def test_any_split_is_met_and_salts_are_independent():
    shares = np.array([70, 25, 5])
    first, second = (assign(range(40_000), shares, salt) for salt in "ab")
    expected = 4 * np.outer(shares, shares).ravel()
    assert stats.chisquare(np.bincount(3 * first + second), expected).pvalue > 0.001

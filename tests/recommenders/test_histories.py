from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from recommenders.carts import Carts
from recommenders.draws import subkeys, uniform, uniform_rows
from recommenders.histories import Histories, sort_order

ROWS, ITEMS = 4, 5
DAYS = st.integers(-3, 9)
PURCHASES = st.lists(st.tuples(st.integers(0, ROWS - 1), DAYS, st.integers(0, ITEMS - 1)))


@settings(derandomize=True, deadline=None)
@given(PURCHASES, st.lists(DAYS, min_size=ROWS, max_size=ROWS))
def test_cutting_at_a_date_agrees_with_a_plain_filter(purchases, cuts):
    columns = np.array(purchases, dtype=np.int64).reshape(-1, 3).T
    histories = Histories.from_purchases(np.arange(ROWS, dtype=np.uint64), *columns, ITEMS)
    past = histories.before(np.array(cuts))

    expected = sorted({(row, day, item) for row, day, item in purchases if day < cuts[row]})
    assert list(zip(*past.purchases(), strict=True)) == expected
    baskets = past.baskets()
    sizes = Counter((row, day) for row, day, _ in expected)
    assert (
        dict(zip(zip(baskets.rows, baskets.days, strict=True), baskets.sizes, strict=True)) == sizes
    )
    np.testing.assert_array_equal(past.sparse_tally().toarray(), past.tally(*past.purchases()[::2]))


@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(-(2**62), 2**62) | st.integers(0, 2))))
def test_the_sort_order_is_pythons(pairs):
    columns = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
    assert sort_order(*columns).tolist() == sorted(range(len(pairs)), key=pairs.__getitem__)


def test_subkeys_are_the_splitmix64_sequence():
    state, expected = 1234567, []
    for _ in range(5):
        state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        expected.append(z ^ z >> 31)
    assert subkeys(np.array([1234567], dtype=np.uint64), np.arange(1, 6)).tolist() == expected


def test_draws_are_uniform_and_unrelated():
    keys = subkeys(np.zeros(1, dtype=np.uint64), np.arange(20_000))
    draws = np.column_stack([uniform_rows(keys, 3), uniform(keys, "a"), uniform(keys, "b")])
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 0.001
    with_next_key = np.column_stack([draws[1:], draws[:-1]])
    assert np.abs(np.corrcoef(with_next_key.T) - np.eye(10)).max() < 0.03


@given(PURCHASES)
def test_carts_keep_their_order_and_are_padded_only_to_their_batchs_longest(purchases):
    rows, _, items = np.array(purchases, int).reshape(-1, 3).T
    carts = Carts.of(rows, items, ROWS).with_one_more(np.arange(ROWS))
    for row in range(ROWS):
        assert carts.padded(np.array([row])).tolist() == [[*items[rows == row], row]]

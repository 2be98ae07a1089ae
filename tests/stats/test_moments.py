import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from abkit.stats.moments import Moments


def moments(values):
    return Moments.of(values.copy(), np.array([values.shape[1]]), np.array([1, 0]))


@given(seed=st.integers(0, 10_000), cuts=st.lists(st.integers(0, 50), max_size=4))
def test_merged_parts_equal_the_whole_however_it_is_cut(seed, cuts):
    values = np.random.default_rng(seed).gamma(2, 3, (3, 50))
    merged = Moments.stack([moments(part) for part in np.split(values, sorted(cuts), 1)]).pooled()[
        0
    ]
    centred = values - values.mean(axis=1, keepdims=True)
    assert merged.n == 50
    assert merged.mean == pytest.approx(values.mean(axis=1))
    assert merged.cross == pytest.approx(centred @ centred.T)
    assert merged.low == pytest.approx(values.min(axis=1))
    assert merged.high == pytest.approx(values.max(axis=1))
    weights = np.array([0.7, -1.3])
    assert merged.cubed(weights) == pytest.approx(np.sum((weights @ centred[:2]) ** 3))


def test_a_constant_has_exactly_no_variance():
    merged = moments(np.full((2, 10), 0.04)).merge(moments(np.full((2, 30), 0.04)))
    assert not merged.cross.any()
    assert (merged.mean == 0.04).all()

import numpy as np
import pyarrow as pa
import pytest
from experiments import numbers, shoppers
from hypothesis import given
from hypothesis import strategies as st

from abkit import analyze
from abkit.engines.ids import NO_ID, dense_codes, has_repeats


@given(rows=st.integers(5, 300), seed=st.integers(0, 99))
def test_how_the_rows_are_cut_into_pieces_changes_nothing(rows, seed):
    frame, random = shoppers(300, seed).astype({"clicks": float}), np.random.default_rng(seed)
    for column in ("sales", "clicks", "pre_sales"):
        frame.loc[random.choice(300, 4), column] = np.nan
    options = {"metrics": ["sales", "views", "clicks/views", "age"], "strata": "country"}
    pieces = [pa.Table.from_pandas(frame[start : start + rows]) for start in range(0, 300, rows)]
    assert numbers(analyze(pieces, **options)) == pytest.approx(numbers(analyze(frame, **options)))


@pytest.mark.parametrize("step", [1, 10**11])
def test_one_repeat_among_millions_of_ids_is_found(step):
    keys = np.random.default_rng(0).permutation(2_200_000) * step
    keys[[5, 7]] = NO_ID
    assert not has_repeats(keys.copy())
    for repeated in (0, 1_100_000, 1_100_001):
        assert has_repeats(np.append(keys, repeated * step))


@given(
    first=st.lists(st.sampled_from([NO_ID, -5, 0, 1, 2, 7, 2**62]), min_size=1),
    second=st.lists(st.sampled_from([NO_ID, -9, 0, 2, 3, 2**62]), min_size=1),
)
def test_dense_codes_are_equal_exactly_where_ids_are(first, second):
    (ours, others), count = dense_codes(np.array(first), np.array(second))
    codes = dict(zip(first, ours.tolist(), strict=True))
    assert codes.pop(NO_ID, -1) == -1
    assert sorted(codes.values()) == list(range(count))
    assert [*ours, *others] == [codes.get(key, -1) for key in first + second]


def test_dense_codes_across_many_buckets_and_chunks():
    random = np.random.default_rng(0)
    ids = np.append(random.integers(-(2**62), 2**62, 200_000), NO_ID)
    first, second = random.choice(ids[50_000:], 2_500_000), random.choice(ids, 100_000)
    (ours, others), count = dense_codes(first.copy(), second.copy())
    by_code = np.full(count + 1, NO_ID)
    by_code[ours] = first
    assert count == len(np.unique(first)) - 1
    assert np.array_equal(by_code[ours], first)
    assert np.array_equal(by_code[others], np.where(np.isin(second, first), second, NO_ID))

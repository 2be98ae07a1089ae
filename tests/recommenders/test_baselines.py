"""Each baseline against a plain implementation."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recommenders import Recommender, make_policy, ranking, tifuknn
from recommenders.evaluation import compare, hold_out
from recommenders.histories import Histories

END = pd.Timestamp("2025-09-01")
TIFU = {"basket_decay": 0.9, "own_weight": 0.6, "neighbours": 5, "group_decay": 0.7, "groups": 3}


def scores_of(log, name, **settings):
    recommender = Recommender(make_policy(name, settings=settings)).fit(log)
    served = recommender.recommend(log, END, k=1000)
    return served.pivot(index="customer_id", columns="item_id", values="score")


def test_recency_is_a_decayed_count(log):
    weights = log.assign(weight=0.5 ** ((END - log["time"]).dt.days / 20))
    expected = weights.pivot_table("weight", "customer_id", "item_id", "sum", fill_value=0)
    expected += log["item_id"].value_counts() / (len(log) + 1)
    np.testing.assert_allclose(scores_of(log, "recency", half_life=20), expected)


@pytest.mark.parametrize("most_dense_items", [0, 1000])
def test_tifuknn_matches_a_plain_implementation(log, monkeypatch, most_dense_items):
    monkeypatch.setattr(tifuknn, "MOST_DENSE_ITEMS", most_dense_items)
    items, own = sorted(set(log["item_id"])), []
    for _, rows in log.groupby("customer_id"):
        newest_first = [np.isin(items, day["item_id"]) for _, day in rows.groupby("time")][::-1]
        decayed = [basket * 0.9**age for age, basket in enumerate(newest_first)]
        groups = np.array_split(decayed, min(3, len(decayed)))
        own.append(np.mean([0.7**age * group.mean(0) for age, group in enumerate(groups)], axis=0))
    expected = []
    for vector in own:
        others = [other for other in own if other is not vector]
        nearest = sorted(others, key=lambda other: np.linalg.norm(other - vector))[:5]
        expected.append(0.6 * vector + 0.4 * np.mean(nearest, axis=0))
    np.testing.assert_allclose(scores_of(log, "tifuknn", **TIFU), expected, atol=1e-8)


@pytest.mark.parametrize("ties", ["popularity", "newest", "oldest"])
def test_ptop_follows_its_tie_rule(log, ties):
    scores, popularity = scores_of(log, "ptop", ties=ties), Counter(log["item_id"])
    for customer, rows in log.groupby("customer_id"):
        days = (rows["time"] - END).dt.days.groupby(rows["item_id"])
        merit = {"popularity": 0 * days.max(), "newest": days.max(), "oldest": -days.min()}[ties]
        counts, merit = Counter(rows["item_id"]), merit.to_dict()
        order = scores.loc[customer].sort_values().index
        keys = [(counts[item], merit.get(item, 0), popularity[item]) for item in order]
        assert keys == sorted(keys)


@pytest.mark.parametrize("switches", [False, True])
def test_tuning_finds_whether_customers_keep_to_their_habits(switches):
    """The ten early items are bought six times. Ten others follow twice, then one or the other."""
    blocks = [0] * 6 + [1, 1, int(switches)]
    rows = [("ann", 10 * block + n, day) for day, block in enumerate(blocks) for n in range(10)]
    log = pd.DataFrame(rows, columns=["customer_id", "item_id", "time"])
    half_life = Recommender(make_policy("recency")).fit(log).policy.config.half_life
    assert (half_life < 3) == switches


def test_tuning_leaves_given_settings_alone(log):
    config = Recommender(make_policy("tifuknn", settings={"neighbours": 7})).fit(log).policy.config
    assert config.neighbours == 7
    assert all(vars(config).values())


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4), st.integers(0, 11)), min_size=1),
    st.sampled_from(["ptop", "recency", "bestsellers"]),
    st.integers(1, 13),
    st.booleans(),
)
def test_sparse_and_dense_ranking_agree(purchases, name, k, exclude_seen):
    histories = Histories.from_purchases(np.arange(4, dtype=np.uint64), *np.array(purchases).T, 12)
    policy, days = make_policy(name), np.full(4, 5)
    policy.fit(histories)
    seen = histories.sparse_tally() if exclude_seen else None
    dense = ranking.top_items(policy, histories, days, k, seen)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranking, "MOST_DENSE_ITEMS", 0)
        np.testing.assert_equal(ranking.top_items(policy, histories, days, k, seen), dense)


def test_ptop_matches_the_reference_values_on_tafeng(data):
    log = pd.read_parquet(data / "baskets" / "tafeng.parquet").rename(columns={"position": "time"})
    history, baskets = hold_out(log)
    recalls = []
    for ties, direction in [("oldest", 1), ("newest", -1)]:
        # The references settle ties within a basket by row order, which only basket ids can carry.
        split = (history.assign(basket_id=direction * history.index), baskets)
        outcomes = compare({"ptop": make_policy("ptop", settings={"ties": ties})}, split)
        recalls.append(outcomes.metric("recall", "ptop", 10).mean())
        if ties == "oldest":
            unfilled = outcomes.is_repeat & (outcomes.ranks["ptop"] <= 10)
            recalls.append(np.mean(np.bincount(outcomes.rows, unfilled) / outcomes.sizes))
    assert recalls == pytest.approx([0.1195, 0.1062, 0.1252], abs=1e-4)


def test_tifuknn_is_near_its_published_value_on_tafeng(data):
    log = pd.read_parquet(data / "baskets" / "tafeng.parquet").rename(columns={"position": "time"})
    settings = {
        "basket_decay": 0.9,
        "group_decay": 0.7,
        "groups": 7,
        "neighbours": 300,
        "own_weight": 0.7,
    }
    outcomes = compare({"knn": make_policy("tifuknn", settings=settings)}, hold_out(log))
    # The published figure is of other folds of the same customers.
    assert outcomes.metric("recall", "knn", 10).mean() == pytest.approx(0.1251, abs=0.004)

"""Serving by vectors, within a class, and matrix factorisation."""

import sys
import tracemalloc
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recommenders import Recommender, RecommenderError, candidates, load, make_policy, ranking, save
from recommenders.evaluation import compare, hold_out
from recommenders.histories import Histories
from recommenders.policy import SparseScores, VectorScores
from recommenders.ranking import Shelves, top_items
from simulations import purchase_log


def nobody(rows, n_items):
    none = np.arange(0)
    return Histories.from_purchases(np.arange(rows, dtype=np.uint64), none, none, none, n_items)


class ByVectors:
    def __init__(self, queries, items, personal):
        self.queries, self.items, self.personal = queries, items, sparse.csr_array(personal)

    def vector_score(self, histories, days):
        rows = histories.keys.astype(int)
        return VectorScores(self.queries[rows], self.items, self.personal[rows])

    def score(self, histories, days):
        return self.vector_score(histories, days).dense()


class Sparsely:
    def __init__(self, queries, items, personal):
        self.personal, self.shared = sparse.csr_array(abs(personal)), items[:, 0]

    def sparse_score(self, histories, days):
        return SparseScores(self.personal[histories.keys.astype(int)], self.shared)

    def score(self, histories, days):
        return self.sparse_score(histories, days).personal.toarray() + self.shared


@given(
    st.integers(0, 999), st.integers(1, 25), st.booleans(), st.sampled_from([ByVectors, Sparsely])
)
def test_a_shortcut_gives_the_matrixs_slates_ties_and_all(seed, k, by_class, kind):
    rng = np.random.default_rng(seed)
    queries, items, personal = (
        rng.integers(-2, 3, shape).astype(np.float32) for shape in [(5, 2), (20, 2), (5, 20)]
    )
    policy = kind(queries, items, personal * (rng.random((5, 20)) < 0.2))
    shelves = Shelves(rng.integers(-1, 3, 20), rng.integers(0, 4, 5)) if by_class else None
    arguments = (policy, nobody(5, 20), np.zeros(5, int), k, rng.random((5, 20)) < 0.3)
    expected_items, expected = top_items(*arguments, shelves=shelves)
    with (
        patch.object(ranking, "MOST_DENSE_ITEMS", 0),
        patch.object(candidates, "ITEMS_PER_PRODUCT", 3),
        patch.object(candidates, "LOTS_PER_DRAW", 10),
    ):
        served, scores = top_items(*arguments, shelves=shelves)
    assert (scores == expected).all()
    assert (served == expected_items)[scores > -np.inf].all()


def test_a_million_items_are_served_without_the_matrix():
    rng = np.random.default_rng(0)
    queries, items = (rng.standard_normal((n, 4), np.float32) for n in (200, 1_000_000))
    policy = ByVectors(queries, items, sparse.csr_array((200, len(items)), dtype=np.float32))
    tracemalloc.start()
    served, _ = top_items(policy, nobody(200, len(items)), np.zeros(200, int), 10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert served[7].tolist() == np.argsort(-(items @ queries[7]))[:10].tolist()
    assert peak < 200 * len(items) * 4 / 10


def test_a_slate_within_a_class_is_the_whole_ranking_filtered(fit, log):
    recommender = fit(log)
    classes = {item: len(item) % 3 for item in log["item_id"].unique()[1:]}
    whole = recommender.recommend(log, k=1_000)
    expected = whole[whole["item_id"].map(classes) == 1].groupby("customer_id").head(3)
    served = recommender.recommend(log, k=3, classes=classes, within="1")
    assert served["item_id"].tolist() == expected["item_id"].tolist()


def test_factorisation_solves_each_customers_weighted_least_squares(log):
    policy = make_policy("mf", settings={"factors": 5, "confidence": 3, "penalty": 2})
    recommender = Recommender(policy).fit(log)
    counts = pd.crosstab(log["customer_id"], log["item_id"])[recommender.items].to_numpy()
    factors = policy.arrays()["factors"].astype(float)
    scores = policy.score(recommender.training_histories(log), None)
    for row in range(5):
        weights = 1 + 3 * np.log2(1 + counts[row])
        left = factors.T @ (weights[:, None] * factors) + 2 * np.eye(5)
        solved = np.linalg.solve(left, factors.T @ (weights * (counts[row] > 0)))
        assert scores[row] == pytest.approx(factors @ solved, abs=1e-3)


def test_factorisation_chooses_settings_that_suit_a_dense_log():
    policies = {
        "chosen": make_policy("mf", settings={"confidence": 30}),
        "fixed": make_policy("mf", settings={"factors": 32, "confidence": 30, "penalty": 10}),
        "bestsellers": make_policy("bestsellers", settings={"days": 0}),
    }
    outcomes = compare(policies, hold_out(purchase_log(300)))
    chosen, fixed, popular = (outcomes.metric("recall", name, 10).mean() for name in policies)
    assert fixed < 0.8 * popular < 0.95 * popular < chosen
    assert (policies["chosen"].config.confidence, policies["chosen"].config.seen) == (30, "scored")


def test_factorisation_offers_new_items_where_nothing_is_bought_twice(log, tmp_path):
    once = log.drop_duplicates(["customer_id", "item_id"])
    policy = make_policy("mf", settings={"factors": 32, "confidence": 30, "penalty": 3})
    save(Recommender(policy).fit(once), tmp_path)
    assert load(tmp_path).recommend(once).merge(once, on=["customer_id", "item_id"]).empty


def test_factorisation_names_the_library_that_it_lacks(log, monkeypatch):
    monkeypatch.setitem(sys.modules, "implicit", None)
    with pytest.raises(RecommenderError, match="pip install implicit"):
        Recommender(make_policy("mf")).fit(log)

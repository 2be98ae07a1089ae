import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.cbook import boxplot_stats
from scipy import stats

from recommenders import Recommender, make_policy
from recommenders.evaluation import compare, hold_out, tables


class Constant:
    def __init__(self, value):
        self.value = value

    def fit(self, histories, progress=None):
        pass

    def score(self, histories, days):
        return np.full((len(histories), histories.n_items), self.value)


def frame(*purchases):
    return pd.DataFrame(purchases, columns=["customer_id", "item_id", "time"])


@pytest.fixture(scope="module")
def outcomes(log):
    return compare({name: make_policy(name) for name in ("ptop", "random")}, hold_out(log))


@pytest.fixture(scope="module")
def by_customer(log):
    """P-Top's slate as served, the held-out basket and the earlier rows, for each customer."""
    history, baskets = hold_out(log)
    at = baskets[["customer_id", "time"]].drop_duplicates()
    served = Recommender(make_policy("ptop")).fit(history).recommend(history, at, 14)
    return [
        (
            served["item_id"][served["customer_id"] == customer].tolist(),
            set(basket["item_id"]),
            history[history["customer_id"] == customer],
        )
        for customer, basket in baskets.groupby("customer_id")
    ]


@pytest.mark.parametrize("target", [0, 19])
def test_equal_scores_give_chance_recall_wherever_the_target_sorts(target):
    history = pd.DataFrame({"customer_id": range(2000), "item_id": [*range(20)] * 100, "time": 1})
    outcomes = compare({"flat": Constant(0.0)}, (history, history.assign(item_id=target, time=2)))
    assert outcomes.metric("recall", "flat", 5).mean() == pytest.approx(5 / 20, abs=0.03)


def test_scores_that_are_not_numbers_are_refused(log):
    with pytest.raises(ValueError, match="not numbers"):
        Recommender(Constant(np.nan)).fit(log).recommend(log, "2025-08-01")


def test_the_last_day_is_held_out_whole_and_unseen_items_count_as_misses():
    anns = zip(["tea", "tea", "tea", "tea", "gin"], [3.9, 1, 2, 3.1, 3.5], strict=True)
    split = hold_out(frame(*[("ann", *row) for row in anns], ("bob", "tea", 1), ("bob", "jam", 2)))
    assert split.baskets.index.tolist() == [0, 3, 4]
    assert compare({"ptop": make_policy("ptop")}, split).metric("recall", "ptop", 9).tolist() == [
        0.5
    ]


@given(st.lists(st.tuples(st.integers(0, 2), st.just("tea"), st.integers(0, 6)), min_size=1))
def test_the_splits_match_plain_filters(purchases):
    log = frame(*purchases)
    days = {name: sorted(set(rows["time"])) for name, rows in log.groupby("customer_id")}
    wanted = {
        "last": {name: own[-1] for name, own in days.items() if len(own) >= 3},
        "validation": {name: own[-2] for name, own in days.items() if len(own) >= 4},
        4: {
            name: min(day for day in own if day >= 4)
            for name, own in days.items()
            if own[-1] >= 4 and sum(day < 4 for day in own) >= 2
        },
    }
    for which, held_out in wanted.items():
        history, baskets = hold_out(log, which)
        assert baskets.equals(log[log["time"] == log["customer_id"].map(held_out)])
        assert not (history["time"] >= history["customer_id"].map(held_out)).any()
    assert hold_out(log, 4).history.equals(log[log["time"] < 4])


def test_baskets_at_equal_times_split_alike_in_any_row_order():
    log = frame(*[("ann", item, 1) for item in "wxyz"]).assign(basket_id=list("bcac"))
    for seed in range(5):
        assert set(hold_out(log.sample(frac=1, random_state=seed)).baskets["item_id"]) == {"x", "z"}


@pytest.mark.parametrize("which", ["last", "2025-08-15"])
def test_changing_the_held_out_baskets_changes_no_prediction(fit, log, which):
    changed = log.copy()
    changed.loc[hold_out(log, which).baskets.index, "item_id"] = "Caviar"
    served = []
    for history, baskets in (hold_out(log, which), hold_out(changed, which)):
        at = baskets[["customer_id", "time"]].drop_duplicates()
        served.append(fit(history).recommend(history, at))
    pd.testing.assert_frame_equal(*served, check_exact=True)


def test_evaluation_sees_the_ranks_that_serving_gives(new_policy, fit, log):
    history, baskets = split = hold_out(log)
    served = fit(history).recommend(log, baskets[["customer_id", "time"]].drop_duplicates(), 14)
    bought = baskets.merge(served, how="left").sort_values(["customer_id", "item_id"])
    ranks = compare({"model": new_policy()}, split).ranks["model"]
    assert ranks.tolist() == bought["rank"].fillna(np.inf).tolist()


@pytest.mark.parametrize("k", [1, 5, 14])
def test_the_metrics_match_their_definitions(outcomes, by_customer, k):
    expected = {"recall": [], "precision": [], "ndcg": []}
    for slate, basket, _ in by_customer:
        hits = [item in basket for item in slate[:k]]
        ideal = sum(1 / math.log2(place + 2) for place in range(min(k, len(basket))))
        expected["recall"].append(sum(hits) / len(basket))
        expected["precision"].append(sum(hits) / k)
        expected["ndcg"].append(sum(hit / math.log2(n + 2) for n, hit in enumerate(hits)) / ideal)
    for name, values in expected.items():
        np.testing.assert_allclose(outcomes.metric(name, "ptop", k), values)


def test_the_breakdowns_match_plain_loops(outcomes, by_customer):
    repeat, new, slates, loyal = [], [], [], []
    for slate, basket, past in by_customer:
        top, seen = set(slate[:10]), set(past["item_id"])
        for recalls, items in ((repeat, basket & seen), (new, basket - seen)):
            recalls += [len(items & top) / len(items)] if items else []
        slates.append(len(top & seen) / 10)
        loyal += [len(basket & top) / len(basket)] * (8 <= past["time"].nunique() <= 15)
    table = tables.repeats(outcomes, "random", 10).query("model == 'ptop'")
    assert table["mean"].tolist() == pytest.approx([np.mean(repeat), np.mean(new)])
    assert table["share_of_slate"].iloc[0] == pytest.approx(np.mean(slates))
    table = tables.recall_by(outcomes, "random", 10, outcomes.tenure, tables.TENURE_STEPS)
    row = table.query("model == 'ptop' and group == '8-15'").iloc[0]
    assert (row["customers"], row["mean"]) == pytest.approx((len(loyal), np.mean(loyal)))


def test_the_boxes_are_matplotlibs(outcomes):
    for box in tables.boxes(outcomes, [2, 10]).itertuples():
        expected = boxplot_stats(outcomes.metric("recall", box.model, box.k))[0]
        parts = [expected[name] for name in ("whislo", "q1", "med", "q3", "whishi")]
        assert [box.low, box.q1, box.median, box.q3, box.high] == pytest.approx(parts)


def test_the_difference_has_the_paired_t_interval(outcomes):
    recalls = [outcomes.metric("recall", model, 10) for model in ("ptop", "random")]
    row = tables.paired(*recalls)
    expected = stats.ttest_rel(*recalls).confidence_interval()
    assert (row["difference_low"], row["difference_high"]) == pytest.approx(expected)


def test_the_lifts_interval_covers_the_truth():
    rng, misses = np.random.default_rng(0), np.zeros(2)
    for _ in range(1000):
        ease = rng.beta(2, 4, 300)
        row = tables.paired(rng.binomial(5, ease) / 5, rng.binomial(5, ease / 1.5) / 5)
        misses += [row["lift_low"] > 0.5, row["lift_high"] < 0.5]
    assert misses / 1000 == pytest.approx([0.025, 0.025], abs=0.016)


def test_rank_matching_by_hand():
    """Served a, b, c, d. Bought 5 of b, then 2 each of a and d, which share ranks 2 and 3."""
    history = frame(*[("ann", item, day) for day in range(4) for item in "abcd"[: day + 1]])
    basket = frame(*[("ann", item, 9) for item in "bad"]).assign(quantity=[5, 2, 2])
    outcomes = compare({"ptop": make_policy("ptop")}, (history, basket))
    row = tables.rank_matching(outcomes).iloc[0]
    expected = [[0, 1, 0, 0], [0.5, 0, 0, 0.5], [0.5, 0, 0, 0.5]]
    np.testing.assert_allclose(np.array(row["matrix"])[:3, :4], expected)
    assert (row["exact"], row["within_one"]) == pytest.approx((0, 2 / 3))

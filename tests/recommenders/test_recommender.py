from datetime import date

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from recommenders import Recommender, make_policy

AT = "2025-08-01"


def frame(*purchases):
    return pd.DataFrame(purchases, columns=["customer_id", "item_id", "time"])


def test_ptop_counts_baskets_and_breaks_ties_by_popularity():
    log = frame(
        *[("ann", "tea", 1)] * 5,
        *[("ann", "jam", day) for day in (1, 2)],
        ("ann", "milk", 2),
        *[("bob", "milk", day) for day in (1, 2)],
        *[("bob", "eggs", day) for day in range(1, 9)],
    )
    served = Recommender(make_policy("ptop")).fit(log).recommend(log, at=10)
    assert served.query("customer_id == 'ann'")["item_id"].tolist() == [
        "jam",
        "milk",
        "tea",
        "eggs",
    ]


@pytest.mark.parametrize(("settings", "days"), [({}, 60), ({"days": 1}, 1), ({"days": 0}, 9_999)])
def test_bestsellers_match_a_plain_count(log, settings, days):
    policy = make_policy("bestsellers", settings=settings)
    served = Recommender(policy).fit(log).recommend(log, AT, k=5)
    counts = log["item_id"][(log["time"].max() - log["time"]).dt.days < days].value_counts()
    for _, slate in served.groupby("customer_id"):
        assert counts[slate["item_id"]].tolist() == counts.head(5).tolist()


def test_bestsellers_count_all_of_a_log_of_ordinals():
    log = frame(("ann", "tea", 1), ("bob", "tea", 1), ("ann", "jam", 99))
    assert Recommender(make_policy("bestsellers")).fit(log).recommend(log)["item_id"][0] == "tea"


def test_row_order_and_time_of_day_change_nothing(fit, log):
    hours = np.random.default_rng(0).integers(24, size=len(log))
    shuffled = log.assign(time=log["time"] + pd.to_timedelta(hours, unit="h"))
    shuffled = shuffled.sample(frac=1, random_state=0)
    assert_frame_equal(
        fit(log).recommend(log, AT), fit(shuffled).recommend(shuffled, AT), check_exact=True
    )


def test_nothing_on_or_after_the_serving_date_is_seen(fit, log):
    assert (log["time"] == AT).any()
    past = log[log["time"] < AT]
    recommender = fit(past)
    at = pd.DataFrame({"customer_id": log["customer_id"].unique(), "time": AT})
    assert_frame_equal(
        recommender.recommend(log, at), recommender.recommend(past, at), check_exact=True
    )


def test_a_customer_scores_the_same_alone_as_in_a_batch(fit, log):
    recommender = fit(log)
    together = recommender.recommend(log, AT)
    lightest = log.loc[log["time"] < AT, "customer_id"].value_counts().idxmin()
    alone = recommender.recommend(log[log["customer_id"] == lightest], AT)
    expected = together[together["customer_id"] == lightest].reset_index(drop=True)
    assert_frame_equal(alone, expected, atol=1e-5)


@pytest.mark.parametrize(
    "new_policy", ["trex", "mars", "ptop", "recency", "tifuknn", "mf"], indirect=True
)
def test_an_unknown_customer_gets_bestsellers_and_an_unknown_item_is_counted(fit, log):
    stranger = frame((999, "Caviar", pd.Timestamp("2025-07-01")))
    served = fit(log).recommend(pd.concat([log, stranger]), AT, k=3)
    assert served.attrs["left_out"] == {"unknown item": 1}
    assert np.isfinite(served["score"]).all()
    bestsellers = log["item_id"].value_counts().index[:3].tolist()
    assert served.query("customer_id == 999")["item_id"].tolist() == bestsellers


def test_an_empty_log_can_be_served(fit, log):
    recommender = fit(log)
    assert recommender.recommend(log[:0], AT).empty
    served = recommender.recommend(log[:0], pd.DataFrame({"customer_id": [1], "time": [AT]}))
    assert len(served) == 10
    assert np.isfinite(served["score"]).all()


def test_returns_and_rows_with_no_customer_are_left_out_and_counted():
    log = frame(("ann", "tea", 1), ("ann", "jam", 1), (None, "gin", 1), ("ann", "rum", None))
    recommender = Recommender(make_policy("ptop")).fit(log.assign(quantity=[1, -1, -1, 1]))
    assert recommender.left_out == {"no customer_id": 1, "no time": 1, "returns": 1}
    assert recommender.items.tolist() == ["tea"]


@pytest.mark.parametrize("at", [date(2025, 8, 1), pd.Timestamp("2025-08-01 23:30-07:00")])
def test_a_serving_date_is_a_day_on_its_own_clock(log, at):
    recommender = Recommender(make_policy("ptop")).fit(log)
    assert_frame_equal(recommender.recommend(log, at), recommender.recommend(log, AT))


def test_misuse_is_named(log):
    recommender = Recommender(make_policy("ptop"))
    with pytest.raises(ValueError, match="fit before"):
        recommender.recommend(log, AT)
    with pytest.raises(ValueError, match="item_id"):
        recommender.fit(log.drop(columns="item_id"))
    with pytest.raises(ValueError, match="no purchases"):
        recommender.fit(log[:0])
    recommender.fit(log)
    with pytest.raises(ValueError, match="at least 1"):
        recommender.recommend(log, AT, k=0)
    with pytest.raises(ValueError, match="different customer"):
        recommender.recommend(log, log)
    with pytest.raises(ValueError, match="Choose from"):
        make_policy("oracle")


def served_items(served):
    return served.groupby("customer_id")["item_id"].agg(list).to_dict()


def test_seen_items_can_be_excluded(fit, log):
    served = fit(log).recommend(log, AT, k=1_000, exclude_seen=True)
    seen = log[log["time"] < AT].groupby("customer_id")["item_id"].agg(set)
    for customer, items in served_items(served).items():
        assert sorted(items) == sorted(set(log["item_id"]) - seen.get(customer, set()))


def test_generating_is_adding_the_best_suggestion_to_the_cart_again_and_again(fit, log):
    recommender = fit(log)
    at = pd.DataFrame({"customer_id": log["customer_id"].unique()[:5], "time": AT})
    cart = at.assign(item_id=log["item_id"].iloc[0])[1:]
    generated = recommender.recommend(log, at, k=7, cart=cart, generate=True)
    for rank in range(1, 8):
        best = recommender.recommend(log, at, k=1, cart=cart)
        assert best["item_id"].tolist() == generated["item_id"][generated["rank"] == rank].tolist()
        cart = pd.concat([cart, best])
    assert not cart.duplicated(["customer_id", "item_id"]).any()


def test_categories_replace_items_in_logs_and_carts():
    log = frame(("ann", 1, 1), ("ann", 2, 1), ("ann", 3, 1), ("ann", 3, 2), ("ann", 4, 2))
    categories = {"1": "fruit", "2": "fruit", "3": "dairy"}
    recommender = Recommender(make_policy("ptop"), categories).fit(log)
    assert recommender.left_out == {"no category": 1}
    assert served_items(recommender.recommend(log)) == {"ann": ["dairy", "fruit"]}
    assert served_items(recommender.recommend(log, cart=log[2:3])) == {"ann": ["fruit"]}
    with pytest.raises(ValueError, match="more than one category"):
        Recommender(make_policy("ptop"), pd.Series(["fruit", "dairy"], [1, 1]))


def test_named_baskets_on_one_day_count_separately():
    log = frame(*[("ann", "tea", 1)] * 3, ("ann", "jam", 1), ("ann", "jam", 2))
    for given, best in [(log, "jam"), (log.assign(basket_id=list("abccd")), "tea")]:
        assert Recommender(make_policy("ptop")).fit(given).recommend(given)["item_id"][0] == best


def test_baskets_and_amounts_do_not_depend_on_row_order(fit, log):
    rng = np.random.default_rng(0)
    log = pd.concat([log, log[::3]])
    baskets = log["time"].astype(str) + rng.choice(["a", "b"], len(log))
    log = log.assign(basket_id=baskets, quantity=rng.integers(1, 4, len(log)), price=0.1)
    shuffled = log.sample(frac=1, random_state=0)
    assert_frame_equal(fit(log).recommend(log), fit(shuffled).recommend(shuffled), check_exact=True)


@pytest.mark.parametrize(
    ("bobs_days", "anns_weight"), [((1, 9), 1 / 2 + 1 / 4), ((3, 9), 3 / 2**9)]
)
def test_the_default_serving_day_follows_the_log_or_each_customers_own_count(
    bobs_days, anns_weight
):
    log = frame(("ann", "tea", 1), ("ann", "tea", 2), *[("bob", "jam", day) for day in bobs_days])
    served = Recommender(make_policy("recency", settings={"half_life": 1})).fit(log).recommend(log)
    tea = served.query("customer_id == 'ann' and item_id == 'tea'")["score"].item()
    assert tea == pytest.approx(anns_weight + 2 / 5)


def test_a_model_of_dates_refuses_ordinals(log):
    recommender = Recommender(make_policy("ptop")).fit(log)
    with pytest.raises(ValueError, match="must be dates"):
        recommender.recommend(log, 20250801)
    with pytest.raises(ValueError, match="must be dates"):
        recommender.recommend(log.assign(time=1))

"""Simulated browsing, testing on orders, and the analyses of embeddings."""

import numpy as np
import pandas as pd
import pytest
from benchmarks.style_recovery import ROOM_OF, study
from pandas.testing import assert_frame_equal
from scipy.spatial.distance import cdist

from recommenders import make_policy
from recommenders.evaluation import compare, embeddings, hold_out_orders
from recommenders.evaluation.splits import Split
from simulations.browsing import Browsing, browse

SMALL = {"customers": 1_200, "products": 240}


def frame(*rows):
    return pd.DataFrame(rows, columns=["customer_id", "item_id", "time"])


@pytest.fixture(scope="module")
def shop():
    return browse(Browsing(**SMALL))


def test_a_seed_gives_one_shop_whose_orders_follow_views(shop):
    assert_frame_equal(shop.views, browse(Browsing(**SMALL)).views)
    first_seen = shop.views.groupby(["customer_id", "item_id"])["time"].min().rename("seen")
    orders = shop.orders.join(first_seen, on=["customer_id", "item_id"])
    assert len(orders) > 1_000
    assert (orders["seen"] < orders["time"]).all()


def test_tastes_carry_across_classes_and_drift(shop):
    views = shop.views.merge(shop.products)
    styles = views.filter(like="style_").to_numpy()

    def likeness(lag):
        now, then = views[lag:].reset_index(), views[:-lag].reset_index()
        is_pair = (now["customer_id"] == then["customer_id"]) & (now["class"] != then["class"])
        return np.vecdot(styles[lag:], styles[:-lag])[is_pair].mean()

    assert likeness(2) > likeness(20) + 0.1 > 0.15


@pytest.mark.parametrize("style", [4, 0])
def test_embeddings_recover_the_hidden_style_only_when_there_is_one(style):
    policy = make_policy("mars", 0, "quick", {"width": 32, "steps": 120, "horizon": 3})
    explained, analysis = study(Browsing(**SMALL, style=style), policy)
    differences = analysis.style_transfer["difference"][:2]
    assert explained["products"] > 0.3 if style else max(explained.values()) < 0.05
    assert (differences > 0.05).all() if style else (differences.abs() < 0.02).all()
    assert all(ROOM_OF[first] == ROOM_OF[second] for first, second in analysis.complements)


def test_the_style_interval_covers_zero_when_only_popularity_links_items():
    rng = np.random.default_rng(0)
    classes, counts = np.arange(40) % 2, rng.gamma(1, size=40)
    vectors = rng.normal(size=(40, 4)) + 3 * np.log(counts)[:, None]
    covered = []
    for _ in range(150):
        anchors = np.repeat(rng.choice(40, 200, p=counts / counts.sum()), 5)
        browsed = rng.choice(40, 1_000, p=counts / counts.sum())
        pairs = np.array([np.arange(1_000) // 5, anchors, browsed])[:, anchors != browsed]
        found = embeddings.style_transfer(vectors, classes, counts, pairs, np.array([1, 2]), rng)
        covered.append(((found["difference_low"] < 0) & (found["difference_high"] > 0))[:2])
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.045)


def test_cosines_match_scipys():
    vectors = np.random.default_rng(0).normal(size=(7, 3))
    assert embeddings.cosines(vectors) == pytest.approx(1 - cdist(vectors, vectors, "cosine"))


@pytest.mark.parametrize(
    ("which", "ordered", "days"),
    [("last", ["c"], [1, 3, 2]), ("validation", ["a"], [1, 2]), (2, ["a"], [1])],
)
def test_no_view_from_the_tested_orders_day_on_is_kept(which, ordered, days):
    views = frame(*[("ann", "x", day) for day in (1, 3, 5, 6)], ("bob", "x", 2), ("cy", "x", 4))
    orders = frame(("ann", "a", 3), ("ann", "c", 5), ("cy", "d", 4), ("stranger", "e", 9))
    split, later = hold_out_orders(views, orders, which)
    assert split.baskets["item_id"].tolist() == ordered
    assert split.history["time"].tolist() == days
    assert len(later) == len(views) - len(days)


def test_orders_match_views_whether_ids_are_numbers_or_text():
    views = frame((1, 7, 1), (1, 8, 2), (2, 8, 1))
    split, _ = hold_out_orders(views, frame(("1", "8", 3), ("2", "99", 3)))
    assert compare({"ptop": make_policy("ptop")}, split).ranks["ptop"].tolist() == [1, np.inf]


def test_within_a_class_only_that_class_competes_and_counts():
    history = frame(
        *[("ann", item, day) for day, item in enumerate(["rug"] * 3 + ["bed", "cot", "bed"])]
    )
    split = Split(history, frame(*[("ann", item, 9) for item in ("bed", "cot", "rug", "gum")]))
    classes = {"bed": "beds", "cot": "beds", "rug": "rugs"}
    outcomes = compare({"ptop": make_policy("ptop")}, split, classes=classes)
    assert outcomes.ranks["ptop"].tolist() == [1, 2]

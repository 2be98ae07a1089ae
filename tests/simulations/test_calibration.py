import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from recommenders import make_policy
from recommenders.evaluation import compare, hold_out
from simulations import load_scenario
from simulations.calibration import likeness
from simulations.calibration.logs import sample_of
from simulations.history import Past, People

NUMBERS = st.lists(st.integers(0, 9), min_size=2, max_size=30)


@given(NUMBERS, NUMBERS)
def test_similarity_is_one_less_scipys_distance(first, second):
    distance = stats.ks_2samp(first, second, method="asymp").statistic
    assert likeness.similarity(np.array(first), np.array(second)) == pytest.approx(1 - distance)


def test_the_measures_are_those_that_pandas_and_evaluate_give():
    lines = Past(People.drawn(load_scenario(), 5, 300, 28), with_lines=True).purchases()
    log = lines.assign(item_id=lines["product_id"]).sample(frac=1, random_state=0)
    sample, left_out, _ = sample_of(log, lines.groupby("product_id")["item_id"].first())
    assert not left_out

    lines["spend"] = lines["price"] * lines["quantity"]
    purchases = lines.drop_duplicates(["customer_id", "time", "item_id"])
    visits = lines.drop_duplicates(["customer_id", "time"])
    gaps = purchases.groupby(["customer_id", "item_id"], observed=True)["time"].diff().dt.days
    expected = [
        visits.groupby("customer_id").size(),
        visits.groupby("customer_id")["time"].diff().dt.days.dropna(),
        purchases.groupby(["customer_id", "time"]).size(),
        lines.groupby(["customer_id", "time"]).size(),
        lines.groupby("customer_id")["spend"].sum(),
        purchases.groupby("item_id", observed=True).size() / len(visits),
        gaps.dropna(),
    ]
    for ours, theirs in zip(likeness.distributions(sample).values(), expected, strict=True):
        assert np.sort(ours) == pytest.approx(np.sort(theirs))

    periods = (lines["time"] - lines["time"].min()).dt.days // 28
    spend = lines.groupby(["customer_id", periods])["spend"].sum().unstack(fill_value=0).to_numpy()
    names = ("ptop", "bestsellers")
    outcomes = compare({name: make_policy(name) for name in names}, hold_out(lines))
    repeats, *recalls, correlation, variation = likeness.figures(sample).values()
    assert repeats == pytest.approx(gaps.notna().mean())
    assert correlation == pytest.approx(np.corrcoef(spend[:, :-1].flat, spend[:, 1:].flat)[0, 1])
    assert variation == pytest.approx(stats.variation(spend[spend > 0]))
    for name, recall in zip(names, recalls, strict=True):  # ties fall by different lots
        assert recall == pytest.approx(outcomes.metric("recall", name, 10).mean(), abs=0.003)


def test_the_default_shop_resembles_households_it_was_not_fitted_to(monkeypatch):
    from benchmarks.simulator_fit import HELD_OUT, households

    monkeypatch.setattr(likeness, "BASKETS_COMPARED", 250_000)
    found = likeness.compared(households(HELD_OUT), load_scenario())
    assert min(each.similarity for each in found.distributions) >= 0.9
    for real, simulated in found.figures.values():
        assert simulated == pytest.approx(real, rel=0.1)

"""Simulated files, as the other commands take them."""

import json

import pandas as pd
import pytest

import abkit
from recommenders import load, make_policy
from simulations import load_scenario
from simulations.arms import make_arm
from simulations.history import Past, People

SMALL = {"customers": 300, "weeks": 2}


class Favourites:
    """A user's own policy, which happens to be P-Top."""

    def fit(self, histories, progress):
        self.policy = make_policy("ptop")
        self.policy.fit(histories)

    def score(self, histories, days):
        return self.policy.score(histories, days)


class Unruly(Favourites):
    """Offers nothing to a customer and day that it has seen, and scribbles on its input."""

    def fit(self, histories, progress):
        super().fit(histories, progress)
        histories.items[:], self.seen = 0, set()

    def score(self, histories, days):
        visits = list(zip(histories.keys, days, strict=True))
        scores = super().score(histories, days)
        scores[[visit in self.seen for visit in visits]] = -float("inf")
        self.seen.update(visits)
        histories.items[:] = 0
        return scores


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    return abkit.simulate("ptop,none", **SMALL, purchases=True, out=folder)


@pytest.mark.parametrize("randomise", ["customer", "visit"])
def test_events_and_results_give_the_same_effects(tmp_path, randomise):
    run = abkit.simulate("random,ptop", customers=800, weeks=2, randomise=randomise, out=tmp_path)
    results, events = abkit.analyze(run.results), abkit.analyze(run.events)
    assert results.units == events.units
    assert len(results.effects) == 5
    assert "invalid" not in {each.decision[0].verdict for each in (results, events)}
    for one, other in zip(results.effects, events.effects, strict=True):
        for kind in ("raw", "adjusted"):
            assert getattr(one, kind).ci == pytest.approx(getattr(other, kind).ci, rel=1e-8)


def test_the_results_serve_as_the_events_assignments(shop):
    joined = abkit.analyze(shop.events, assignments=shop.results)
    assert joined.effects[0].raw.ci == pytest.approx(abkit.analyze(shop.results).effects[0].raw.ci)


def test_the_broken_scenario_is_called_invalid(tmp_path):
    run = abkit.simulate(
        "bestsellers,ptop", scenario="broken", customers=4000, weeks=2, out=tmp_path
    )
    assert {effect["effect"] for effect in run.effects} == {0}
    for file in (run.results, run.events):
        assert abkit.analyze(file).decision[0].verdict == "invalid"


def test_a_saved_model_and_a_users_class_are_arms(tmp_path, monkeypatch, shop):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("simulations.arms.Favourites", Favourites, raising=False)
    abkit.train(shop.purchases, model="ptop", out="model")
    run = abkit.simulate("model,simulations.arms:Favourites,ptop", **SMALL, scenario="lasts")
    assert set(pd.read_parquet(run.results)["arm"]) == set(run.design.policies)
    assert {effect["effect"] for effect in run.effects} == {0}


@pytest.mark.parametrize("design", [{"horizon": 3}, {"randomise": "visit"}])
def test_a_policy_can_reach_neither_the_shop_nor_another_future(tmp_path, monkeypatch, design):
    monkeypatch.setattr("simulations.arms.Unruly", Unruly, raising=False)
    truths, clicks = [], []
    for arm in ("ptop", "simulations.arms:Unruly"):
        run = abkit.simulate([arm, "random"], control=arm, **SMALL, **design, out=tmp_path)
        truths.append(
            [json.loads(run.truth.read_text()).get(key) for key in ("effects", "horizon")]
        )
        clicks.append(pd.read_parquet(run.results)["clicks"].tolist())
    assert truths[0] == truths[1]
    assert clicks[0] == clicks[1]


def test_a_saved_model_serves_in_the_shop_as_it_does_on_the_shops_log(tmp_path, shop):
    settings = {"preset": "quick", "settings": {"steps": 20}, "price": "price"}
    abkit.train(shop.purchases, model="trex", out=tmp_path, **settings)
    past = Past(People.drawn(load_scenario(), 0, 300, 14))
    served = load(tmp_path).recommend(pd.read_parquet(shop.purchases), "2025-09-01", k=1)
    slates = {}

    def arm(trips, ledger, day, slots, own=make_arm(str(tmp_path), past.shop.catalog, 0)):  # noqa: B008
        empty = trips._replace(basket=trips.basket & False)
        slates.update(zip(trips.rows + 1, own(empty, ledger, day, slots)[:, 0], strict=True))
        return own(trips, ledger, day, slots)

    past.shop.fork().run(1, arm)
    served = served[served["customer_id"].isin(slates)]
    assert len(served) > 30
    names = past.shop.catalog.names
    assert served["item_id"].tolist() == [names[slates[each]] for each in served["customer_id"]]


def test_a_model_of_other_items_is_refused(tmp_path, shop):
    log = pd.read_parquet(shop.purchases).drop(columns="item_id")
    abkit.train(log, model="ptop", item="product_id", out=tmp_path / "model")
    with pytest.raises(abkit.InputError, match="knows 0% of what the shop sells"):
        abkit.simulate([str(tmp_path / "model"), "ptop"], **SMALL, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_one_placement_can_be_run_alone(tmp_path):
    run = abkit.simulate("ptop,random", **SMALL, placements="after", out=tmp_path)
    totals = pd.read_parquet(run.results).sum(numeric_only=True)
    assert totals["impressions"] == totals["impressions_after"] >= 5 * totals["orders"]
    assert totals["clicks"] == totals["clicks_after"] > 0


def test_assign_gives_the_simulators_arms(shop):
    results = pd.read_parquet(shop.results)
    arms = abkit.assign(shop.results, salt=shop.design.salt, arms="ptop,none")
    assert arms.to_dict("list") == results[["customer_id", "arm"]].to_dict("list")


def test_a_history_left_by_another_run_is_refused(tmp_path):
    earlier = abkit.simulate(scenario="lasts", **SMALL, horizon=3, out=tmp_path)
    run = abkit.simulate(scenario="fades", **SMALL, out=tmp_path)
    assert "history.parquet is from an earlier run" in str(run)
    with pytest.raises(abkit.InputError, match="another scenario"):
        abkit.long_term(run.results, history=earlier.history)

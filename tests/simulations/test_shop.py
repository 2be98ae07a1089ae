from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from recommenders import make_policy
from recommenders.trex import PRESETS, TRex
from simulations import load_scenario, luck
from simulations.arms import Ranked
from simulations.history import HISTORY_DAYS, START_DAY, Past, People
from simulations.shop import OUTCOMES
from simulations.shopping import go_shopping
from simulations.traffic import Traffic, weekday

CUSTOMERS = 2000


@pytest.fixture(scope="module")
def past():
    return Past(People.drawn(load_scenario(), 3, CUSTOMERS, 28), with_lines=True)


@pytest.fixture
def shop(past):
    return past.shop


def arm_of(policy, shop):
    policy.fit(shop.ledger.histories)
    return Ranked(policy)


def needs(shop, day=START_DAY, days_since_stocked=1000):
    memory = deepcopy(shop.memory)
    memory.stocked_on[:] = day - days_since_stocked
    rows = np.arange(CUSTOMERS)
    trips = go_shopping(shop.scenario, shop.catalog, shop.customers, memory, rows, day)
    return dict(zip(shop.catalog.names, (trips.basket | trips.forgotten).T, strict=True))


def test_the_catalog_has_the_papers_size_and_every_product_a_name_of_its_own(shop):
    products = shop.catalog.products
    sizes = products[["product", "category", "department"]].nunique()
    assert sizes.tolist() == [29_000, 280, 35]
    assert (products["price"] > 0).all()
    assert products["margin"].between(0.1, 0.6).all()


def test_the_lines_add_up_to_the_sales(past):
    lines = past.purchases()
    spend = (lines["price"] * lines["quantity"]).groupby(lines["customer_id"]).sum()
    sales = past.covariates()["pre_sales_16w"]
    assert spend.reindex(past.people.ids, fill_value=0).to_numpy() == pytest.approx(sales)
    assert not lines.duplicated(["customer_id", "time", "product_id"]).any()
    products = past.shop.catalog.products.set_index("product_id").loc[lines["product_id"]]
    assert_array_equal(products[["category", "price"]], lines[["item_id", "price"]])


def test_need_returns_with_each_categorys_cycle(shop):
    soon, run_out = needs(shop, days_since_stocked=3), needs(shop)
    assert soon["Soda"].sum() > 0.6 * run_out["Soda"].sum()
    assert soon["Eggs"].sum() < 0.3 * run_out["Eggs"].sum()


def test_seasons(shop):
    july, january = (
        needs(shop, int(np.datetime64(day).astype(int))) for day in ("2025-07-15", "2026-01-15")
    )
    assert july["Melons"].sum() > 2 * january["Melons"].sum()
    assert july["Soup"].sum() < 0.8 * january["Soup"].sum()


def test_complements_go_together(shop):
    needed = needs(shop)
    sauce = needed["Pasta sauce"]
    assert sauce[needed["Pasta"]].mean() > 1.3 * sauce[needed["Canned vegetables"]].mean()


def test_customers_join_and_leave_at_the_scenarios_rates_and_favour_weekends():
    visits, year = load_scenario().visits, range(START_DAY, START_DAY + 365)
    traffic = Traffic(visits, luck.stream("test", np.arange(20_000)), year)
    is_new = traffic.joins > year.start
    assert is_new.sum() / (~is_new).sum() == pytest.approx(visits.joining, rel=0.1)
    assert np.mean(traffic.leaves[~is_new] < year.stop) == pytest.approx(visits.leaving, rel=0.15)
    days = year[:56]
    came = np.array([urges > 1 for urges in traffic.urges(days)])
    assert not came[np.array(days)[:, None] < traffic.joins].any()
    by_weekday = np.bincount(weekday(np.array(days)), came.sum(axis=1))
    assert by_weekday[5:].min() > 1.05 * by_weekday[:5].max()


def test_rows_of_luck_are_exponential_and_unrelated():
    keys = luck.stream("test", np.arange(5000))
    one, other = (luck.exponential_rows(keys, purpose, 280) for purpose in "ab")
    assert stats.kstest(one[:, 7], "expon").pvalue > 0.001
    assert abs(np.corrcoef(one.ravel(), other.ravel())[0, 1]) < 0.005
    assert luck.weibull_rows(keys, "c", 280, 1.5).mean() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("name", ["ptop", "random"])
def test_a_customers_life_does_not_depend_on_who_else_is_simulated(past, name):
    arm, rows = arm_of(make_policy(name), past.shop), np.array([1500, 7, 8, 320])
    few = Past(past.people.take(rows)).shop.fork().run(28, arm)
    everyone = past.shop.fork().run(28, arm)
    assert_array_equal(few.totals(few.rows, 4), everyone.totals(everyone.rows, CUSTOMERS)[rows])


def test_two_copies_of_trex_lead_to_the_same_future(shop):
    arm = arm_of(TRex(replace(PRESETS["quick"], steps=3)), shop)
    twin = deepcopy(arm)
    assert_array_equal(shop.fork().run(7, arm).outcomes, shop.fork().run(7, twin).outcomes)


def test_the_response_depends_on_the_slate_and_not_on_the_scores_behind_it(shop):
    ptop = arm_of(make_policy("ptop"), shop)

    class Rescaled:
        def score(self, histories, days):
            return 4 * ptop.policy.score(histories, days)

    same = shop.fork().run(7, Ranked(Rescaled()))
    assert_array_equal(shop.fork().run(7, ptop).outcomes, same.outcomes)


def test_a_slot_is_clicked_less_the_later_it_comes(shop):
    def clicks(slot):
        def arm(trips, ledger, day, slots):
            slates = np.full((len(trips.rows), slots), -1)
            slates[:, slot] = np.where(trips.forgotten.any(axis=1), trips.forgotten.argmax(1), -1)
            return slates

        totals = dict(zip(OUTCOMES, shop.fork().run(14, arm).outcomes.sum(axis=0), strict=True))
        assert totals["clicks_after"] == (totals["clicks"] if slot >= 5 else 0)
        return totals["clicks"]

    widget = shop.scenario.widget
    assert clicks(3) / clicks(0) == pytest.approx(widget.position_bias**3, rel=0.1)
    assert clicks(5) / clicks(0) == pytest.approx(widget.after_attention, rel=0.1)


def test_the_ledger_keeps_every_purchase_as_it_grows(past):
    rows, days, items = past.shop.ledger.histories.purchases()
    lines = past.purchases().drop_duplicates(["customer_id", "time", "item_id"])
    lines = lines.sort_values(["customer_id", "time"], kind="stable")
    assert_array_equal(past.people.ids[rows], lines["customer_id"])
    assert_array_equal(items, lines["item_id"].cat.codes)
    assert days.min() == START_DAY - HISTORY_DAYS

"""Each long-term behaviour on its own, and the presets that are made of them."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from simulations import Design, load_scenario
from simulations.experiment import Experiment
from simulations.history import Past, People
from simulations.scenario_files import changed

PLAIN = changed(load_scenario("lasts"), long_term={"cannibalisation": 0})


@cache
def weekly(scenario, arm=None, metric="sales"):
    """True lifts in weeks 1 to 8 if the widget stays on, and if it stops after week 4."""
    arms = load_scenario(scenario).arms if arm is None else [arm, "none"]
    experiment = Experiment(Design.of(arms, customers=1200, scenario=scenario, horizon=8))
    experiment.frames()
    horizon = experiment.truth.document()["horizon"]
    return [
        np.array([e["lift"] for e in horizon[f"{key}_by_calendar_week"] if e["metric"] == metric])
        for key in ("stays_on", "stops")
    ]


def with_only(**behaviour):
    return changed(PLAIN, long_term=behaviour)


def test_with_none_of_them_the_effect_ends_with_the_widget():
    stays_on, stops = weekly(PLAIN, "bestsellers")
    assert stays_on.min() > 0.03
    assert_array_equal(stops, [*stays_on[:4], 0, 0, 0, 0])


def test_purchases_pulled_forward_are_missed_later():
    stays_on, stops = weekly(with_only(pull_forward=1), "bestsellers")
    assert stays_on[4:].mean() < 0.7 * weekly(PLAIN, "bestsellers")[0][4:].mean()
    assert stops[4:].max() < 0


def test_cannibalisation_takes_from_the_same_basket():
    stays_on, stops = weekly(with_only(cannibalisation=1), "bestsellers")
    assert stays_on.mean() < 0.4 * weekly(PLAIN, "bestsellers")[0].mean()
    assert not stops[4:].any()


def test_fatigue_wears_the_response_down_and_leaves_visits_alone():
    stays_on, stops = weekly(with_only(fatigue=0.5), "bestsellers")
    assert 0 < stays_on[-2:].mean() < 0.5 * stays_on[0]
    assert not stops[4:].any()


def test_poorer_suggestions_drive_more_customers_away():
    poor, good = (weekly(with_only(churn=0.05), arm, "orders")[1] for arm in ("random", "oracle"))
    assert poor[4:].mean() < 2 * good[4:].mean() <= 0
    assert poor[4:].mean() < -0.1


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [("lasts", 0.75, 1.25), ("fades", 0, 0.4), ("grows", 1.5, 9), ("reverses", -99, -1)],
)
def test_the_presets_do_what_they_are_called(name, least, most):
    stays_on, stops = weekly(name)
    assert stays_on[0] > 0.01
    assert least < stays_on[-3:].mean() / abs(stays_on[:3].mean()) < most
    assert (stops[4:].min() > 0) == (name == "grows")


def test_under_surrogacy_the_future_depends_on_the_past_through_spend_alone():
    past = Past(People.drawn(load_scenario("surrogacy"), 0, 300, 14))
    experiment = Experiment(Design.of(["oracle", "none"], customers=300, scenario="surrogacy"))
    treated, control = past.shop.fork(), past.shop.fork()
    treated.run(14, experiment.arms["oracle"])
    control.run(14)
    assert treated.memory.cents_spent.sum() > 1.05 * control.memory.cents_spent.sum()
    untouched = control.fork().run(28).outcomes[:, 0]
    control.memory.cents_spent = treated.memory.cents_spent.copy()
    later = treated.run(28).outcomes[:, 0]
    assert_array_equal(later, control.run(28).outcomes[:, 0])
    assert later.sum() > untouched.sum()
    # Nor has a customer any hidden trait that spend could stand in for.
    customers = past.shop.customers
    for trait in (customers.traffic.rate, customers.household, customers.bulk, customers.taste):
        assert (trait == trait[0]).all()

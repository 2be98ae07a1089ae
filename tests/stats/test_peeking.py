import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from abkit.stats.peeking import USUAL_LIFTS, AlwaysValid, PlannedLook, boundaries, spent, z_of

FIFTHS = np.arange(1, 6) / 5


def test_the_p_value_is_one_over_the_mixture_s_likelihood_ratio():
    lift, se, grid = 0.035, 0.01, np.linspace(-0.1, 0.2, 30_001)
    mixing = np.mean([stats.norm.pdf(grid, 0, sd) for sd in USUAL_LIFTS], axis=0)
    ratio = integrate.trapezoid(stats.norm.pdf(lift, grid, se) * mixing, grid)
    expected = stats.norm.pdf(lift, 0, se) / ratio
    assert AlwaysValid().p_value(2 * stats.norm.sf(3.5), se**-2) == pytest.approx(expected)


@given(st.floats(1e-6, 0.5), st.floats(0, 20), st.sampled_from([None, 1e-4, 0.03]))
def test_levels_and_p_values_agree(alpha, log_information, planned_lift):
    look = PlannedLook((1, 2, 3), "obrien-fleming", (), 2)
    for watch in AlwaysValid(planned_lift), look:
        level = watch.level(alpha, 10**log_information)
        assert level < alpha
        assert watch.p_value(level, 10**log_information) == pytest.approx(alpha, rel=1e-6)


def test_a_confidence_sequence_holds_over_a_long_random_walk():
    steps = np.arange(1, 2001)
    z = np.random.default_rng(0).normal(size=(2000, 2000)).cumsum(axis=1) / np.sqrt(steps)
    bounds = [z_of(AlwaysValid(0.05).level(0.05, 100.0 * step)) for step in steps]
    assert 0.02 < (np.abs(z) > bounds).any(axis=1).mean() <= 0.05


@pytest.mark.parametrize("spending", ["obrien-fleming", "pocock"])
def test_boundaries_spend_what_scipy_s_multivariate_normal_says(spending):
    information = np.array([0.1, 0.3, 0.5, 0.6, 1])
    planned = spent(spending, 0.05, FIFTHS)
    bounds = np.array(boundaries(planned, information))
    ratios = information[:, None] / information
    correlation = np.sqrt(np.minimum(ratios, ratios.T))
    assert planned[-1] == pytest.approx(0.05)
    for looks in (3, 5):
        normal = stats.multivariate_normal(cov=correlation[:looks, :looks], seed=0)
        inside = normal.cdf(bounds[:looks], lower_limit=-bounds[:looks])
        assert 1 - inside == pytest.approx(planned[looks - 1], abs=5e-5)


def test_stated_information_gives_the_usual_boundary_and_the_default_a_safer_one():
    at = tuple(FIFTHS)
    stated, default = (PlannedLook(at, "obrien-fleming", each, 5) for each in (at, ()))
    assert z_of(stated.level(0.05, 0)) == pytest.approx(2.031, abs=1e-3)
    assert 2.04 < z_of(default.level(0.05, 0)) < 2.12

"""Posteriors against integration, sampling and closed forms that share none of their code."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

from abkit.bayes import marginal, model
from abkit.bayes.mixture import Mixture
from abkit.bayes.posteriors import summaries
from abkit.bayes.segments import APART, borrowed, pooled_levels, typical_scatter


def posterior(prior, lift, se, better="higher"):
    lift, se = np.array([lift], float), np.array([se], float)
    return summaries(prior.given(lift, se), se, better, 0.05)[0]


@pytest.mark.parametrize("df", [1, 3, 30])
@pytest.mark.parametrize(("lift", "se"), [(0.2, 1), (2.5, 1), (-6, 2), (1, 0.1)])
def test_the_posterior_is_that_of_a_student_t(df, lift, se):
    grid = np.linspace(-25, 15, 80_001)
    density = stats.t.pdf(grid, df, 0.1, 0.7) * stats.norm.pdf(lift, grid, se)
    mass = integrate.trapezoid(density, grid)
    below = integrate.cumulative_trapezoid(density, grid, initial=0) / mass
    prior = model.student(0.1, 0.7, df)
    ours = posterior(prior, lift, se)
    assert prior.log_density(lift, se) == pytest.approx(np.log(mass), abs=1e-3)
    expected = [
        integrate.trapezoid(grid * density, grid) / mass,
        *np.interp([0.025, 0.975], below, grid),
        1 - np.interp(0, grid, below),
        integrate.trapezoid(np.maximum(-grid, 0) * density, grid) / mass,
    ]
    found = [ours.lift, *ours.lift_ci, ours.prob_positive, ours.expected_loss]
    assert found == pytest.approx(expected, abs=2e-3)
    assert posterior(prior.merged(), lift, se).lift_ci == pytest.approx(ours.lift_ci, abs=0.03 * se)


def test_the_quadrature_agrees_with_pymc_s_sampler():
    from abkit.bayes.hierarchy import _quiet, pm

    with _quiet(), pm.Model():
        pm.Normal("estimate", pm.StudentT("lift", 3, mu=0.1, sigma=0.7), 1, observed=2.5)
        trace = pm.sample(1500, tune=200, chains=1, random_seed=0, progressbar=False)
    draws = trace.posterior["lift"].to_numpy().ravel()
    ours = posterior(model.student(0.1, 0.7, 3), 2.5, 1)
    assert (ours.lift, ours.lift_sd) == pytest.approx((draws.mean(), draws.std()), abs=0.12)
    assert ours.prob_positive == pytest.approx(np.mean(draws > 0), abs=0.03)


@given(st.floats(-1, 1), st.floats(-9, 1), st.floats(-4, 1), st.floats(1, 30))
def test_a_posterior_is_finite_and_lies_between_zero_and_the_estimate(lift, log_se, log_scale, df):
    prior = model.with_tail(model.student(0, 10**log_scale, df)).times(0.01)
    up, down = (posterior(prior, lift, 10**log_se, better) for better in ("higher", "lower"))
    assert min(lift, 0) - 1e-12 <= up.lift <= max(lift, 0) + 1e-12
    assert up.lift_ci[0] < up.lift_ci[1]
    assert 0 <= up.prob_positive <= 1
    assert down.expected_loss - up.expected_loss == pytest.approx(up.lift, abs=1e-9)


def test_ten_standard_errors_keep_nine_tenths_under_the_lightest_tail():
    se = np.geomspace(1e-3, 1e3, 400)
    for scale in (0.001, 0.1, 0.5, 1):
        prior = model.with_tail(model.student(0, scale, model.MOST_DF))
        assert (prior.given(10 * se, se).mean() / (10 * se)).min() > 0.9


@pytest.mark.parametrize("at", [[0.1, -0.4, 0.3], [0.2, 0.5, -1, 0.7, -2]])
def test_the_gradient_is_the_objective_s(at):
    random = np.random.default_rng(0)
    lifts = model.Lifts.of(random.standard_t(2, 60), random.lognormal(size=60), np.arange(60) // 2)
    numeric = optimize.approx_fprime(at, lambda x: marginal.objective(x, lifts, 1)[0], 1e-7)
    assert marginal.objective(np.array(at), lifts, 1)[1] == pytest.approx(numeric, abs=1e-4)


def test_pooling_matches_weighted_draws_from_its_model():
    random, size = np.random.default_rng(0), 400_000
    prior = Mixture(np.ones(1), np.zeros(1), np.array([2.0]))
    lifts, se = np.array([3.0, 0.5, 1.0]), np.array([1.5, 1.0, 0.8])
    scatter = typical_scatter(prior, lifts, se) * np.abs(random.standard_cauchy(size))
    common = random.normal(0, 2, size)
    spread = np.hypot(scatter[:, None], se[1:])
    weights = stats.norm.pdf(lifts[1:], common[:, None], spread).prod(axis=1)
    apart = random.random(size) < APART
    first = np.where(apart, random.normal(0, 2, size), random.normal(common, scatter))
    weights = np.where(apart, weights.mean(), weights) * stats.norm.pdf(lifts[0], first, se[0])
    expected = np.average(first, weights=weights)
    assert borrowed(prior, lifts, se).mean()[0] == pytest.approx(expected, abs=0.02)
    precision = np.sum(se**-2)
    overall = lifts @ se**-2 / (precision + 1 / 4)
    assert pooled_levels(prior, lifts, se).mean() @ se**-2 / precision == pytest.approx(overall)


def test_pooled_levels_cover_cut_the_error_and_keep_a_real_exception():
    random, prior = np.random.default_rng(0), model.with_tail(model.student(0, 1, 3))
    places, errors = [], []
    for _ in range(120):
        apart = random.normal(0, 0.7, 6)
        truth = random.standard_t(3) + apart - apart.mean()
        lifts = random.normal(truth, 1.5)
        pooled = pooled_levels(prior, lifts, np.full(6, 1.5))
        places += list(pooled.below(truth))
        errors.append([np.mean((each - truth) ** 2) for each in (pooled.mean(), lifts)])
    assert np.mean(np.abs(np.array(places) - 0.5) < 0.475) > 0.93
    assert np.divide(*np.mean(errors, axis=0)) < 0.5
    assert pooled_levels(prior, np.array([10.0, *[0] * 19]), np.ones(20)).mean()[0] > 9

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from statsmodels.stats import proportion
from statsmodels.stats.multitest import multipletests

from abkit.stats.estimate import Comparison, Estimate
from abkit.stats.multiplicity import corrected
from abkit.stats.proportions import Trials
from abkit.stats.randomisation import sample_ratio_p_value

P_VALUES = st.lists(st.floats(1e-6, 0.3), min_size=1, max_size=12).map(np.array)


@pytest.mark.parametrize(("method", "theirs"), [("holm", "holm"), ("bh", "fdr_bh")])
@given(p=P_VALUES)
def test_corrections_equal_statsmodels_and_their_interval_levels_agree(method, theirs, p):
    ours, alphas = corrected(p, method, 0.05)
    assert ours == pytest.approx(multipletests(p, method=theirs)[1])
    clear = np.abs(ours - 0.05) > 1e-9
    assert np.array_equal((ours < 0.05)[clear], (p < alphas)[clear])


@given(effect=st.floats(-3, 3), level=st.sampled_from([-10.0, 4.0]), link=st.floats(-0.9, 0.9))
def test_the_lift_interval_holds_the_lifts_that_a_t_test_accepts(effect, level, link):
    both = Comparison(Estimate(effect, 0.7, 30), Estimate(level, 0.5, 30), link * 0.35)
    for lift in both.lift_interval(0.05):
        weights = np.array([1, -lift * np.sign(level)])
        variance = weights @ [[0.49, link * 0.35], [link * 0.35, 0.25]] @ weights
        statistic = weights @ [effect, level] / np.sqrt(variance)
        assert abs(statistic) == pytest.approx(stats.t.ppf(0.975, 30))


@pytest.mark.parametrize("counts", [(9, 400, 20, 900), (3, 50, 14, 40), (980, 1000, 290, 300)])
def test_score_inference_equals_statsmodels_and_a_numeric_likelihood(counts):
    x, n, x0, n0 = counts
    trials = Trials(x / n, n, x0 / n0, n0)
    theirs = proportion.test_proportions_2indep(*counts, method="score", compare="ratio")
    assert trials.p_value() == pytest.approx(theirs.pvalue)
    ratios = proportion.confint_proportions_2indep(*counts, method="score", compare="ratio")
    assert np.add(trials.lift_interval(0.05), 1) == pytest.approx(ratios, rel=1e-3)
    for end in trials.interval(0.05):
        base = optimize.minimize_scalar(
            lambda p, end=end: -stats.binom.logpmf(x, n, p + end) - stats.binom.logpmf(x0, n0, p),
            bounds=(max(0, -end), min(1, 1 - end)),
            options={"xatol": 1e-10},
        ).x
        variance = (base + end) * (1 - base - end) / n + base * (1 - base) / n0
        score = (x / n - x0 / n0 - end) / np.sqrt(variance * (n + n0) / (n + n0 - 1))
        assert abs(score) == pytest.approx(1.959964, rel=1e-4)


@given(x=st.integers(0, 25), x0=st.integers(0, 25), n=st.integers(25, 3000))
def test_a_score_interval_leaves_out_zero_exactly_when_its_p_value_is_small(x, x0, n):
    trials = Trials(x / n, n, x0 / 500, 500)
    low, high = trials.interval(0.05)
    assert low <= x / n - x0 / 500 <= high
    assert (low > 0 or high < 0) == (trials.p_value() < 0.05)


def test_the_sample_ratio_test_is_chi_square_when_large_and_exact_when_small():
    large, small = np.array([5100.0, 4900, 5000]), np.array([14.0, 26])
    assert sample_ratio_p_value(large, np.full(3, 5000.0)) == pytest.approx(
        stats.chisquare(large)[1]
    )
    assert sample_ratio_p_value(small, np.full(2, 20.0)) == pytest.approx(
        stats.binomtest(14, 40).pvalue
    )

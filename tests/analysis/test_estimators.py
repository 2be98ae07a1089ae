"""Each estimator against an implementation that shares no code with it."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from experiments import numbers, shoppers
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, optimize, stats
from statsmodels.stats.oneway import anova_generic

from abkit import analyze

pytestmark = pytest.mark.usefixtures("engine")

THREE = ("control", "a", "b")


def arm_of(frame, arm, column="sales"):
    return frame.loc[frame.arm == arm, column].to_numpy()


def test_raw_effects_are_welch_tests():
    frame = shoppers(arms=THREE, shares=[0.6, 0.3, 0.1])
    result = analyze(frame, metrics="sales")
    for arm in "ab":
        raw = result.effect("sales", arm).raw
        ours, theirs = arm_of(frame, arm), arm_of(frame, "control")
        welch = stats.ttest_ind(ours, theirs, equal_var=False)
        assert raw.estimate == pytest.approx(ours.mean() - theirs.mean(), abs=1e-10)
        assert (raw.p_value, raw.df) == pytest.approx((welch.pvalue, welch.df), rel=1e-9)
        assert raw.ci == pytest.approx(tuple(welch.confidence_interval()), abs=1e-9)
        assert raw.lift == pytest.approx(ours.mean() / theirs.mean() - 1)


def interacted(frame, covariates):
    centred = pd.get_dummies(frame[covariates], drop_first=True).astype(float)
    data = (centred - centred.mean()).assign(sales=frame.sales, arm=frame.arm)
    return smf.ols(f"sales ~ C(arm, Treatment('control')) * ({' + '.join(centred)})", data)


def test_ols_is_the_interacted_regression():
    frame = shoppers(3000, arms=THREE)
    fit = interacted(frame, ["pre_sales", "age", "country"]).fit(cov_type="HC2")
    result = analyze(frame, metrics="sales", covariates=["age", "country"], adjust="ols")
    for arm in "ab":
        term, ours = f"C(arm, Treatment('control'))[T.{arm}]", result.effect("sales", arm).adjusted
        assert ours.estimate == pytest.approx(fit.params[term], abs=1e-9)
        assert ours.se == pytest.approx(fit.bse[term], rel=0.02)


def test_cuped_uses_the_metrics_own_past_alone():
    frame = shoppers()
    result = analyze(frame, metrics=["sales", "views"], covariates="age", adjust="cuped")
    expected = interacted(frame, ["pre_sales"]).fit().params.iloc[1]
    assert result.effect("sales").adjusted.estimate == pytest.approx(expected, abs=1e-9)
    assert result.effect("views").adjusted == result.effect("views").raw


def test_eb_equals_a_mixed_model_fitted_on_the_rows():
    frame = shoppers(160, seed=3, effect=8)
    noise = np.random.default_rng(1).normal(size=(len(frame), 6))
    frame = frame.join(pd.DataFrame(noise).add_prefix("pre_noise")).rename(
        columns={"age": "pre_age"}
    )
    x = frame[["pre_sales", *frame.filter(regex="pre_(age|noise)")]].to_numpy()
    x = (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)
    levels, slopes, own, noises = [], [], 0.0, 0.0
    for arm in ("control", "new"):
        rows, y = x[frame.arm == arm], arm_of(frame, arm)
        contrasts = linalg.null_space(np.column_stack([np.ones(len(y)), rows[:, 0]]).T)
        z, w = contrasts.T @ rows[:, 1:], contrasts.T @ y

        def deviance(log_scale, z=z, w=w):
            covariance = np.eye(len(w)) + np.exp(log_scale) * z @ z.T
            return np.linalg.slogdet(covariance)[1] + len(w) * np.log(
                w @ linalg.solve(covariance, w)
            )

        scale = np.exp(optimize.minimize_scalar(deviance, bounds=(-15, 5)).x)
        gap, centred = rows.mean(axis=0), rows - rows.mean(axis=0)
        s = centred.T @ centred
        a = linalg.inv(s + np.diag([0] + [1 / scale] * 7))
        slope = a @ centred.T @ y
        s2 = np.sum((y - y.mean() - centred @ slope) ** 2) / (len(y) - 1 - np.trace(a @ s))
        levels.append(y.mean() - gap @ slope)
        slopes.append(slope)
        own += s2 * (1 / len(y) + gap @ a @ gap)
        noises += s2 * np.trace(a @ s @ a @ np.cov(x.T))
    change = slopes[1] - slopes[0]
    se = np.sqrt(own + max(0, change @ np.cov(x.T) @ change - noises) / len(frame))
    ours = analyze(frame, metrics="sales").effect("sales").adjusted
    assert ours.estimate == pytest.approx(levels[1] - levels[0], abs=0.005 * se)
    assert ours.se == pytest.approx(se, rel=0.002)


def test_a_ratio_follows_the_delta_method():
    frame = shoppers()
    values, variances = [], []
    for arm in ("control", "new"):
        top, bottom = arm_of(frame, arm, "clicks"), arm_of(frame, arm, "views")
        gradient = np.array([1, -top.mean() / bottom.mean()]) / bottom.mean()
        values.append(top.sum() / bottom.sum())
        variances.append(gradient @ np.cov(top, bottom) @ gradient / len(top))
    raw = analyze(frame, metrics="clicks/views").effects[0].raw
    assert (raw.estimate, raw.se) == pytest.approx((values[1] - values[0], np.sqrt(sum(variances))))


def test_an_adjusted_ratio_is_the_ratio_of_its_adjusted_sides():
    frame = shoppers()
    fits = [
        interacted(frame.assign(sales=frame[c]), ["pre_sales"]).fit() for c in ("clicks", "views")
    ]
    (top, more_top), (bottom, more_bottom) = (fit.params.iloc[:2] for fit in fits)
    ours = analyze(frame, metrics="clicks/views", adjust="ols").effects[0].adjusted
    assert ours.estimate == pytest.approx((top + more_top) / (bottom + more_bottom) - top / bottom)


def test_a_quantile_is_numpys_with_the_standard_error_of_theory():
    frame = shoppers(40_000, effect=0).assign(y=np.random.default_rng(5).exponential(size=40_000))
    effect = analyze(frame, metrics="p90:y", adjust="none").effects[0]
    control, new = (np.quantile(arm_of(frame, arm, "y"), 0.9) for arm in ("control", "new"))
    assert (effect.control_mean, effect.arm_mean) == pytest.approx((control, new))
    assert effect.raw.se == pytest.approx(np.sqrt(2 * 0.09 / 20_000) / 0.1, rel=0.15)


def test_a_quantile_between_tied_values_is_not_called_certain():
    frame = shoppers(4000).assign(y=np.random.default_rng(2).integers(0, 2, 4000) + 16)
    effect = analyze(frame, metrics="p50:y").effects[0]
    assert effect.raw.se > 0.3
    assert effect.raw.p_value > 0.05


def test_a_cap_is_the_mean_of_clipped_values():
    frame = shoppers()
    capped = frame.assign(sales=frame.sales.clip(upper=frame.sales.quantile(0.95)))
    expected = numbers(analyze(capped, metrics="sales"))
    assert numbers(analyze(frame, metrics="sales", cap="p95")) == pytest.approx(expected)
    assert numbers(analyze(frame, metrics="sales", cap=capped.sales.max())) == pytest.approx(
        expected
    )


def schools(whole, seed=0):
    random = np.random.default_rng(seed)
    school = np.repeat(np.arange(24), random.integers(5, 30, 24))
    treated = school % 2 if whole else random.integers(0, 2, len(school))
    sales = random.normal(size=24)[school] * (1 + treated) + random.normal(size=len(school))
    return pd.DataFrame(
        {"school": school, "arm": np.where(treated, "new", "control"), "sales": sales}
    )


def bell_mccaffrey(x, y, clusters):
    """CR2 and its degrees of freedom for the second coefficient, from the full hat matrix."""
    bread = linalg.inv(x.T @ x)
    leftover = np.eye(len(y)) - x @ bread @ x.T
    columns = []
    for cluster in np.unique(clusters):
        rows = clusters == cluster
        inflate = linalg.inv(linalg.sqrtm(leftover[np.ix_(rows, rows)])).real
        columns.append(leftover[:, rows] @ inflate @ x[rows] @ bread[1])
    g = np.array(columns)
    return np.linalg.norm(g @ y), np.trace(g @ g.T) ** 2 / np.sum((g @ g.T) ** 2)


@pytest.mark.parametrize("whole", [True, False])
def test_clustered_errors_are_cr2(whole):
    frame = schools(whole)
    x = np.column_stack([np.ones(len(frame)), frame.arm == "new"])
    se, df = bell_mccaffrey(x, frame.sales.to_numpy(), frame.school.to_numpy())
    raw = analyze(frame, cluster="school").effects[0].raw
    assert raw.se == pytest.approx(se, rel=1e-9)
    assert raw.df == pytest.approx(df, rel=0.02)


def test_a_cluster_level_covariate_costs_its_degrees_of_freedom():
    frame = schools(whole=True)
    frame["pre_size"] = np.random.default_rng(1).normal(size=24)[frame.school]
    model = interacted(frame, ["pre_size"])
    se, df = bell_mccaffrey(model.exog, model.endog, frame.school.to_numpy())
    ours = analyze(frame, cluster="school", adjust="ols").effects[0].adjusted
    assert ours.estimate == pytest.approx(model.fit().params.iloc[1])
    assert ours.se == pytest.approx(se, rel=0.03)
    assert ours.df == pytest.approx(df, rel=0.05)


def test_matched_pairs_as_clusters_give_the_paired_test():
    pairs = np.random.default_rng(0).normal(size=(40, 2)) + np.arange(40)[:, None]
    frame = pd.DataFrame(
        {"y": pairs.ravel(), "arm": ["control", "new"] * 40, "pair": np.arange(80) // 2}
    )
    ours = analyze(frame, cluster="pair").effects[0].raw
    assert ours.p_value == pytest.approx(stats.ttest_rel(pairs[:, 1], pairs[:, 0]).pvalue)
    assert "--cluster" in analyze(frame, strata="pair").effects[0].not_estimable


def test_strata_are_weighted_by_size_so_that_unequal_splits_do_not_bias():
    early = shoppers(2000, 1, 0, shares=[0.9, 0.1]).assign(week="1")
    late = shoppers(4000, 2, 0).assign(week="2", sales=lambda late: late.sales + 50)
    frame = pd.concat([early, late]).drop(columns="user_id")
    cells = frame.groupby(["week", "arm"]).sales.agg(["mean", "sem"]).unstack()
    weights = np.array([1, 2]) / 3
    result = analyze(frame, metrics="sales", strata="week", stratum_splits={"1": "90,10"})
    raw = result.effects[0].raw
    assert raw.estimate == pytest.approx(weights @ (cells["mean"].new - cells["mean"].control))
    assert raw.se == pytest.approx(np.sqrt(weights**2 @ (cells["sem"] ** 2).sum(axis=1)), rel=0.01)
    assert result.decision[0].verdict == "inconclusive"
    assert analyze(frame, metrics="sales").decision[0].verdict == "invalid"


@pytest.mark.parametrize("metric", ["sales", "clicks/views", "p75:sales"])
@pytest.mark.parametrize("cluster", [None, "store"])
def test_a_segment_is_the_analysis_of_its_units(metric, cluster):
    frame = shoppers(1500).assign(store=np.arange(1500) % 50)
    options = {"metrics": metric, "covariates": "age", "cluster": cluster, "adjust": "ols"}
    (segment,) = analyze(frame, segments="country", **options).segments
    for country, (effect,) in segment.levels.items():
        alone = analyze(frame[frame.country == country], **options).effects[0].adjusted
        assert (effect.adjusted.estimate, effect.adjusted.se) == pytest.approx(
            (alone.estimate, alone.se)
        )


def test_the_test_of_differing_segments_is_welchs():
    (segment,) = analyze(shoppers(900), metrics="sales", segments="country").segments
    found = [effects[0].adjusted for effects in segment.levels.values()]
    means, se, df = np.array([(each.estimate, each.se, each.df) for each in found]).T
    theirs = anova_generic(means, se**2 * (df + 1), df + 1)
    assert segment.differences[0].p_value == pytest.approx(theirs.pvalue)


def test_ml_finds_what_a_line_cannot_and_repeats_with_its_seed():
    frame = shoppers(4000, effect=0)
    frame["sales"] += 20 * np.cos(frame.age / 3)
    options = {"metrics": "sales", "covariates": "age"}
    linear, learned = (analyze(frame, adjust=how, **options) for how in ("eb", "ml"))
    assert learned.effects[0].adjusted.se < 0.45 * linear.effects[0].adjusted.se
    assert learned == analyze(frame, adjust="ml", **options)


@given(
    scale=st.sampled_from([1e-9, -3.0, 1e12]), shift=st.floats(-1e4, 1e4), seed=st.integers(0, 99)
)
@pytest.mark.one_engine
def test_units_of_measure_and_row_order_change_nothing(scale, shift, seed):
    frame = shoppers(120, seed)
    changed = frame.assign(sales=frame.sales * scale, age=frame.age * scale + shift * scale)
    options = {"metrics": "sales", "covariates": ["age", "country"]}
    ours = analyze(changed.sample(frac=1, random_state=seed), **options).effects[0].adjusted
    plain = analyze(frame, **options).effects[0].adjusted
    assert (ours.estimate / scale, ours.p_value) == pytest.approx(
        (plain.estimate, plain.p_value), 1e-6
    )

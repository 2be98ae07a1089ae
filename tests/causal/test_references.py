"""Against DoubleML and EconML on the same folds and predictions, and against published results."""

import pickle

import causal_worlds as worlds
import doubleml
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from econml.dml import LinearDML
from sklearn.dummy import DummyClassifier, DummyRegressor

import abkit
from abkit.causal.crossfit import CrossFit
from abkit.causal.dynamic import Regressor
from abkit.causal.folds import Folds
from abkit.causal.observational import Split, Study
from abkit.causal.randomised import Trial, effect_in
from abkit.causal.scores import estimated
from abkit.stats import sensitivity
from abkit.stats.influence import Influence


def splits(folds):
    return [(np.flatnonzero(folds.fold != k), np.flatnonzero(folds.fold == k)) for k in range(5)]


def fitted(model, folds, **predictions):
    model.set_sample_splitting(splits(folds))
    given = {name: each[:, None] for name, each in predictions.items()}
    return model.fit(external_predictions={"d": given})


def arrays(binary):
    frame = worlds.confounded(0, 1000, binary=binary)
    return frame.filter(regex="^x").to_numpy(), frame.outcome.to_numpy(), frame.action.to_numpy()


def split_of(study, outcome, estimand):
    folds = study.draw(0)
    split = Split(study, folds, study.fit_treatment(folds))
    models = study.fit_outcome(folds, outcome, estimand != "slope")
    return split, split.expected(models), estimated(split.scores(outcome, models, [estimand]))[0]


def assert_alike(ours, theirs):
    effect, bias = ours.effect, ours.most_bias
    assert (effect.value, effect.se) == pytest.approx((theirs.coef[0], theirs.se[0]), abs=1e-6)
    found = theirs.sensitivity_analysis(0.03, 0.03).sensitivity_params
    low, high = sensitivity.bounds(effect, bias, 0.03)
    assert low.value == pytest.approx(found["theta"]["lower"][0], abs=1e-6)
    # DoubleML's scaled score is minus the influence, which swaps the errors of the two bounds.
    assert high.se == pytest.approx(found["se"]["lower"][0], abs=1e-6)
    assert sensitivity.robustness(effect, bias) == pytest.approx(found["rv"][0], abs=1e-4)


def test_the_partially_linear_model_equals_doublemls():
    x, y, d = arrays(binary=False)
    split, (expected,), ours = split_of(Study(d, False, x), y, "slope")
    data = doubleml.DoubleMLData.from_arrays(x, y, d)
    model = doubleml.DoubleMLPLR(data, DummyRegressor(), DummyRegressor())
    theirs = fitted(model, split.folds, ml_l=expected, ml_m=split.expected_treatment)
    assert_alike(ours, theirs)


@pytest.mark.parametrize("score", ["ATE", "ATTE"])
def test_the_interactive_model_equals_doublemls(score):
    x, y, d = arrays(binary=True)
    split, expected, ours = split_of(Study(d, True, x), y, score[:3].lower())
    data = doubleml.DoubleMLData.from_arrays(x, y, d)
    model = doubleml.DoubleMLIRM(data, DummyRegressor(), DummyClassifier(), score=score)
    theirs = fitted(model, split.folds, ml_g0=expected[0], ml_g1=expected[1], ml_m=split.chance)
    assert_alike(ours, theirs)


def test_an_experiments_effect_and_the_instrument_equal_doublemls():
    frame = worlds.widget(0, 1000)
    x, z = frame.filter(like="pre_").to_numpy(), (frame.arm == "widget").to_numpy(int)
    y, d, share = frame.spend.to_numpy(), frame.used.to_numpy(float), np.full(1000, z.mean())
    trial = Trial(z, np.full(1000, 0.5), x)
    (spent,), (used,) = (trial.adjusted(c, trial.expectation(c)) for c in (y[:, None], d[:, None]))
    effect = effect_in(*trial.levels("spent", lambda: [(spent, np.ones(1000, bool))], [1]), 1)
    given = {"ml_g0": spent.expected[0], "ml_g1": spent.expected[1], "ml_m": share}
    dummies = DummyRegressor(), DummyClassifier()
    model = doubleml.DoubleMLIRM(doubleml.DoubleMLData.from_arrays(x, y, z), *dummies)
    theirs = fitted(model, trial.folds, **given)
    assert effect.value == pytest.approx(theirs.coef[0], abs=1e-6)
    assert effect.se == pytest.approx(theirs.se[0], rel=1e-3)
    data = doubleml.DoubleMLData.from_arrays(x, y, d, z)
    model = doubleml.DoubleMLIIVM(data, *dummies, DummyClassifier())
    theirs = fitted(model, trial.folds, **given, ml_r0=used.expected[0], ml_r1=used.expected[1])
    ours = abkit.impact(frame, treatment="used", outcome="spend", instrument="arm").effects[0]
    assert ours.estimate == pytest.approx(theirs.coef[0], abs=1e-6)
    assert ours.se == pytest.approx(theirs.se[0], rel=1e-3)


def test_econml_gives_the_same_slope_with_the_same_learner_and_folds():
    x, y, d = arrays(binary=False)
    split, _, ours = split_of(Study(d, False, x, learner="linear"), y, "slope")
    learner = Regressor("linear")
    theirs = LinearDML(model_y=learner, model_t=learner, cv=splits(split.folds)).fit(y, d, W=x)
    assert ours.effect.value == pytest.approx(theirs.ate(), abs=1e-6)


def test_clustered_errors_equal_statsmodels():
    random = np.random.default_rng(0)
    cluster = np.repeat(np.arange(40), 10)
    values = random.normal(size=40)[cluster] + random.normal(size=400)
    theirs = sm.OLS(values, np.ones(400)).fit(cov_type="cluster", cov_kwds={"groups": cluster})
    assert Influence.of_mean(values, cluster=cluster).se == pytest.approx(theirs.bse[0])


def test_fitted_models_travel_without_their_data_and_their_chances_are_calibrated():
    frame = worlds.confounded(0, 6000)
    x, d = frame.filter(regex="^x").to_numpy(), frame.action.to_numpy()
    folds = Folds.draw(3000, np.random.default_rng(0))
    fit = CrossFit.of(x[:3000], d[:3000], folds, "boosted", is_chance=True, fewest_trees=15)
    chance = pickle.loads(pickle.dumps(fit)).averaged(x[3000:])
    assert np.array_equal(chance, fit.averaged(x[3000:]))
    for half in chance < 0.5, chance >= 0.5:
        assert chance[half].mean() == pytest.approx(d[3000:][half].mean(), abs=0.04)


def assert_near(effect, low, high):
    assert low - effect.se / 2 <= effect.estimate <= high + effect.se / 2


@pytest.mark.parametrize(
    ("model", "low", "high"), [("partially-linear", 8187, 9247), ("interactive", 7170, 8105)]
)
def test_401k(data, model, low, high):
    covariates = ["age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"]
    roles = {"treatment": "e401", "outcome": "net_tfa", "covariates": covariates}
    result = abkit.impact(data / "causal/sipp1991.parquet", **roles, model=model)
    assert_near(result.effects[0], low, high)
    assert result.effects[-1].estimate == pytest.approx(19_559, abs=2)


@pytest.mark.parametrize("model", ["partially-linear", "interactive"])
def test_the_pennsylvania_bonus(data, model):
    frame = pd.read_parquet(data / "causal/penn_bonus.parquet").eval("weeks = log(inuidur1)")
    covariates = [*frame.loc[:, "q2":"q6"], "female", "black", "othrace", "dep", "agelt35"]
    covariates += ["agegt54", "durable", "lusd", "husd"]
    roles = {"treatment": "tg", "outcome": "weeks", "covariates": covariates}
    effect = abkit.impact(frame, **roles, where="tg in (0, 4)", model=model).effects[0]
    assert_near(effect, -0.085, -0.073)
    assert effect.se == pytest.approx(0.036, abs=0.001)


def test_gains_linear_index(data):
    frame = pd.read_parquet(data / "causal/gain_riverside_simulated.parquet")
    history = frame.assign(mean=frame.filter(like="emp").mean(axis=1)).query("treatment == 1")
    roles = {"outcome": "mean", "surrogates": [f"emp{at}" for at in range(1, 7)], "split": "19,81"}
    result = abkit.long_term(frame, history=history, **roles, learner="linear")
    assert result.effects[0].estimate == pytest.approx(0.0748, abs=5e-5)


def test_job_corps_wrong_signed_forecast_is_never_a_finding(data):
    frame = pd.read_parquet(data / "causal/job_corps.parquet")
    roles = {"outcome": "earny4", "surrogates": ["earnq4", "pworky1", "everwkdy1"]}
    roles |= {"history": frame.query("assignment == 0"), "split": "40,60"}
    early = frame.drop(columns="earny4")
    tested = abkit.long_term(early, **roles, backtests=["earny2", "earny3"])
    second, third = tested.forecasts[0].backtests
    assert (second.status != "passed", third.status) == (True, "failed")
    assert tested.effects[0].estimate is None
    assert "withheld" in tested.render()
    untested = abkit.long_term(early, **roles, learner="linear")
    assert untested.effects[0].estimate == pytest.approx(-12.9, abs=0.05)
    assert "untested, not a finding" in untested.render()


def test_schools_are_clusters_and_gaps_in_covariates_lose_nobody(data):
    frame = pd.read_csv(data / "experiments/bruhn2016.csv")
    roles = {"treatment": "treatment", "outcome": "outcome.test.score"}
    plain = abkit.impact(frame, **roles, cluster="school").effects[0]
    assert (plain.estimate, plain.se) == pytest.approx((4.33, 0.5795), abs=0.01)
    adjusted = abkit.impact(frame, **roles, cluster="school", covariates=list(frame)[3:7])
    assert (adjusted.units, adjusted.effects[0].se > 0.45) == (len(frame), True)
    forgotten = {check.name: check for check in abkit.impact(frame, **roles).checks}
    assert forgotten["hidden_unit"].status == "fail"
    assert "school" in forgotten["hidden_unit"].message

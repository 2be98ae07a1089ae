"""On shards, the whole result is this machine's: exactly, or within the luck of the folds."""

import causal_worlds as worlds
import numpy as np
import pandas as pd
import pytest
from agreement import assert_agree
from causal_agreement import assert_close
from spark_stand_in import use_stand_in

from abkit import InputError, impact, long_term
from abkit.causal import crossfit
from abkit.causal.folds import SAMPLED
from abkit.causal.learner import Model
from abkit.causal.remainder import WIDENED

cluster = pytest.importorskip("abkit.spark.cluster", reason="the spark extra is not installed")

SHARDS = 4
WEEKS = [f"sales_w{week}" for week in range(1, 7)]
ACTION = {"treatment": "action", "outcome": "outcome", "covariates": [f"x{at}" for at in range(5)]}
LINEAR = ACTION | {"learner": "linear", "repeats": 1}
WIDGET = {"treatment": "used", "outcome": "spend", "instrument": "arm"}
PANEL = {"treatment": "discount", "outcome": "spend", "covariates": "state", "time": "month"}
LATER = {"outcome": "later", "surrogates": ["s0", "s1"], "backtests": "middle"}


@pytest.fixture
def sharded(monkeypatch):
    def run(command, frame, shards=SHARDS, **options):
        with monkeypatch.context() as patch:
            run.context = use_stand_in(patch, shards)
            patch.setattr("abkit.tables.columnar.FRAME_PART_ROWS", -(-len(frame) // shards))
            return command(frame, engine="spark", **options)

    return run


@pytest.fixture
def both(sharded):
    return lambda run, frame, **options: (sharded(run, frame, **options), run(frame, **options))


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr("abkit.causal.folds.MOST_SAMPLE_ROWS", 1500)


def plain(frame):
    return frame.filter(regex="^(?!pre_)")


def shops(frame):
    return frame.assign(shop=frame.index % 70)


def pivoted(frame):
    return frame.assign(entry_day=7 * frame[WEEKS].isna().sum(axis=1)).replace({0.0: np.nan})


STRATA = {"strata": ["tier"], "split": [1, 1], "stratum_splits": {"high": [5, 6]}}


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda f: f, {"horizon": 12}),
        (lambda f: f.sort_values(["arm", "sales_w6"]), {}),
        (lambda f: f.assign(arm=f.arm.where(f.index % 3 > 0, "third")), {}),
        (lambda f: f.assign(**f[WEEKS] + 1e4), {"where": "sales_w1 > 10005"}),
        (shops, {"cluster": "shop"}),
        (pivoted, {}),
        (lambda f: f.assign(sales_w1=1e6 + 0.1, sales_w3=f.sales_w3 * 0 + 0.3), {}),
        (lambda f: f.assign(sales_w6=f.sales_w6.where((f.arm == "new") | (f.index < 500))), {}),
        (worlds.as_log, {}),
    ],
)
def test_weekly_effects_without_models_are_exact(both, change, options):
    assert_agree(*both(long_term, change(plain(worlds.weekly(0)[0])), **options))


def test_a_log_with_assignments_is_exact(both):
    log = worlds.as_log(plain(worlds.weekly(0)[0]))
    roster = log.groupby("user_id", as_index=False).agg(arm=("arm", "first"), at=("time", "min"))
    options = {"assignments": roster, "assigned_at": "at", "metrics": ["sales", "any:big"]}
    assert_agree(*both(long_term, log.drop(columns="arm").eval("big = sales > 20"), **options))


def test_tiny_shards_are_exact(sharded):
    frame = plain(worlds.weekly(0, 60, (3, 2), staggered=False)[0])
    assert_agree(sharded(long_term, frame, shards=30), long_term(frame))


@pytest.mark.parametrize("cluster", [None, "shop"])
def test_an_instrument_without_models_is_exact(both, cluster):
    frame = shops(plain(worlds.widget(0, 1500)))
    frame.loc[:20, "spend"] = np.nan
    assert_agree(*both(impact, frame, **WIDGET, cluster=cluster))


@pytest.mark.parametrize("options", [{}, {"cluster": "shop"}])
def test_a_linear_forecast_and_its_back_test_are_exact(both, options):
    experiment, history = (shops(plain(each)) for each in worlds.surrogates(0, 1200, 800))
    experiment.loc[::20, "s0"] = np.nan
    assert_agree(
        *both(long_term, experiment, history=history, **LATER, **options, learner="linear")
    )


def test_a_weekly_back_test_and_one_that_cannot_run_are_exact(both):
    experiment = plain(worlds.weekly(0, 1500, (4, 4, 4, -2, -2, -2))[0])
    history = plain(worlds.weekly(1, 800, (0,) * 6, staggered=False)[0])
    history["later"] = history.sales_w6 + history.index % 7
    experiment, history = (each.eval("twice = 2 * sales_w1") for each in (experiment, history))
    roles = {"outcome": "later", "surrogates": "sales_w1", "backtests": "twice"}
    found, local = both(long_term, experiment, history=history, **roles, learner="linear")
    assert_agree(found, local)
    assert [test.outcome for test in found.forecasts[0].backtests] == ["sales_w2 to sales_w6"]


def test_a_panel_that_fits_the_sample_is_exact(both):
    assert_agree(*both(impact, worlds.panel(0, 300), **PANEL, learner="linear"))


@pytest.mark.parametrize("options", [{"learner": "linear", "spec": STRATA}, {"cluster": "shop"}])
def test_adjusted_weeks_from_a_small_sample(both, small_sample, options):
    frame = shops(worlds.weekly(0, 8000, (3, 2, 1))[0])
    frame["tier"] = np.where(frame.pre_x0 > 0, "high", "low")
    found, local = both(long_term, frame.sort_values("arm"), **options)
    assert_close(found, local)
    assert SAMPLED in found.notes


def test_a_learned_forecast_from_a_small_sample(both, small_sample):
    experiment, history = worlds.surrogates(0, 6000, 1200)
    assert_close(*both(long_term, experiment, history=history, **LATER))


def test_a_large_history_is_sampled_and_its_error_allowed_for(both, small_sample):
    experiment, history = map(plain, worlds.surrogates(0, 6000, 6000))
    found, local = both(long_term, experiment, history=history, **LATER, learner="linear")
    (ours,), (theirs,) = found.forecasts, local.forecasts
    assert ours.history_units == pytest.approx(1500, rel=0.1)
    of_history = [each.index_share_of_variance * each.effect.se**2 for each in (ours, theirs)]
    assert of_history[0] == pytest.approx(4 * of_history[1], rel=0.3)
    assert any("of the 6,000 rows" in note for note in found.notes)


def test_an_adjusted_instrument_from_a_small_sample(both, small_sample):
    assert_close(*both(impact, worlds.widget(0, 8000), **WIDGET))


def straight(seed, units):
    x, *noise = np.random.default_rng(seed).normal(size=(4, units))
    frame = pd.DataFrame({"x4": x, "action": x + noise[0], "before": x + noise[1]})
    return frame.assign(outcome=frame.action + 2 * x + noise[2])


def observed(binary=True, units=4000):
    frame = shops(worlds.confounded(0, units, binary=binary))
    frame["before"] = frame.x4 + np.random.default_rng(1).normal(size=units)
    frame["gappy"] = frame.before.where(frame.index % 9 > 0)
    frame.loc[:30, "outcome"] = np.nan
    return frame


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (observed(), {"placebos": ["before", "gappy"], "repeats": 2}),
        (observed().sort_values("action"), {"estimand": "att", "where": "x4 < 2"}),
        (observed(), {"cluster": "shop", "model": "partially-linear"}),
        (observed().assign(action=lambda f: f.action.map({0: "no", 1: "yes"})), {"unit": "shop"}),
        (observed().assign(user_id=lambda f: f.index // 2).mask(lambda f: f.isin([7])), {}),
        (observed(False), {}),
        (observed(False).eval("action = exp(1.2 * action)"), {}),
        (observed(False).eval("action = exp(1.2 * action)"), {"cluster": "shop"}),
        (observed().eval("outcome = outcome + 900 * (index == 99)"), {}),
    ],
)
def test_observed_actions(both, frame, options):
    assert_close(*both(impact, frame, **LINEAR | options))


@pytest.mark.parametrize("binary", [True, False])
def test_boosted_models_of_a_small_sample_add_their_own_error(sharded, small_sample, binary):
    frame = worlds.confounded(0, 12_000, binary=binary)
    found, local = sharded(impact, frame, **ACTION), impact(frame, **ACTION)
    assert sharded.context.jobs <= 6
    assert found.notes == [SAMPLED, WIDENED]
    assert found.effects[0].estimate == pytest.approx(
        local.effects[0].estimate, abs=found.effects[0].se
    )
    assert 1.2 < found.effects[0].se / local.effects[0].se < 8


def test_models_that_are_nearly_exact_keep_the_precision_of_all_units(both, small_sample):
    frame = straight(0, 20_000)
    assert_close(*both(impact, frame, **LINEAR | {"covariates": "x4"}, placebos="before"))


def test_a_treatment_that_the_sample_hardly_holds_is_measured_on_all_who_had_it(both, small_sample):
    frame = worlds.confounded(0, 30_000).assign(action=lambda f: f.index % 300 == 0)
    found, local = (each.effects[0] for each in both(impact, frame, **LINEAR, estimand="att"))
    assert found.estimate == pytest.approx(local.estimate, abs=local.se / 2)
    assert 0.9 < found.se / local.se < 1.3


def test_groups_and_a_rule_of_a_small_sample_are_judged_on_all_held_out_units(both, small_sample):
    frame = worlds.weekly(0, 8000, (0, 0), staggered=False)[0]
    frame["pre_tier"] = np.where(frame.index % 3 == 0, "gold", "base")
    frame["sales_w2"] += 60 * ((frame.arm == "new") & (frame.pre_tier == "gold"))
    actions = shops(worlds.confounded(0, 8000)).eval("outcome = outcome + 3 * action * x0")
    for pair in (
        both(long_term, frame, cost=30, learner="linear"),
        both(impact, actions, **LINEAR, cost=1, cluster="shop"),
    ):
        ours, theirs = (each.for_whom[0] for each in pair)
        assert ours.validated
        assert ours.rule.share == pytest.approx(theirs.rule.share, abs=0.1)
        assert sum(group.effect.n for group in ours.groups) == pytest.approx(4000, abs=5)
        pairs = [(ours.gap, theirs.gap), (ours.rule.over_nobody, theirs.rule.over_nobody)]
        pairs += [(ours.rule.over_everybody, theirs.rule.over_everybody)]
        for one, other in pairs:  # the held-out halves differ
            assert one.estimate == pytest.approx(other.estimate, abs=3 * other.se)
            assert one.se == pytest.approx(other.se, rel=0.35)


def test_a_large_panel_gives_its_samples_own_interval(both, small_sample):
    found, local = both(impact, worlds.panel(0, 2000), **PANEL, learner="linear")
    assert found.units == pytest.approx(500, rel=0.15)
    assert found.effects[0].se == pytest.approx(2 * local.effects[0].se, rel=0.25)
    assert any("random sample of the units" in note for note in found.notes)


def test_intervals_hold_when_models_see_a_tenth_of_the_units(sharded, monkeypatch):
    monkeypatch.setattr("abkit.causal.folds.MOST_SAMPLE_ROWS", 500)
    z = []
    for seed in range(20):
        effect = sharded(impact, straight(seed, 5000), 2, **LINEAR | {"covariates": "x4"}).effects[
            0
        ]
        z.append((effect.estimate - 1) / effect.se)
    assert 0.65 < np.sqrt(np.mean(np.square(z))) < 1.35


def test_what_reaches_the_driver_does_not_grow_with_the_units(sharded, small_sample, monkeypatch):
    sizes, merged = [], cluster._merged

    def measured(records):
        sizes.append(sum(len(record) for _, record in records))
        return merged(records)

    def largest(command, frame, **options):
        sizes.clear()
        sharded(command, frame, **options)
        return max(sizes)

    monkeypatch.setattr(cluster, "_merged", measured)
    small, large = (
        (
            largest(long_term, worlds.weekly(0, units, (1, 1))[0], learner="linear"),
            largest(impact, worlds.confounded(0, units), **LINEAR),
        )
        for units in (8000, 32_000)
    )
    assert large == pytest.approx(small, rel=0.15)


def weeks(change):
    return long_term, change(worlds.weekly(0, 400)[0]), {}


def actions(change, **options):
    return impact, change(worlds.confounded(0, 600)), LINEAR | options


@pytest.mark.parametrize(
    ("command", "frame", "options"),
    [
        weeks(lambda f: f.head(30)),
        weeks(lambda f: f.assign(sales_w1=f.sales_w1.where(f.index != 399, np.inf))),
        weeks(lambda f: f.replace(0.0, np.nan)),
        actions(lambda f: f.assign(action=f.action.where(f.index > 2, 99))),
        actions(lambda f: f.assign(action=f.index < 5)),
        actions(lambda f: f.assign(action=f.x0 * (f.index < 15))),
        actions(lambda f: f.assign(x4=1 - f.action)),
        actions(lambda f: f.assign(outcome=1.0)),
        actions(lambda f: f.assign(shop=f.index % 4), cluster="shop"),
        actions(lambda f: f.assign(action=f.x0 + f.x1)),
        actions(lambda f: f.assign(same=2.0), placebos="same"),
        actions(lambda f: f.head(300), for_whom=True),
        (impact, worlds.widget(0, 600).eval("used = used or index > 590"), WIDGET),
        (impact, worlds.panel(0, 200).drop(columns="customer_id"), PANEL),
        (
            long_term,
            worlds.surrogates(0, 600)[0],
            LATER | {"history": worlds.surrogates(0, 9, 20)[1]},
        ),
    ],
)
def test_refusals_are_the_same(sharded, command, frame, options):
    with pytest.raises(InputError) as local:
        command(frame, **options)
    with pytest.raises(InputError) as found:
        sharded(command, frame, **options)
    assert str(found.value) == str(local.value)


def test_gaps_that_go_with_the_treatment_fail_though_each_shard_has_one_side(sharded):
    frame = worlds.confounded(0, 1200).sort_values("action")
    frame["outcome"] = frame.outcome.where((frame.action == 1) | (frame.index % 4 > 0))
    checks = sharded(impact, frame, **LINEAR).checks
    assert [check.name for check in checks if check.status == "fail"] == ["missing_values"]


@pytest.mark.parametrize("options", [{"cluster": "shop"}, {"unit": "shop"}, {}])
def test_no_model_scores_a_unit_or_cluster_that_it_saw(sharded, monkeypatch, options):
    """Rows are sorted by treatment, one shard is emptied, and the clusters are pooled."""
    monkeypatch.setattr("abkit.engines.ids.MOST_CLUSTERS", 50)
    frame = shops(worlds.confounded(0, 1400)).sort_values("action", ignore_index=True)
    frame["x4"] = frame.shop if options else frame.x4
    seen, scored, fit, predict = {}, set(), crossfit.fit_model, Model.predict

    def fitted(features, *rest):
        model = fit(features, *rest)
        seen[model.basis.centre.tobytes()] = set(features[:, 4:].flat)
        return model

    def checked(model, features):
        assert not seen[model.basis.centre.tobytes()].intersection(features[:, 4:].flat)
        scored.update(features[:, 4:].flat)
        return predict(model, features)

    monkeypatch.setattr(crossfit, "fit_model", fitted)
    monkeypatch.setattr(Model, "predict", checked)
    sharded(impact, frame.reset_index(), **LINEAR | options, where="index >= 350")
    assert scored == set(frame.x4[350:])

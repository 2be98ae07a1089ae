import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from simulations import Design, SimulationError, history, purchase_log, run_experiment
from simulations.experiment import Experiment
from simulations.history import START_DATE

ARMS = ["oracle", "ptop", "bestsellers", "random", "none"]
DESIGN = Design.of(ARMS, customers=3000, control="none")


@pytest.fixture(scope="module")
def outcome():
    results, effects = run_experiment(DESIGN)
    return results, {(effect["metric"], effect["arm"]): effect for effect in effects}


def test_better_slates_earn_more(outcome):
    _, effects = outcome
    oracle, ptop, bestsellers, random = (effects["sales", arm]["lift"] for arm in ARMS[:4])
    assert 0.1 > oracle > ptop > bestsellers > random


def test_no_widget_has_no_click_rate(outcome):
    results, effects = outcome
    assert not results.loc[results["arm"] == "none", ["impressions", "clicks"]].any(axis=None)
    rate = effects["clicks/impressions", "ptop"]
    assert rate["arm_mean"] > 0
    assert rate["control_mean"] is rate["effect"] is rate["lift"] is None


def test_spend_is_long_tailed_and_only_partly_predictable(outcome):
    results, _ = outcome
    assert results["sales"].skew() > 2
    assert 0.6 < results["sales"].corr(results["pre_sales"]) < 0.85
    assert (results["profit"] < results["sales"]).all()
    assert (results["composite_sales"] / results["sales"]).between(1, 2).all()


def test_frequent_shoppers_enter_first_and_a_week_cut_short_is_empty(outcome):
    results, _ = outcome
    entry = results.groupby("frequency")["entry_day"].mean()
    assert entry["frequent"] < entry["regular"] < entry["occasional"]
    for week in range(1, 5):
        assert (results[f"sales_w{week}"].isna() == (results["pre_days_left"] < 7 * week)).all()
    first = results[results["entry_day"] == START_DATE]
    assert first.filter(like="sales_w").sum(axis=1).tolist() == pytest.approx(first["sales"])


def test_truth_is_what_giving_everyone_each_arm_would_show():
    design = Design.of(["random", "ptop"], customers=300, weeks=2)
    everyone = {
        arm: run_experiment(replace(design, shares=dict.fromkeys(design.shares, 0) | {arm: 1}))[0]
        for arm in design.policies
    }
    means = {arm: frame.mean(numeric_only=True) for arm, frame in everyone.items()}
    results, effects = run_experiment(design)
    for mean in means.values():
        mean["clicks/impressions"] = mean["clicks"] / mean["impressions"]
    for effect in effects:
        treated, control = (means[arm][effect["metric"]] for arm in ("random", "ptop"))
        assert effect["effect"] == pytest.approx(treated - control)
        assert effect["lift"] == pytest.approx(treated / control - 1)
    for arm, observed in results.groupby("arm"):
        assert_frame_equal(observed, everyone[arm].loc[observed.index])
    before = [frame.filter(regex="^pre_|frequency|channel") for frame in everyone.values()]
    assert_frame_equal(*before)


def test_covariates_agree_with_the_purchase_log(outcome):
    results = outcome[0].set_index("customer_id")
    log = purchase_log(200, DESIGN.seed)
    assert log["time"].max() < START_DATE
    ages = (START_DATE - log["time"]).dt.days
    expected = (
        log.assign(age=ages, recent=ages.where(ages <= 28))
        .groupby("customer_id")
        .agg(
            pre_orders=("recent", "nunique"),
            pre_orders_16w=("age", "nunique"),
            pre_categories=("item_id", "nunique"),
            pre_days_since_order=("age", "min"),
        )
    )
    assert_frame_equal(results.loc[expected.index, expected.columns], expected)


@pytest.mark.parametrize("policy", ["ptop", "random"])
def test_the_same_policy_twice_has_no_effect(policy):
    results, effects = run_experiment(Design.of([policy, policy], customers=100, weeks=1))
    assert set(results["arm"]) == {policy, f"{policy}_2"}
    assert [(effect["effect"], effect["lift"]) for effect in effects] == [(0, 0)] * 5


@pytest.mark.parametrize("design", [{"horizon": 3}, {"randomise": "visit"}])
def test_results_do_not_depend_on_the_cohort_size(monkeypatch, design):
    design = Design.of(["random", "ptop"], customers=101, weeks=2, scenario="grows", **design)
    tables = ["results", "events", *["history"] * bool(design.horizon)]
    whole = Experiment(design)
    frames = whole.frames(*tables)
    monkeypatch.setattr(history, "COHORT_CELLS", 280 * 50)
    in_cohorts = Experiment(design)
    for name, frame in in_cohorts.frames(*tables).items():
        assert_frame_equal(frame, frames[name], check_exact=True)
    assert in_cohorts.truth.document() == whole.truth.document()


def test_fitted_policies_serve_the_same_after_a_journey_to_another_process():
    def spread(work, cohorts, report):
        return (pickle.loads(pickle.dumps(work))(cohort) for cohort in cohorts)

    arms = ["ptop", "recency", "tifuknn", "mf", "bestsellers", "random"]
    here, there = (Experiment(Design.of(arms, customers=40, weeks=1)) for _ in range(2))
    [(_, expected)], [(_, events)] = here.parts(["events"]), there.parts(["events"], spread)
    assert_frame_equal(events, expected, check_exact=True)
    assert there.truth.document() == here.truth.document()


def test_truth_by_week_and_segment_is_what_giving_everyone_each_arm_would_show():
    design = Design.of(["random", "none"], customers=300, weeks=3, scenario="grows", horizon=5)
    experiments = [
        Experiment(replace(design, shares={"random": share, "none": 1 - share})) for share in (1, 0)
    ]
    treated, control = (each.frames("results", "events", "history") for each in experiments)
    numbers = control["results"].select_dtypes("number")
    gains, truth = treated["results"][numbers.columns] - numbers, experiments[0].truth.document()
    for key, rows in [
        ("by_week", slice(None)),
        ("by_week_fixed_cohort", numbers.pre_days_left >= 14),
    ]:
        assert len(truth[key]) == (9 if key == "by_week" else 6)
        for each in truth[key]:
            column = gains.loc[rows, f"{each['metric']}_w{each['week']}"]
            assert (each["effect"], each["customers"]) == pytest.approx(
                (column.mean(), column.count())
            )
    for each in (each for each in truth["by_segment"] if each["metric"] == "sales"):
        is_in = control["results"][each["segment"]] == each["level"]
        assert each["effect"] == pytest.approx(gains.loc[is_in, "sales"].mean())
    events = control["events"]
    weeks = events.groupby((events["time"] - pd.Timestamp(START_DATE)).dt.days // 7)["sales"].sum()
    calendar = [e["control_mean"] for e in truth["by_calendar_week"] if e["metric"] == "sales"]
    assert calendar == pytest.approx(weeks.to_numpy() / 300)
    for branch in ("stays_on", "stops"):
        effects = {each["metric"]: each["effect"] for each in truth["horizon"][branch]}
        assert effects["sales"] == pytest.approx(gains["sales"].mean() + effects["later_sales"])

    earlier = control["history"]
    assert set(earlier) == {*control["results"], "later_sales", "later_profit", "later_orders"}
    assert set(earlier["arm"]) == {"none"}
    assert not np.isin(earlier["customer_id"], numbers["customer_id"]).any()
    assert earlier["later_sales"].corr(earlier["sales"]) > 0.4


def test_without_carry_over_a_visit_has_the_outcome_that_its_arm_would_always_give():
    design = Design.of(["bestsellers", "none"], customers=300, weeks=2, scenario="lasts")
    mixed, effects = run_experiment(replace(design, randomise="visit"))
    assert (mixed.groupby("customer_id")["arm"].nunique() == 2).mean() > 0.3
    sales = {}
    for arm in design.policies:
        shares = dict.fromkeys(design.shares, 0) | {arm: 1}
        sales[arm] = Experiment(replace(design, shares=shares)).frames("events")["events"]["sales"]
    assert mixed["sales"].equals(sales["none"].where(mixed["arm"] == "none", sales["bestsellers"]))
    assert effects[0]["effect"] == pytest.approx((sales["bestsellers"] - sales["none"]).mean())


def test_no_effect_means_none_on_any_metric():
    _, effects = run_experiment(
        Design.of(["oracle", "random"], customers=200, scenario="no-effect")
    )
    assert [effect["effect"] for effect in effects] == [0] * 5


@pytest.mark.parametrize(
    ("arms", "control"), [(["ptop", "random"], "ptop"), (["random", "none"], "none")]
)
def test_the_control_is_ptop_or_else_the_last_arm(arms, control):
    assert Design.of(arms, customers=10).control == control


def test_an_unknown_policy_is_refused():
    with pytest.raises(SimulationError, match="psychic"):
        Design.of(["psychic", "ptop"], customers=10)


def test_counting_policies_need_neither_torch_nor_abkit():
    script = (
        "import sys; from simulations import Design, run_experiment;"
        "run_experiment(Design.of(['ptop', 'bestsellers', 'random', 'none'], customers=10));"
        "print({'torch', 'abkit', 'rich'} & set(sys.modules))"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.strip() == "set()"

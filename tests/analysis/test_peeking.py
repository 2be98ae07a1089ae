"""Looking more than once, and what an open verdict says."""

import numpy as np
import pandas as pd
import pytest
from benchmarks import checks_over_looks, peeking
from experiments import shoppers, two_arms
from scipy import stats

from abkit import InputError, analyze, digits

PLAN = {"looks": {"at": [7, 14, 21]}}


def summary(z, n=10_000, metric="sales"):
    """An effect of z standard errors, which are 1.41% at 10,000 units an arm."""
    means = [10, 10 + z * np.sqrt(200 / n)]
    return pd.DataFrame(
        {"arm": ["control", "new"], "metric": metric, "n": n, "mean": means, "sd": 10}
    )


def verdict(frame, **options):
    return analyze(frame, **options).decision[0].verdict


@pytest.mark.parametrize("cohort", ["new", "returning", "fixed, alike"])
def test_sixty_looks_keep_false_positives_down(cohort):
    random = np.random.default_rng(0)
    peeking.check_against_analyze(*peeking.totals(cohort, random))
    runs = [peeking.moments(*peeking.totals(cohort, random)) for _ in range(150)]
    p, information, _ = peeking.inference(*map(np.array, zip(*runs, strict=True)), 0.0)
    rates = {k: v.any(axis=1).mean() for k, v in peeking.crossings(p, information, 0.1).items()}
    assert rates["daily, plain"] > 0.2
    assert max(rates["sequential"], rates["tuned"]) <= 0.05
    assert rates["4 looks"] < 0.09


def test_the_verdict_follows_the_way_of_looking():
    assert verdict(summary(2.5)) == "ship"
    assert verdict(summary(2.5), sequential=True) == "inconclusive"
    assert verdict(summary(3.2), sequential=True) == "inconclusive"
    assert verdict(summary(3.2), sequential=True, planned_lift=0.04) == "ship"
    assert verdict(summary(-4), sequential=True) == "do_not_ship"
    early, last = (analyze(summary(2.5), spec=PLAN, look=look) for look in (1, 3))
    assert "Go on to look 2 of 3." in early.decision[0].reasons
    assert last.decision[0].verdict == "ship"
    assert "Look 3 of 3" in last.render()


@pytest.mark.parametrize("options", [{"sequential": True}, {"spec": PLAN, "look": 2}])
def test_p_values_and_intervals_agree_over_several_metrics(options):
    frame = pd.concat(summary(z, metric=f"m{z:.2f}") for z in np.linspace(2, 5, 25))
    effects = analyze(frame, **options).effects
    for block in ("adjusted", "corrected"):
        found = [getattr(effect, block) for effect in effects]
        wins = [each.p_value < 0.05 for each in found]
        assert wins == [e.ci[0] > 0 for e in found] == [e.lift_ci[0] > 0 for e in found]
        assert 0 < sum(wins) < len(wins)


def test_cumulative_bounds_are_the_sequential_ones_whatever_days_follow():
    frame = shoppers(1500).assign(day=lambda frame: frame.user_id % 6)
    periods = analyze(frame, metrics="sales", time="day").timeline.periods
    then = analyze(frame[frame.day <= 2], metrics="sales", adjust="none", sequential=True)
    assert periods[2].cumulative[0].corrected.ci == pytest.approx(then.effects[0].corrected.ci)


def test_segments_are_always_valid_too():
    once, always = (
        analyze(shoppers(), metrics="sales", segments="country", sequential=each).segments[0]
        for each in (False, True)
    )
    assert always.levels["DE"][0].corrected.ci[1] > once.levels["DE"][0].corrected.ci[1]
    assert always.differences[0].p_value > once.differences[0].p_value


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spec": PLAN}, "--look, from 1 to 3"),
        ({"spec": PLAN, "look": 4}, "from 1 to 3"),
        ({"look": 1}, "needs a plan"),
        ({"spec": PLAN, "sequential": True}, "Keep one"),
        ({"spec": {"looks": {"at": [14, 7]}}}, "later than the one before"),
        ({"spec": {"looks": {"at": [7, 14], "information": [1]}}}, "one value for each"),
        ({"planned_lift": 2}, "planned_lift"),
    ],
)
def test_a_wrong_plan_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        analyze(summary(1), **options)


def test_an_open_verdict_says_what_is_ruled_out_and_what_would_settle_it():
    result = analyze(summary(1.4))
    effect, reasons = result.effects[0], " ".join(result.decision[0].reasons)
    low, high = (digits.percent(end, effect.corrected.lift_ci) for end in effect.corrected.lift_ci)
    assert f"below {low} and above {high} are ruled out" in reasons
    assert f"{effect.to_settle.more_units:,} more units" in reasons
    growth = 1 + effect.to_settle.more_units / 20_000
    assert stats.norm.sf(1.96 - 1.4 * np.sqrt(growth)) == pytest.approx(0.8, abs=0.01)
    assert analyze(summary(1.4), sequential=True).effects[0].to_settle.more_units > 150_000
    planned = analyze(summary(0.1), planned_lift=0.02).effects[0].to_settle
    assert (planned.basis, planned.more_units) == ("planned", pytest.approx(58_500, rel=0.02))
    assert analyze(summary(0)).effects[0].to_settle.basis == "halved"
    assert analyze(summary(3)).effects[0].to_settle is None


def test_an_open_guardrail_says_what_would_rule_out_its_margin():
    frame = pd.concat([summary(5), summary(0, metric="visits")])
    result = analyze(frame, primary="sales", guardrails="visits", margin=0.02)
    assert result.decision[0].verdict == "inconclusive"
    assert result.effect("visits").to_settle.more_units == pytest.approx(58_500, rel=0.02)
    assert "settle visits" in " ".join(result.decision[0].reasons)
    unbounded = analyze(frame, primary="sales", guardrails="visits").decision[0]
    assert "-2.7% is not ruled out" in unbounded.reasons[1]


@pytest.mark.parametrize("new", [[0, 900], [5, 5], [5.5, 4.5, 7]])
@pytest.mark.parametrize("options", [{"sequential": True}, {"spec": PLAN, "look": 1}])
def test_a_first_look_at_almost_nothing_is_open_and_finite(new, options):
    result = analyze(two_arms([5, 5.001, 5], new), prior="asos", **options)
    assert result.decision[0].verdict == "inconclusive"
    assert np.isfinite(result.effects[0].corrected.ci).all()
    assert "Inconclusive" in result.render()


@pytest.mark.parametrize("options", [{"sequential": True}, {"spec": PLAN, "look": 3}])
def test_over_several_looks_a_check_needs_more_evidence_to_fail(options):
    slight, gross = (summary(6).assign(n=[10_000, n]) for n in (10_490, 10_800))  # z of 3.4, 5.5
    assert verdict(slight) == verdict(gross, **options) == "invalid"
    result = analyze(slight, **options)
    assert (result.checks[0].status, result.decision[0].verdict) == ("warn", "ship")
    assert "sample ratio" in result.decision[0].reasons[-1]
    assert verdict(summary(0, 7), split="control=1,new=1,lost=1.5", **options) == "invalid"


def test_daily_checks_keep_false_alarms_to_their_promise():
    rates = checks_over_looks.invalid_rates(np.random.default_rng(0), 2000)
    assert rates["daily, plain"] > 0.01
    assert max(rates["one look"], rates["sequential"], rates["4 looks"]) <= 0.005

"""Plans from logs, in which customers return."""

import numpy as np
import pandas as pd
import pytest

import abkit
from abkit.planning.weeks import Log

START = pd.Timestamp("2024-01-01")


@pytest.fixture(scope="module")
def log():
    """Twelve weeks of orders, with the week of each."""
    random = np.random.default_rng(0)
    who = np.repeat(np.arange(20_000), random.poisson(12 * random.gamma(0.6, 0.4, 20_000)))
    days = random.uniform(0, 84, len(who))
    time = START + pd.to_timedelta(days, "D")
    spend = random.gamma(3, 8, len(who))
    return pd.DataFrame({"customer_id": who, "time": time, "spend": spend, "week": days // 7})


def after(data, weeks=None, primary="spend", **asked):
    return abkit.power(data, weeks=weeks, primary=primary, **asked).plan().given


def assert_alike(ours, theirs):
    assert ours.units == theirs.units
    assert ours.detectable_effect == pytest.approx(theirs.detectable_effect, rel=1e-6)


def totals(log):
    return log.groupby("customer_id").spend.sum()


def test_two_weeks_are_the_last_two_rolled_up(log):
    table = totals(log[log.week >= 10]).reset_index()
    assert_alike(after(log, 2, cap="p95"), after(table, cap="p95"))


def test_earlier_weeks_become_the_covariate(log):
    table = totals(log[log.week >= 10]).to_frame()
    table["pre_spend"] = totals(log[log.week.between(7, 9)])
    ours = after(log, 2, pre_weeks=3)
    assert_alike(ours, after(table.fillna(0)))
    assert ours.detectable_lift < after(log, 2).detectable_lift


def test_assigned_customers_count_though_they_buy_nothing(log):
    roster = pd.DataFrame(
        {"customer_id": range(20_000), "assigned_at": START + pd.Timedelta("63D")}
    )
    table = pd.DataFrame(index=roster.customer_id)
    table["spend"], table["pre_spend"] = totals(log[log.week == 9]), totals(log[log.week < 9])
    assert_alike(after(log, 1, assignments=roster), after(table.fillna(0)))


@pytest.mark.parametrize("primary", ["spend", "mean:spend", "any:large"])
def test_a_short_log_foretells_a_long_one(log, primary):
    log = log.assign(large=log.spend > 40)
    ours, real = after(log[log.week < 4], 12, primary), after(log, 12, primary)
    assert (ours.extrapolated, real.extrapolated) == (True, False)
    assert ours.units == pytest.approx(real.units, rel=0.15)
    assert ours.detectable_lift == pytest.approx(real.detectable_lift, rel=0.1)


def test_weeks_needed_are_the_first_with_the_power(log):
    plan = abkit.power(log, primary="spend", lift=0.05).plan()
    assert plan.needed.power >= 0.8 > after(log, plan.needed.weeks - 1, lift=0.05).power
    assert plan.curve[3].units < 3 * plan.curve[0].units


def test_a_lift_out_of_reach_is_given_no_weeks(log):
    plan = abkit.power(log[log.week < 2], primary="spend", lift=0.01).plan()
    assert plan.needed is None
    assert "out of reach in 8 weeks" in plan.cautions[0]
    assert "times the traffic) to end in week 2" in plan.cautions[0]


def test_only_the_lengths_that_a_plan_shows_are_rolled_up(log, monkeypatch):
    stretches, stretch = {}, Log.stretch
    monkeypatch.setattr(Log, "stretch", lambda self, n: stretches.setdefault(n, stretch(self, n)))
    plan = abkit.power(log, primary="spend", lift=0.5).plan()
    assert sorted(stretches) == [1, 2, 3, 4, 6, 8, 12]
    assert [size.units for size in plan.curve] == [
        stretches[size.weeks].present.sum() for size in plan.curve
    ]


def test_stray_and_missing_times_do_not_stretch_the_log(log):
    short = log[log.week < 3]
    strays = short[:2].assign(time=[pd.Timestamp("1970-01-01"), pd.NaT])
    assert_alike(after(pd.concat([short, strays])), after(short))


def test_a_log_with_a_hole_is_not_extrapolated(log):
    result = abkit.power(log[log.week.isin([0, 3])], primary="spend")
    assert not any(size.extrapolated for size in result.plan().curve)
    assert "2 of those weeks have no events" in result.notes[-1]


def test_a_spreadsheets_day_counts_are_dates(log):
    short = log[log.week < 2]
    assert_alike(
        after(short.assign(time=45_292 + (short.time - START).dt.days), 1), after(short, 1)
    )


def test_dates_of_entry_give_the_traffic():
    random = np.random.default_rng(0)
    dates = START + pd.to_timedelta(np.arange(2800) // 100, "D")
    table = pd.DataFrame(
        {"user_id": range(2800), "date": dates, "spend": random.normal(9, 3, 2800)}
    )
    size = abkit.power(table, lift=0.028).plan().needed
    assert (size.weeks, size.extrapolated) == (np.ceil(size.units / 700), True)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"weeks": 30}, "8 weeks at most"),
        ({"pre_weeks": 2}, "3 weeks or more"),
        ({"units_per_week": 100}, "--traffic"),
    ],
)
def test_what_a_log_cannot_tell_is_refused(log, asked, message):
    with pytest.raises(abkit.InputError, match=message):
        after(log[log.week < 2], **asked)

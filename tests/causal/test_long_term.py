import json

import causal_worlds as worlds
import msgspec
import numpy as np
import pandas as pd
import pytest

import abkit
from abkit import InputError
from abkit.causal.results import LongTerm

WEEKS = [f"sales_w{week}" for week in range(1, 7)]


def trend_of(frame, **options):
    return abkit.long_term(frame, learner="linear", **options).trends[0]


def estimates(series):
    return [each.estimate for each in series]


@pytest.mark.parametrize(
    ("effects", "as_lift", "reading", "reverses"),
    [
        ((2,) * 6, False, "sustained", False),
        ((0.2,) * 6, True, "sustained", False),
        ((-2,) * 6, False, "sustained", False),
        ((3, 2, 1.3, 0.8, 0.5, 0.3), False, "fading", False),
        ((-3, -2, -1.3, -0.8, -0.5, -0.3), False, "fading", False),
        ((0, 0.5, 1, 2, 3, 4), False, "growing", False),
        ((2, 1, 0, -1, -2, -3), False, "fading", True),
        ((0,) * 6, False, "unclear", False),
    ],
)
def test_readings(effects, as_lift, reading, reverses):
    trend = trend_of(worlds.weekly(0, 12_000, effects, as_lift=as_lift)[0])
    assert (trend.reading, trend.reversed) == (reading, reverses)


def test_frequent_shoppers_who_enter_first_do_not_fake_growth():
    frame = worlds.weekly(0, 20_000, (2,) * 6, staggered=False)[0]
    late = frame.pre_x0 < 0.5
    frame.loc[late, WEEKS[3:]] = np.nan
    trend = trend_of(frame.drop(columns="sales_w1"))
    assert trend.everyone[-1].ci[0] > trend.everyone[0].ci[1]
    assert trend.reading == "sustained"
    assert {week.n for week in trend.weekly} == {(~late).sum()}


def test_intervals_and_bands_cover():
    truth = worlds.weekly(999, 400_000, staggered=False)[1].mean().to_numpy()
    totals, bands = [], []
    for seed in range(80):
        trend = trend_of(worlds.weekly(seed, 400, staggered=False)[0])
        totals.append(abs(trend.cumulative[-1].estimate - truth.sum()) / trend.cumulative[-1].se)
        low, high = np.array([week.band for week in trend.weekly]).T
        bands.append(np.all((low <= truth) & (truth <= high)))
    assert 0.8 < np.sqrt(np.mean(np.square(totals))) < 1.2
    assert np.mean(bands) > 0.87


def test_without_covariates_an_effect_is_the_difference_of_means():
    frame = worlds.weekly(0, staggered=False)[0][["arm", *WEEKS]]
    means = frame.groupby("arm").mean().diff().iloc[1]
    trend = trend_of(frame)
    assert estimates(trend.weekly) == pytest.approx(means.tolist())
    assert estimates(trend.cumulative) == pytest.approx(means.cumsum().tolist())
    assert estimates(trend_of(frame.assign(**frame[WEEKS] + 1e9)).weekly) == pytest.approx(
        means.tolist(), abs=1e-5
    )


def test_a_growing_harm_is_not_headlined_as_growth():
    frame = worlds.weekly(0, 4000, (0, -1, -2, -3, -4, -5))[0]
    assert "negative and growing" in abkit.long_term(frame, learner="linear").render()


def test_rounding_is_no_trend():
    frame = worlds.weekly(0, 900)[0]
    same = (frame.arm == "new") & (frame.index % 20 == 0)
    assert trend_of(frame.assign(**dict.fromkeys(WEEKS, same))).reading == "sustained"
    assert trend_of(frame.assign(**dict.fromkeys(WEEKS, 0.04))).cumulative[-1].p_value == 1


def test_a_log_gives_the_weekly_columns_result_and_keeps_quiet_weeks_as_zeros():
    frame = worlds.weekly(0)[0][["arm", *WEEKS]]
    wide, log = trend_of(frame), worlds.as_log(frame)
    stray = log.head(1).assign(time=pd.Timestamp("2024-09-01"), sales=0.0)
    for each in log, pd.concat([log, stray]):
        trend = trend_of(each)
        assert estimates(trend.weekly) == pytest.approx(estimates(wide.weekly))
        assert [week.n for week in trend.everyone] == [week.n for week in wide.everyone]


def test_a_row_for_each_unit_and_week():
    frame = worlds.weekly(0, staggered=False)[0][["arm", *WEEKS]]
    long = frame.assign(user_id=frame.index).melt(["user_id", "arm"], WEEKS, "week", "sales")
    long["week"] = long.week.str[-1].astype(int)
    expected = pytest.approx(estimates(trend_of(frame).weekly))
    assert estimates(trend_of(long).weekly) == expected
    dated = long.assign(week=pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * long.week, "D"))
    assert estimates(trend_of(dated, time="week").weekly) == expected


def test_empty_cells_for_quiet_weeks_are_never_taken_as_unobserved():
    frame = worlds.weekly(0)[0]
    pivoted = frame.replace(0.0, np.nan)
    with pytest.raises(InputError, match="--empty zero"):
        trend_of(pivoted)
    pivoted["entry_day"] = 7 * frame[WEEKS].isna().sum(axis=1)
    expected = pytest.approx(estimates(trend_of(frame).weekly))
    assert estimates(trend_of(pivoted).weekly) == expected
    pivoted["entry_day"] = pd.Timestamp("2025-09-01") + pd.to_timedelta(pivoted.entry_day, "D")
    assert estimates(trend_of(pivoted).weekly) == expected


def test_leavers_left_empty_in_one_arm_fail_a_check_and_void_the_reading():
    frame = worlds.weekly(0, 4000, (3,) * 6, staggered=False)[0]
    frame.loc[(frame.arm == "new") & (frame.pre_x0 < -1), WEEKS[2:]] = np.nan
    result = abkit.long_term(frame, learner="linear")
    assert [each.name for each in result.checks if each.status == "fail"] == ["missing_values"]
    assert result.trends[0].reading == "unclear"
    assert all("cannot be trusted" in each.caution for each in result.effects)


def test_chances_that_differ_by_stratum_are_weighted():
    frame = worlds.weekly(0, 12_000, (0,) * 6, staggered=False)[0]
    frame["tier"] = np.where(frame.pre_x0 > 0, "high", "low")
    dropped = (frame.tier == "high") & (frame.arm == "control") & (frame.index % 4 > 0)
    spec = {"strata": ["tier"], "split": [1, 1], "stratum_splits": {"high": [1, 4]}}
    total = trend_of(frame.loc[~dropped, ["arm", "tier", *WEEKS]], spec=spec).cumulative[-1]
    assert total.ci[0] < 0 < total.ci[1]


def test_copies_of_a_unit_in_a_cluster_add_no_precision():
    frame = worlds.weekly(0, 600, staggered=False)[0].assign(shop=range(600))
    alone = trend_of(frame).cumulative[-1].se
    assert trend_of(pd.concat([frame] * 4), cluster="shop").cumulative[-1].se == pytest.approx(
        alone, rel=0.05
    )


def test_leaving_it_on_is_a_range_that_holds_a_lasting_effect():
    frame, truth = worlds.weekly(0, 6000, (2,) * 6, staggered=False)
    result = abkit.long_term(frame, horizon=16)
    future = result.trends[0].left_on
    assert future.range[0] < 10 * truth[6].mean() < future.range[1]
    assert "an extrapolation" in result.render()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f.drop(columns="sales_w3"), {}, "no week 3"),
        (lambda f: f.drop(columns=WEEKS).assign(sales=1.0), {}, "no weekly columns"),
        (lambda f: f.head(30), {}, "Each arm needs 20"),
        (lambda f: f.assign(sales_w2=np.inf), {}, "infinity"),
        (lambda f: f, {"metrics": "sale"}, "Did you mean 'sales'"),
        (lambda f: f, {"horizon": 4}, "must lie after"),
        (lambda f: f, {"surrogates": "sales_w1"}, "--history"),
        (worlds.as_log, {"metrics": "sales/sales"}, "ratio or a quantile"),
    ],
)
def test_refusals(change, options, message):
    with pytest.raises(InputError, match=message):
        trend_of(change(worlds.weekly(0, 400)[0]), **options)


def test_the_command_and_its_json_which_renders_without_the_data(command, tmp_path):
    frame = worlds.weekly(0)[0].replace({"arm": {"new": "<script>"}})
    frame.to_csv(tmp_path / "weeks.csv", sep=";", decimal=",", index=False)
    done = command(
        "long-term", "weeks.csv", "--horizon", 9, "--learner", "linear", "--format", "json"
    )
    assert json.loads(done.stdout)["effects"][0]["estimand"] == "cumulative"
    result = msgspec.json.decode(done.stdout, type=LongTerm)
    assert estimates(result.trends[0].weekly) == pytest.approx(estimates(trend_of(frame).weekly))
    page = result.render("html")
    assert "<svg" in page
    assert "<script>" not in page
    assert len(result.to_pandas()) == len(result.effects)

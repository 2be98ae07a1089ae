import causal_worlds as worlds
import msgspec
import numpy as np
import pytest
import statsmodels.formula.api as smf

import abkit
from abkit import InputError
from abkit.causal.results import LongTerm


def forecast(experiment, history, **options):
    roles = {"outcome": "later", "surrogates": ["s0", "s1"]} | options
    return abkit.long_term(experiment, history=history, **roles)


def test_a_linear_index_and_both_parts_of_its_error_equal_least_squares():
    experiment, history = (
        each.filter(regex="^(?!pre_)") for each in worlds.surrogates(0, 4000, 200)
    )
    fit = smf.ols("later ~ s0 + s1", history).fit(cov_type="HC2")
    arms = experiment.assign(index=fit.predict(experiment)).groupby("arm")
    shift = arms.mean().diff().iloc[1]
    moved = shift[["s0", "s1"]]
    of_index = moved @ fit.cov_params().loc[moved.index, moved.index] @ moved
    variance = (arms["index"].var(ddof=0) / arms.size()).sum() + of_index
    found = forecast(experiment, history, learner="linear").forecasts[0]
    assert found.effect.estimate == pytest.approx(shift["index"])
    assert found.effect.se == pytest.approx(np.sqrt(variance), rel=1e-3)
    assert found.index_share_of_variance == pytest.approx(of_index / variance, rel=1e-2)


@pytest.mark.parametrize("past", [50, 100])
def test_intervals_hold_the_error_of_a_small_history(past):
    tables = (worlds.surrogates(seed, 500, past) for seed in range(40))
    found = [
        forecast(*(each.filter(regex="^(?!pre_)") for each in pair)).effects[0] for pair in tables
    ]
    z = [(each.estimate - worlds.SURROGATE_EFFECT) / each.se for each in found]
    assert 0.7 < np.sqrt(np.mean(np.square(z))) < 1.3


def test_a_forecast_is_a_finding_only_after_a_back_test_that_passes():
    tables = worlds.surrogates(0, 4000, 3000)
    passed = forecast(*tables, backtests="middle", direct_effects=[-1])
    found = passed.forecasts[0]
    assert (found.status, found.effect.caution) == ("backtested", None)
    assert found.effect.ci[0] < worlds.SURROGATE_EFFECT < found.effect.ci[1]
    assert found.direct_effects[0].estimate == pytest.approx(found.effect.estimate - 1)
    assert "not of leaving the change on" in " ".join(passed.render().split())
    again = msgspec.json.decode(passed.render("json"), type=LongTerm)
    assert again.render("html") == passed.render("html")
    strict = forecast(*tables, backtests="middle", margin=0.01, learner="linear").forecasts[0]
    assert (strict.status, strict.backtests[0].status) == ("untested", "uninformative")
    assert "untested assumption" in strict.effect.caution


def test_a_direct_effect_fails_the_back_test_and_no_format_has_the_number():
    result = forecast(*worlds.surrogates(0, direct=-1), backtests="middle")
    found = result.forecasts[0]
    assert (found.status, found.effect.ci, found.direct_effects) == ("withheld", None, [])
    assert found.backtests[0].difference.estimate == pytest.approx(-1, abs=0.15)
    assert result.to_pandas().estimate.isna().all()


@pytest.mark.parametrize(
    ("weeks", "tested"), [(2, "sales_w3 to sales_w6"), (6, "sales_w4 to sales_w6")]
)
def test_weekly_outcomes_are_back_tested_unasked(weeks, tested):
    experiment = worlds.weekly(0, 5000, (4, 4, 4, -2, -2, -2), staggered=False)[0]
    history = worlds.weekly(1, 3000, (0,) * 6, staggered=False)[0]
    history["later"] = history.sales_w6 + history.index % 7
    surrogates = [f"sales_w{week + 1}" for week in range(weeks)]
    found = forecast(experiment, history, surrogates=surrogates, learner="linear").forecasts[0]
    assert [(test.outcome, test.status) for test in found.backtests] == [(tested, "failed")]


def test_a_total_is_back_tested_through_its_weeks():
    tables = (worlds.weekly(seed, 2000, (0,) * 4, staggered=False)[0] for seed in (0, 1))
    experiment, history = (each.assign(sales=each.filter(like="_w").sum(axis=1)) for each in tables)
    history["later"] = history.sales_w4 + history.index % 7
    (test,) = (
        forecast(experiment, history, surrogates="sales", learner="linear").forecasts[0].backtests
    )
    assert (test.surrogates, test.status) == (["sales_w1", "sales_w2"], "uninformative")


def test_a_failed_back_test_on_the_outcome_itself_does_not_show_the_forecast():
    tables = (each.assign(later=each.middle) for each in worlds.surrogates(0, direct=-1))
    result = forecast(*tables, learner="linear")
    (test,) = result.forecasts[0].backtests
    assert (test.status, test.forecast.estimate, test.forecast.ci) == ("failed", None, None)
    assert "| withheld |" in result.render("markdown")


def test_an_outcome_that_the_surrogates_settle_passes_no_back_test():
    tables = (each.assign(total=each.s0 + each.s1) for each in worlds.surrogates(0, 600, 600))
    found = forecast(*tables, backtests="total").forecasts[0]
    assert (found.status, found.backtests) == ("untested", [])


def test_a_rare_surrogate_in_cents_is_refused_and_one_in_another_currency_warns():
    experiment, history = (
        each.assign(s0=np.exp(each.s0 / 2) * (each.index % 25 == 0))
        for each in worlds.surrogates(0, 4000, 4000)
    )
    with pytest.raises(InputError, match="same units"):
        forecast(experiment, history.assign(s0=100 * history.s0), learner="linear")
    checks = forecast(experiment, history.assign(s1=2 * history.s1), learner="linear").checks
    assert "history_scale" in [check.name for check in checks]


def test_gaps_in_a_surrogate_of_one_table_leave_those_units_out():
    experiment, history = worlds.surrogates(0)

    def estimate(*tables):
        return forecast(*tables, learner="linear").effects[0].estimate

    gappy = history.assign(s0=history.s0.where(history.index % 2 == 0))
    assert estimate(experiment, gappy) == pytest.approx(estimate(experiment, gappy.dropna()))
    gappy = experiment.assign(s0=experiment.s0.where(experiment.index % 12 > 0))
    assert estimate(gappy, history) == pytest.approx(estimate(gappy.dropna(), history), abs=0.01)
    with pytest.raises(InputError, match="empty for 50%"):
        estimate(experiment.assign(s0=experiment.s0.where(experiment.index % 2 > 0)), history)


def test_a_history_of_a_few_clusters_is_refused():
    tables = (
        each.assign(store=each.index % n)
        for each, n in zip(worlds.surrogates(0), (99, 3), strict=True)
    )
    with pytest.raises(InputError, match="3 clusters"):
        forecast(*tables, cluster="store", learner="linear")


def test_categories_and_huge_values_line_up_between_the_tables():
    tables = [
        each.assign(pre_tier=np.where(each.pre_x1 > 0, "gold", "base"))
        for each in worlds.surrogates(0)
    ]
    clean = forecast(*tables, learner="linear").effects[0]
    experiment, history = (
        each.assign(pre_x0=each.pre_x0 + 1e9, s1=each.s1 + 1e9) for each in tables
    )
    history["pre_tier"] = history.pre_tier.str.upper()
    found = forecast(experiment, history, learner="linear").effects[0]
    assert (found.estimate, found.se) == pytest.approx((clean.estimate, clean.se), abs=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda h: h.drop(columns="s1"), "no column for the surrogate 's1'"),
        (lambda h: h.assign(s1=np.nan), "'s1' of the frame is empty"),
        (lambda h: h.drop(columns="later"), "no column for the outcome"),
        (lambda h: h.assign(s0=h.s0 + 8), "No overlap.*'s0'"),
        (lambda h: h.assign(s0=0.0), "No overlap.*'s0'"),
        (lambda h: h.assign(pre_x0=h.pre_x0 + 8), "No overlap"),
        (lambda h: h.head(20), "20 units"),
        (lambda h: h.assign(s0=4 * h.s0), "'s0' other than 0 run .* times as large"),
        (lambda h: h.assign(later=1.0), "never varies"),
        (lambda h: h.assign(later=h.s0 + h.s1), "settle 'later' exactly"),
    ],
)
def test_a_history_that_cannot_serve_gives_no_number(change, message):
    experiment, history = worlds.surrogates(0, 600, 600)
    with pytest.raises(InputError, match=message):
        forecast(experiment, change(history))

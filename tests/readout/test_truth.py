"""True effects stand only beside the data and the estimand that they belong to."""

import json
import shutil

import pandas as pd
import pyarrow.parquet as pq
import pytest

import abkit


def truths(result):
    return {effect.metric: effect.truth.effect for effect in result.effects if effect.truth}


def test_the_truth_is_the_files_own(run, whole):
    expected = {
        each["metric"]: each["effect"] for each in run.effects if each["effect"] is not None
    }
    assert truths(whole) == truths(abkit.analyze(run.events)) == expected
    stored = json.loads(run.truth.read_text())
    first = stored["by_segment"][0]
    levels = next(each.levels for each in whole.segments if each.segment == first["segment"])
    assert levels[first["level"]][0].truth.effect == first["effect"]
    stops = {each["metric"]: each["effect"] for each in stored["horizon"]["stops"]}
    assert whole.true_value(whole.long_term.forecasts[0].effect) == stops["later_sales"]
    (trend,) = whole.long_term.trends
    weeks = [e["effect"] for e in stored["by_week_fixed_cohort"] if e["metric"] == "sales"]
    assert [whole.true_value(each) for each in trend.weekly] == weeks
    assert whole.true_value(trend.cumulative[-1]) == pytest.approx(sum(weeks))


@pytest.mark.parametrize(
    "options",
    [
        {"where": "channel = 'app'"},
        {"cap": "p99"},
        {"control": "none"},
        {"arm": "channel", "control": "app", "split": "1,1", "segments": "frequency"},
        {"metrics": "p90:sales"},
        {"spec": {"metrics": [{"name": "sales", "value": "sales", "filter": "orders > 1"}]}},
        {"spec": {"metrics": [{"name": "sales", "value": "clicks"}]}},
    ],
)
def test_another_estimand_has_none(run, options):
    assert truths(abkit.analyze(run.results, **options)) == {}


def test_a_stale_foreign_or_damaged_file_is_ignored(run, tmp_path):
    for path in (run.results, run.truth):
        shutil.copy(path, tmp_path)
    results, truth = tmp_path / "results.parquet", tmp_path / "truth.json"
    assert truths(abkit.analyze(results))
    pq.write_table(pq.read_table(run.results)[:-1], results)  # its roles are kept
    assert not truths(abkit.analyze(results))
    shutil.copy(run.results, tmp_path)
    unstamped = json.loads(truth.read_text())
    del unstamped["files"]
    for text in ("mine", "[]", json.dumps(unstamped)):
        truth.write_text(text)
        assert not truths(abkit.analyze(results))


def test_a_history_of_another_run_is_not_taken_unasked(run, tmp_path):
    for path in (run.results, run.truth):
        shutil.copy(path, tmp_path)
    pd.read_parquet(run.history)[1:].to_parquet(tmp_path / "history.parquet")
    assert abkit.make_readout(tmp_path / "results.parquet").long_term.forecasts == []


def test_a_truth_outside_the_interval_is_pointed_out(run):
    result = abkit.analyze(run.results, metrics="sales")
    (effect,) = result.effects
    low, high = effect.corrected.ci
    for truth, is_missed in (((low + high) / 2, False), (high + 1, True)):
        effect.truth.effect = truth
        assert ("lies outside its interval" in result.render("markdown")) == is_missed

"""What only many shards can get wrong, with a stand-in for Spark."""

import numpy as np
import pandas as pd
import pytest
from agreement import assert_agree
from experiments import shoppers
from spark_stand_in import use_stand_in

from abkit import InputError, analyze, make_readout

pytest.importorskip("pyspark", reason="the spark extra is not installed")
START = pd.Timestamp("2024-03-01")


def in_parts(frame, path, rows):
    frame.to_parquet(path / "rows.parquet", row_group_size=rows, index=False)
    return path / "rows.parquet"


def messy(random):
    """A small log with every fault, each so rare that most shards do not see it."""
    units, rows = random.integers(8, 60), random.integers(20, 200)

    def gappy(values):
        return pd.Series(values).mask(random.random(len(values)) < random.choice([0, 0.03, 0.3]))

    users = pd.DataFrame({"user_id": [f"u{n}" for n in range(units)]})
    users["arm"] = gappy(random.choice(["control", "new", "Control "], units, p=[0.48, 0.5, 0.02]))
    users["assigned_at"] = gappy(START + pd.to_timedelta(random.integers(0, 60, units), "h"))
    users["country"] = gappy(random.choice(["DE", "FR", "LU"], units, p=[0.5, 0.47, 0.03]))
    users["store"] = gappy(random.integers(0, 12, units))
    users["pre_age"] = gappy(random.normal(40, 10, units))
    events = pd.DataFrame(
        {"user_id": gappy([f"u{n}" for n in random.integers(0, units + 2, rows)])}
    )
    events["time"] = gappy(START + pd.to_timedelta(random.integers(-9, 90, rows), "h"))
    events["action"] = random.choice(["view", "buy"], rows, p=[0.95, 0.05])
    events["spend"] = gappy(random.gamma(2, 20, rows))
    choices = {
        "segments": "country",
        "strata": "country",
        "cluster": "store",
        "covariates": "country",
        "time": "time",
        "cap": "p90",
        "where": str(random.choice(["country <> 'DE'", "spend > 15"])),
        "empty": "zero",
    }
    options = {key: value for key, value in choices.items() if random.random() < 0.3}
    metrics = ["spend", "mean:spend", "any:action=buy", "spend/count:action", "p50:each:spend"]
    options["metrics"] = random.choice(metrics, 2, replace=False).tolist()
    if random.random() < 0.5:
        return events, options | {"assignments": users}
    return events.merge(users, how="left").drop(
        columns=["assigned_at"][: random.integers(2)]
    ), options


@pytest.mark.parametrize("seed", [*range(5), 1047])
def test_small_messy_logs_give_the_same_result_or_refusal(seed, monkeypatch):
    use_stand_in(monkeypatch, shards=[2, 4, 8][seed % 3])
    data, options = messy(np.random.default_rng(seed))

    def attempt(**engine):
        try:
            return analyze(data, **options, **engine)
        except InputError as error:
            return str(error)

    found, expected = attempt(engine="spark"), attempt()
    if isinstance(expected, str):
        assert found == expected
    else:
        assert_agree(found, expected)


def test_a_row_a_unit_takes_one_pass_after_that_over_its_ids(tmp_path, monkeypatch):
    context, frame = use_stand_in(monkeypatch, shards=4), shoppers(8000)
    path, options = in_parts(frame, tmp_path, 1000), {"segments": "country"}
    assert_agree(analyze(path, engine="spark", **options), analyze(frame, **options))
    assert context.jobs == 2


def test_a_file_sorted_by_arm_with_one_unit_in_two_row_groups(tmp_path, monkeypatch):
    use_stand_in(monkeypatch, shards=4)
    frame = shoppers(4000).sort_values("arm")
    assert_agree(analyze(in_parts(frame, tmp_path, 500), engine="spark"), analyze(frame))
    frame = pd.concat([frame, frame[:1]])
    result = analyze(in_parts(frame, tmp_path, 500), engine="spark")
    assert sum(result.units.values()) == 4000
    assert_agree(result, analyze(frame))


@pytest.mark.parametrize("kind", ["smooth", "counts", "cents", "sorted"])
def test_quantiles_and_caps_of_more_values_than_shards_may_send(kind, tmp_path, monkeypatch):
    """With a 64th of the usual room, as if there were 13 million units."""
    use_stand_in(monkeypatch, shards=12)
    monkeypatch.setattr("abkit.engines.ranks.MOST_RUNS_A_SAMPLE", 256)
    random, n = np.random.default_rng(1), 200_000
    y = random.lognormal(size=n)
    y = {"smooth": y, "counts": np.floor(y), "cents": y.round(2), "sorted": np.sort(y)}[kind]
    frame = pd.DataFrame({"arm": random.choice(["control", "new"], n), "y": y})
    options = {"metrics": ["p50:y", "p99:y", "y"], "cap": "p99"}
    found = analyze(in_parts(frame, tmp_path, n // 12), engine="spark", **options)
    for ours, exact in zip(found.effects, analyze(frame, **options).effects, strict=True):
        assert ours.raw.estimate == pytest.approx(exact.raw.estimate, abs=0.1 * exact.raw.se)
        assert ours.raw.se == pytest.approx(exact.raw.se, rel=0.05)


def test_a_model_fitted_on_a_sample_is_applied_to_all_units(tmp_path, monkeypatch):
    use_stand_in(monkeypatch, shards=4)
    monkeypatch.setattr("abkit.engines.predictions.MOST_TRAINING_UNITS", 4000)
    frame = shoppers(20_000).sort_values("age")
    frame["sales"] += 20 * np.sin(frame.age / 3)
    options = {"metrics": "sales", "covariates": "age", "adjust": "ml"}
    ours = analyze(in_parts(frame, tmp_path, 5000), engine="spark", **options).effects[0]
    local = analyze(frame, **options).effects[0]
    assert ours.n_arm == local.n_arm
    assert ours.variance_reduction > 0.85
    assert ours.adjusted.estimate == pytest.approx(
        local.adjusted.estimate, abs=0.5 * local.adjusted.se
    )
    assert ours.adjusted.se == pytest.approx(local.adjusted.se, rel=0.05)


def test_very_many_clusters_are_pooled_and_keep_their_standard_error(tmp_path, monkeypatch):
    use_stand_in(monkeypatch, shards=3)
    random, homes = np.random.default_rng(0), 60_000
    home = random.integers(0, homes, 150_000)
    frame = pd.DataFrame({"home": home, "arm": random.choice(["control", "new"], homes)[home]})
    frame["y"] = random.normal(size=homes)[home] + random.normal(size=len(home))
    found = analyze(in_parts(frame, tmp_path, 50_000), engine="spark", cluster="home")
    exact = analyze(frame, cluster="home")
    assert found.effects[0].raw.estimate == pytest.approx(exact.effects[0].raw.estimate)
    assert found.effects[0].raw.se == pytest.approx(exact.effects[0].raw.se, rel=0.03)
    assert found.checks[0].status == exact.checks[0].status == "pass"
    assert any("pooled at random" in note for note in found.notes)


def test_options_and_a_missing_extra_are_refused_clearly(monkeypatch):
    with pytest.raises(InputError, match="Did you mean 'spark'"):
        analyze(shoppers(), engine="sprak")
    with pytest.raises(InputError, match="Add --engine spark"):
        analyze(shoppers(), master="local[2]")
    monkeypatch.setattr("abkit.spark.session.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'pip install "\.\[spark\]"'):
        analyze(shoppers(), engine="spark")


def test_files_of_mixed_formats_keep_their_order(tmp_path, monkeypatch):
    use_stand_in(monkeypatch, shards=1)
    frame, paths = shoppers(300), [tmp_path / name for name in ("a.parquet", "b.csv", "c.parquet")]
    frame[:100].to_parquet(paths[0])
    frame[100:].to_csv(paths[1], index=False)
    frame[100:].assign(pre_sales=1.0).to_parquet(paths[2])
    assert_agree(analyze(paths, engine="spark"), analyze(paths))


def test_a_readouts_long_term_runs_on_the_shards_too(tmp_path, monkeypatch):
    context = use_stand_in(monkeypatch, shards=2)
    frame = shoppers().assign(sales_w1=lambda f: f.sales / 3, sales_w2=lambda f: f.sales * 2 / 3)
    path = in_parts(frame, tmp_path, 300)
    analyze(path, primary="sales", engine="spark")
    jobs = context.jobs
    assert make_readout(path, primary="sales", engine="spark").long_term.trends
    assert context.jobs > 2 * jobs

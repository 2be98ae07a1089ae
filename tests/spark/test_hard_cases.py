"""Input on which shards, or Spark's reading of files, could differ from one machine."""

import socket

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from agreement import assert_agree
from experiments import shoppers
from spark_stand_in import use_stand_in

from abkit import InputError, analyze
from abkit.spark.session import _explained, _require_listener
from abkit.tables.sources import open_table

pytest.importorskip("pyspark", reason="the spark extra is not installed")


@pytest.mark.parametrize(("share", "status"), [(0.1, "pass"), (0.085, "fail")])
def test_the_sample_ratio_of_pooled_clusters_with_a_small_arm(share, status, monkeypatch):
    use_stand_in(monkeypatch, shards=2)
    homes = 21_000
    home = np.arange(homes).repeat(30)
    frame = pa.table({"home": home, "arm": 1 * (home < share * homes), "y": np.sin(home)})
    result = analyze(frame, engine="spark", cluster="home", split=[0.9, 0.1])
    assert (result.checks[0].name, result.checks[0].status) == ("sample_ratio", status)


def test_a_point_is_not_guessed_where_other_rows_may_show_a_decimal_comma(tmp_path, monkeypatch):
    use_stand_in(monkeypatch, shards=3)
    frame, path = shoppers(27_000)[["arm", "views"]].astype(str), tmp_path / "rows.parquet"
    frame.loc[10_000, "views"], frame.loc[20_000, "views"] = "1,5", "1.234"
    frame.to_parquet(path, row_group_size=9000)
    with pytest.raises(InputError, match=r"'1\.234', which may mean 1\.234 or 1234"):
        analyze(path, engine="spark")
    assert_agree(analyze(path, engine="spark", decimal="comma"), analyze(path))
    frame.loc[[10_000, 20_001], "views"] = "1.5"
    frame.to_parquet(path, row_group_size=9000)
    assert_agree(analyze(path, engine="spark"), analyze(path))


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_relative_path_is_read_from_the_folder_it_was_named_in(kind, tmp_path, monkeypatch):
    """Executors have a working folder of their own."""
    tables = []
    for units in (100, 200):
        (tmp_path / str(units)).mkdir()
        monkeypatch.chdir(tmp_path / str(units))
        getattr(shoppers(units), f"to_{kind}")(f"rows.{kind}", index=False)
        tables.append(open_table(f"rows.{kind}"))
    assert_agree(analyze(tables[0]), analyze(shoppers(100)))


def test_a_quantile_of_ties_within_strata_does_not_depend_on_the_order_of_rows(monkeypatch):
    use_stand_in(monkeypatch, shards=2)
    random, options = np.random.default_rng(21), {"metrics": "p50:y", "strata": "s"}
    frame = pd.DataFrame({"s": random.integers(0, 3, 600)})
    frame["arm"] = np.where(random.random(600) < 0.2 + 0.3 * frame.s, "new", "control")
    frame["y"] = random.poisson(60, 600)
    expected = analyze(frame, **options)
    assert_agree(analyze(frame[::-1], **options), expected)
    assert_agree(analyze(frame, engine="spark", **options), expected)


def test_a_master_that_is_not_there_is_refused_before_java_starts():
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        master = f"spark://127.0.0.1:{own.getsockname()[1]}"
        with pytest.raises(InputError, match=r"No Spark master answers at .*refused"):
            _require_listener(master)
        own.listen()
        _require_listener(master)
    with pytest.raises(InputError, match="needs a host and a port"):
        _require_listener("spark://127.0.0.1")


def test_a_java_that_did_not_start_or_was_lost_is_named():
    assert "was lost" in str(_explained(ConnectionRefusedError(111, "Connection refused")))
    assert "JAVA_HOME" in str(_explained(RuntimeError("[JAVA_GATEWAY_EXITED] It exited.")))


def test_a_frame_of_summaries(spark):
    summaries = pa.table({"arm": ["a", "b"], "n": [90, 99], "mean": [1, 1.2], "sd": [1.0, 1.1]})
    assert_agree(analyze(spark.createDataFrame(summaries)), analyze(summaries))


def test_files_are_read_directly_only_where_they_give_the_frames_rows(spark, tmp_path):
    from abkit.spark.frames import FrameTable, open_on_spark

    def opened(*paths):
        return open_on_spark(spark.read.parquet(*map(str, paths)), (), spark)

    lake = tmp_path / "env=prod"
    times = pa.array([0, 1], pa.timestamp("us", "UTC"))
    rows = pa.table({"y": [1.0, 2.0], "time": times, "arm": ["a", "b"]})
    pq.write_to_dataset(rows, lake, ["arm"])
    table = opened(lake)
    assert not isinstance(table, FrameTable)
    assert pa.table(table.head) == rows
    files = sorted(lake.rglob("*.parquet"))
    assert len(opened(files[0], files[0]).head["y"]) == 2
    for path in files:
        pd.DataFrame({"y": [1.0], "arm": ["stale"]}).to_parquet(path)
    assert sorted(opened(lake).head["arm"].to_pylist()) == ["a", "b"]

import json
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from abkit.errors import InputError
from abkit.workflows.browse import browse
from abkit.workflows.simulate import simulate
from recommenders.trex import PRESETS
from simulations import experiment, history
from simulations.shop import OUTCOMES

FILE_NAMES = ("results.parquet", "events.parquet", "truth.json")
SMALL = {"arms": "ptop,none", "customers": 60, "weeks": 1}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def command(*arguments, cwd):
    start = [sys.executable, "-c", "from abkit.cli import main; main()", "simulate"]
    return subprocess.run([*start, *arguments], cwd=cwd, capture_output=True, text=True)


@pytest.fixture
def during_the_run(monkeypatch):
    """Have something happen after the cohorts are written and before the files are replaced."""

    def arrange(event):
        def parts(*given, usual=experiment.Experiment.parts):
            yield from usual(*given)
            event()

        monkeypatch.setattr(experiment.Experiment, "parts", parts)

    return arrange


def test_events_sum_to_results_across_cohorts(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "COHORT_CELLS", 280 * 25)
    run = simulate(**SMALL, out=tmp_path)
    results, events = pd.read_parquet(run.results), pd.read_parquet(run.events)
    assert results["customer_id"].tolist() == list(range(1, 61))

    by_customer = events.groupby("customer_id", as_index=False)
    how = {column: "sum" if column in OUTCOMES else "last" for column in events.columns[1:]}
    totals = by_customer.agg(how | {"time": "first"})
    entry_days = totals.pop("time").dt.normalize()
    pd.testing.assert_frame_equal(totals, results[totals.columns])
    assert entry_days.tolist() == results["entry_day"].tolist()
    assert pd.Timestamp("2025-09-07") < events["time"].max() < pd.Timestamp("2025-09-08")


def test_a_history_is_stamped_with_its_runs_weeks_and_scenario(tmp_path):
    def stamp(path):
        return json.loads(pq.read_schema(path).metadata[b"abkit"])["run"]

    run = simulate(**SMALL, horizon=3, out=tmp_path)
    first = stamp(run.history)
    assert first == stamp(run.results) == stamp(run.events)
    longer = stamp(simulate(**SMALL | {"weeks": 2}, seed=1, out=tmp_path).results)
    assert longer == first | {"weeks": 2}
    other = stamp(simulate(**SMALL, scenario="lasts", out=tmp_path).results)
    assert other["scenario"] != first["scenario"]


def test_the_files_describe_themselves(tmp_path):
    run = simulate(**SMALL, split="none=1,ptop=3", out=tmp_path)
    spec = {
        "unit": "customer_id",
        "arm": "arm",
        "control": "ptop",
        "split": {"ptop": 0.75, "none": 0.25},
        "segments": ["frequency", "channel"],
        "metrics": [
            {"value": "sales", "role": "primary"},
            {"value": "profit"},
            {"value": "composite_sales"},
            {"value": "orders"},
            {"value": "clicks/impressions"},
        ],
    }
    for path, time in {run.results: "", run.events: "time"}.items():
        metadata = json.loads(pq.read_schema(path).metadata[b"abkit"])
        assert metadata.pop("run")["weeks"] == 1
        assert metadata == {"format": 1, "written_by": "simulate", "spec": spec | {"time": time}}
    truth = json.loads(run.truth.read_text())
    assert (truth["format"], truth["control"], truth["customers"]) == (1, "ptop", 60)
    assert [effect["metric"] for effect in truth["effects"]] == [
        metric["value"] for metric in spec["metrics"]
    ]
    assert truth["effects"][-1]["effect"] is None


def test_the_seed_decides_every_byte_and_trex_against_itself_has_no_effect(tmp_path, monkeypatch):
    monkeypatch.setitem(PRESETS, "quick", replace(PRESETS["quick"], steps=5))
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    written = []
    for seed in (1, 2, 1):
        run = simulate("trex,trex,ptop", control="trex", customers=60, seed=seed, out=tmp_path)
        written.append(contents(tmp_path))
    assert written[0] == written[2]
    assert all(written[0][name] != written[1][name] for name in FILE_NAMES)
    assert [effect["effect"] for effect in run.effects if effect["arm"] == "trex_2"] == [0] * 5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"arms": "trx,ptop"}, "Did you mean 'trex'"),
        ({"arms": "ptop"}, "2 to 50 arms"),
        ({"arms": ""}, "no arm ''"),
        ({"control": "trex"}, "not one of the arms"),
        ({"split": "100"}, "each arm one share"),
        ({"split": "100,0"}, "positive"),
        ({"split": "nan,1"}, "Cannot read"),
        ({"split": [float("inf"), 1]}, "Cannot read"),
        ({"split": "50/50"}, "Cannot read"),
        ({"split": {"ptop": 1, "trex": 1}}, "each arm one share"),
        ({"customers": 0}, "from 10 to 10,000,000"),
        ({"customers": 10**12}, "from 10 to 10,000,000"),
        ({"weeks": 1.5}, "whole number from 1 to 52"),
        ({"seed": -1}, "seed"),
        ({"horizon": 1}, "from 2 to 104"),
        ({"horizon": 8, "randomise": "visit"}, "see every arm"),
        ({"randomise": "store"}, "by customer or by visit"),
        ({"placements": "during"}, "--placements: Invalid enum value 'during'"),
        ({"engine": "sparc"}, "Did you mean 'spark'"),
        ({"master": "local"}, "Add --engine spark"),
        ({"scenario": "fade"}, "fades"),
        ({"arms": "no.such:Policy,ptop"}, "Cannot make"),
    ],
)
def test_bad_arguments_are_named_and_nothing_is_written(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        simulate(**SMALL | change, out=tmp_path / "new")
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("inside", [".", "below"])
def test_out_must_be_a_folder(tmp_path, inside):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(InputError, match="is a file"):
        simulate(**SMALL, out=tmp_path / "notes" / inside)


@pytest.mark.parametrize("name", FILE_NAMES)
@pytest.mark.parametrize(
    "make",
    [
        lambda path: path.write_text("[1, 2]"),
        lambda path: pd.DataFrame({"sales": [1]}).to_parquet(path),
        lambda path: path.mkdir(),
        lambda path: path.symlink_to("gone"),
    ],
    ids=["text", "parquet", "folder", "broken link"],
)
def test_someone_elses_file_is_refused_before_any_work(tmp_path, monkeypatch, name, make):
    monkeypatch.setattr(experiment, "pasts", lambda *_: pytest.fail("work began"))
    make(tmp_path / name)
    before = (tmp_path / name).lstat()
    with pytest.raises(InputError, match="did not write it"):
        simulate(**SMALL, out=tmp_path)
    assert [path.lstat().st_mtime_ns for path in tmp_path.iterdir()] == [before.st_mtime_ns]


def test_a_file_that_appears_during_the_run_is_kept(tmp_path, during_the_run):
    during_the_run(lambda: (tmp_path / "truth.json").write_text("mine"))
    with pytest.raises(InputError, match="did not write it"):
        simulate(**SMALL, out=tmp_path)
    assert contents(tmp_path) == {"truth.json": b"mine"}


def test_an_interrupted_run_leaves_the_earlier_files(tmp_path, during_the_run):
    def interrupt():
        raise KeyboardInterrupt

    simulate(**SMALL, out=tmp_path)
    earlier = contents(tmp_path)
    during_the_run(interrupt)
    with pytest.raises(KeyboardInterrupt):
        simulate(**SMALL, seed=1, out=tmp_path)
    assert contents(tmp_path) == earlier


def test_ctrl_c_between_two_renames_leaves_files_that_belong_together(tmp_path, monkeypatch):
    def rename(path, target, usual=Path.replace):
        usual(path, target)
        signal.raise_signal(signal.SIGINT)

    simulate(**SMALL, seed=1, out=tmp_path / "whole")
    simulate(**SMALL, out=tmp_path / "cut")
    monkeypatch.setattr(Path, "replace", rename)
    earlier_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        simulate(**SMALL, seed=1, out=tmp_path / "cut")
    signal.signal(signal.SIGINT, earlier_handler)
    assert contents(tmp_path / "cut") == contents(tmp_path / "whole")


def test_browse_replaces_its_own_products_of_any_release_but_not_the_grocers(tmp_path):
    stored = pa.table({"item_id": [1]}, metadata={"abkit.browse.format": "1"})
    pq.write_table(stored, tmp_path / "products.parquet")
    for _ in range(2):
        assert len(browse(customers=5, products=24, out=tmp_path).products) == 24
    with pytest.raises(InputError, match="simulate did not write it"):
        simulate(**SMALL, purchases=True, out=tmp_path)


def test_the_command_writes_what_the_function_does(tmp_path):
    run = command("--arms=ptop,none", "--customers=60", "--weeks=1", "--out=my shop", cwd=tmp_path)
    assert run.returncode == 0
    assert "Next: abkit analyze 'my shop/results.parquet'\n" in run.stdout
    assert "Running every arm" in run.stderr
    simulate(**SMALL, out=tmp_path / "python")
    assert contents(tmp_path / "my shop") == contents(tmp_path / "python")


def test_the_command_exits_2_without_a_traceback(tmp_path):
    run = command("--arms=ptop", cwd=tmp_path)
    assert (run.returncode, run.stdout) == (2, "")
    assert "2 to 50 arms" in run.stderr
    assert "Traceback" not in run.stderr

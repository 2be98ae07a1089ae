import json
import subprocess
import sys

import pytest
from experiments import numbers, shoppers

import abkit


@pytest.fixture
def orders(tmp_path):
    frame = shoppers(effect=3)
    frame.to_csv(tmp_path / "orders.csv", index=False)
    frame.to_parquet(tmp_path / "orders.parquet")
    frame[frame.arm == "new"].to_parquet(tmp_path / "one.parquet")
    frame[:0].to_parquet(tmp_path / "none.parquet")
    return frame


def test_the_main_job_needs_no_flags(command, tmp_path):
    assert command("simulate", "--arms", "ptop,none", "--customers", 1500).returncode == 0
    table = command("analyze", "results.parquet")
    assert (table.returncode, table.stderr) == (0, "")
    assert "none against ptop" in table.stdout
    assert command("analyze", "results.parquet", "--out", "readout.html").stdout == ""
    assert "<svg" in (tmp_path / "readout.html").read_text()
    units, events = (
        abkit.analyze(tmp_path / name) for name in ("results.parquet", "events.parquet")
    )
    assert units.metrics[0].name == "sales"
    assert units.metrics[0].role == "primary"
    assert numbers(events) == pytest.approx(numbers(units), nan_ok=True)


def test_the_command_gives_what_the_function_gives(command, orders, tmp_path):
    flags = (
        "--primary sales --guardrail views --margin 0.2 --covariate age --segment country --cap p99"
    )
    printed = json.loads(
        command("analyze", "orders.csv", *flags.split(), "--format", "json").stdout
    )
    options = {"guardrails": "views", "margin": 0.2, "covariates": "age", "segments": "country"}
    called = abkit.analyze(tmp_path / "orders.csv", primary="sales", cap="p99", **options)
    expected = json.loads(called.render("json"))
    assert all(
        printed[key] == expected[key] for key in ("effects", "checks", "decision", "segments")
    )


def test_an_input_is_not_overwritten_under_its_home_name(command, orders, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    before = (tmp_path / "orders.csv").read_bytes()
    assert command("analyze", "orders.csv", "--out=~/orders.csv").returncode == 2
    assert (tmp_path / "orders.csv").read_bytes() == before


def test_a_failed_check_is_a_result_unless_strict(command, orders):
    arguments = "analyze", "orders.parquet", "--metric", "sales", "--split", "90,10"
    assert command(*arguments).returncode == 0
    strict = command(*arguments, "--strict")
    assert strict.returncode == 1
    assert "Invalid" in strict.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.csv --out a.html", "absent.csv does not exist"),
        ("orders.csv --metric spend --out a.html", "no column 'spend'"),
        ("orders.csv --control old --out a.html", "no arm 'old'"),
        ("one.parquet --out a.html", "only one arm"),
        ("none.parquet --out a.html", "has no rows"),
        ("orders.csv --out orders.csv", "one of the input files"),
        ("orders.csv --out a.pdf", ".html"),
        ("orders.csv --out orders.csv/a.html", "Cannot write"),
        ("orders.csv --format xml", "no format 'xml'"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(command, orders, tmp_path, arguments, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    refusal = command("analyze", *arguments.split())
    assert (refusal.returncode, refusal.stdout) == (2, "")
    assert message in refusal.stderr
    assert "Traceback" not in refusal.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "pyarrow"}),
        (["analyze", "orders.parquet", "--segment", "country"], {"pandas", "duckdb", "matplotlib"}),
    ],
)
def test_start_up_imports_only_what_it_uses(orders, tmp_path, arguments, unwanted):
    program = "from abkit.cli import main; main()"
    words = [sys.executable, "-X", "importtime", "-c", program, *arguments]
    run = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "pymc", "econml", "sklearn", "lightgbm", *unwanted}

"""The manual's examples work as they stand, and its references name all that there is."""

import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import abkit
from abkit.bayes.priors import Prior, Wins
from abkit.cli import COMMANDS
from abkit.result import MetricPrior, Result
from abkit.spec import MetricSpec, Spec

DOCS = Path(__file__).parent.parent / "docs"


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)[1]


def test_the_python_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(example("analysis.md", "python"), {})
    assert "Ship: new" in (tmp_path / "readout.html").read_text("utf-8")


def test_the_spec_example(tmp_path):
    random = np.random.default_rng(0)
    day = random.integers(0, 14, 3000)
    users = pd.DataFrame({"user_id": range(3000), "age": random.normal(size=3000), "country": "DE"})
    users["variant"] = np.where(random.random(3000) < np.where(day < 7, 0.1, 0.5), "new", "old")
    users["time"] = pd.Timestamp("2024-03-01") + pd.to_timedelta(day, "D")
    log = pd.concat(users.assign(time=users.time + pd.Timedelta(days=n)) for n in (0, 3, 9))
    log = log.assign(
        revenue=1.0 + random.integers(0, 2, 9000), latency=random.random(9000), page="checkout"
    )
    (tmp_path / "spec.toml").write_text(example("spec.md", "toml"))
    result = abkit.analyze(log, spec=tmp_path / "spec.toml")
    assert 2.9 < result.effect("first-week revenue").control_mean < 3.1
    assert 0.88 < result.effect("p90:each:latency").control_mean < 0.92
    assert result.decision[0].verdict == "inconclusive"


@pytest.mark.parametrize(
    ("page", "kinds"),
    [
        ("spec.md", [Spec, MetricSpec]),
        ("analysis.md", [Result]),
        ("formats.md", [Prior, Wins, MetricPrior]),
    ],
)
def test_every_key_of_a_format_is_documented(page, kinds):
    text = (DOCS / page).read_text("utf-8")
    keys = [key for kind in kinds for key in kind.__struct_fields__]
    assert [key for key in keys if not re.search(rf"[`\[]{key}\b", text)] == []


def test_the_references_have_every_command_and_function():
    fill = runpy.run_path(str(DOCS / "reference.py"))["on_page_markdown"]
    commands, python = (fill((DOCS / n).read_text("utf-8")) for n in ("commands.md", "python.md"))
    assert [name for name in COMMANDS if f"Usage: abkit {name} " not in commands] == []
    assert [name for name in abkit.__all__ if f"abkit.{name}" not in python] == []
    assert " at 0x" not in python

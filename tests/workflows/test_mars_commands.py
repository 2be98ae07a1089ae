"""browse, and MARS through train, recommend and evaluate."""

import json
import os
import subprocess
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

import abkit
from abkit import InputError
from abkit.cli import make_app

TINY = "--set steps=5 --set mars.width=16 --set batch_size=128"
BY_UMAP = """
import numpy as np
from abkit.readout.evaluation_embedding_charts import flattened
vectors = np.repeat(np.eye(2, 8), 16, axis=0) + np.random.default_rng(0).normal(0, 0.05, (32, 8))
points = flattened(vectors, by_umap=True)
gaps = np.linalg.norm(points[:, None] - points, axis=2) + 1e9 * np.eye(32)
assert points.shape == (32, 2) and (gaps.argmin(axis=1) // 16 == np.arange(32) // 16).all()
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    abkit.browse(customers=60, products=48, out=".")
    abkit.train("views.parquet", "ptop", out="ptop")
    return lambda line: CliRunner().invoke(make_app(), line.split(), catch_exceptions=False).stdout


def test_the_command_that_browse_suggests_writes_every_analysis(run, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "umap", None)
    following = run("browse --customers 60 --products 48").split("Next: abkit ")[1]
    products = pd.read_parquet("products.parquet")
    products.assign(**{"class": "<script>$" + products["class"]}).to_parquet("products.parquet")
    run(f"{following} {TINY}")
    page = (tmp_path / "report.html").read_text()
    for drawn in ("number of candidates", "each position", "map of the items", "co-browsed items"):
        assert any(drawn in part.split(">")[0] for part in page.split("<svg")[1:])
    assert "install umap-learn" in page
    assert "&lt;script&gt;$beds" in page
    assert "<script>" not in page


def test_umap_keeps_classes_apart():
    # Uncompiled, which at this size is far quicker than compiling.
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    job = subprocess.run([sys.executable, "-c", BY_UMAP], env=environment, capture_output=True)
    assert (job.returncode, job.stderr.decode()) == (0, "")


def test_the_json_holds_the_curve_and_settings_reach_the_models_they_name(run):
    line = f"evaluate views.parquet --models mars,trex,mf --exclude-seen {TINY} --format json"
    result = json.loads(run(line))
    curve = {(row["model"], row["k"]): row["recall"] for row in result["candidates"]}
    for row in result["metrics"]:
        assert row["metric"] != "recall" or row["mean"] == curve[row["model"], row["k"]]
    assert {row["share_of_slate"] for row in result["repeats"] if row["group"] == "new"} == {1}
    assert result["embeddings"]["mars"]["positions"][0][0] == 1
    mars, trex = (result["settings"][model] for model in ("mars", "trex"))
    assert (mars["steps"], trex["steps"], mars["width"], trex["width"]) == (5, 5, 16, 48)


def test_a_saved_mars_serves_one_class(run):
    run(f"train views.parquet --model mars --out mars {TINY}")
    run("recommend mars views.parquet --classes products.parquet --class beds --out recs.parquet")
    served = pd.read_parquet("recs.parquet").merge(pd.read_parquet("products.parquet"))
    assert set(served["class"]) == {"beds"}
    assert len(served) == 60 * 4


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("browse --customers 0", "--customers must be from 1"),
        ("browse --style nan", "--style must be from 0"),
        ("recommend ptop views.parquet --class beds", "go together"),
        ("recommend ptop views.parquet --class bed --classes products.parquet", "from: beds"),
        ("evaluate views.parquet --within-class", "--classes FILE"),
        ("evaluate views.parquet --classes orders.parquet", "--class-column"),
        ("evaluate views.parquet --classes orders.parquet --class-column time", "than one class"),
        ("evaluate views.parquet --orders orders.parquet --holdout 2031-01-01", "No order can"),
        ("evaluate views.parquet --orders products.parquet", "products.parquet has no customer"),
        ("evaluate views.parquet --orders orders.parquet --set mars.steps=1", "no setting"),
    ],
)
def test_bad_input_is_named(run, line, message):
    with pytest.raises(InputError, match=message):
        run(line)


def test_browse_leaves_a_users_own_orders_alone(tmp_path):
    pd.DataFrame({"mine": [1]}).to_parquet(tmp_path / "orders.parquet")
    with pytest.raises(InputError, match="browse did not write it"):
        abkit.browse(customers=5, out=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["orders.parquet"]

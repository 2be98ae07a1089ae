"""On two executors, `simulate` writes the very bytes that it does here."""

import sys
from dataclasses import replace

import pytest

import abkit
from recommenders import mars, trex
from simulations import history

SMALL = {"customers": 60, "weeks": 1}

HELPER = """
def counts(histories):
    rows, _, items = histories.purchases()
    return histories.tally(rows, items)
"""
POLICIES = """
import os
import threading
from pathlib import Path

import own_helper

DRIVER, CRASHED = os.getpid(), Path(__file__).with_name("crashed")


class Restless:
    '''Keeps state, and takes down the first executor's worker that it serves in.'''

    def fit(self, histories, progress):
        self.bonus = own_helper.counts(histories).mean(axis=0)

    def score(self, histories, days):
        if os.getpid() != DRIVER and not CRASHED.exists():
            CRASHED.touch()
            os._exit(1)
        self.bonus = self.bonus[::-1]
        return own_helper.counts(histories) + self.bonus


class Misshapen(Restless):
    def score(self, histories, days):
        return [[1.0]]


class Locked(Restless):
    def __init__(self):
        self.lock = threading.Lock()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Cohorts of 30, and a user's modules in a folder that is not on the executors' path."""
    monkeypatch.setattr(history, "COHORT_CELLS", 280 * 30)
    monkeypatch.chdir(tmp_path)
    (code := tmp_path / "code").mkdir()
    (code / "own_helper.py").write_text(HELPER)
    (code / "own_policies.py").write_text(POLICIES)
    monkeypatch.syspath_prepend(code)
    yield tmp_path
    for name in ("own_helper", "own_policies"):
        sys.modules.pop(name, None)


def assert_same_files(folder, arms, **design):
    written = []
    for engine in (None, "spark"):
        run = abkit.simulate(arms, **SMALL | design, engine=engine, out=folder / str(engine))
        written.append({path.name: path.read_bytes() for path in run.results.parent.iterdir()})
    assert written[0] == written[1]
    assert any(effect["effect"] for effect in run.effects)


def test_a_long_broken_experiment_with_every_file(spark, folder):
    (folder / "lossy.toml").write_text('base = "grows"\nfaults = { lost_share = 0.2 }')
    design = {"customers": 70, "horizon": 2, "purchases": True, "scenario": "lossy.toml"}
    assert_same_files(folder, "oracle,ptop,none,ptop", **design)
    assert not spark.sparkContext._jsc.getPersistentRDDs()


def test_trained_and_saved_models_by_visit(spark, folder, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    for presets in (trex.PRESETS, mars.PRESETS):
        monkeypatch.setitem(presets, "quick", replace(presets["quick"], steps=3))
    shop = abkit.simulate("ptop,none", **SMALL, purchases=True, out="shop")
    abkit.train(shop.purchases, model="recency", out="model")
    assert_same_files(folder, "trex,mars,model", randomise="visit")


def test_a_users_policy_travels_and_a_task_run_again_changes_nothing(spark, folder):
    assert_same_files(folder, "own_policies:Restless,ptop", customers=90)
    assert (folder / "code" / "crashed").exists()


@pytest.mark.parametrize(
    ("policy", "message"), [("Misshapen", r"^\w+ gave scores of shape"), ("Locked", "Cannot send")]
)
def test_a_failure_is_named_and_leaves_nothing(spark, folder, policy, message):
    with pytest.raises(abkit.InputError, match=message):
        abkit.simulate(f"own_policies:{policy},ptop", customers=10, engine="spark", out="new")
    assert not (folder / "new").exists()
    assert not spark.sparkContext._jsc.getPersistentRDDs()

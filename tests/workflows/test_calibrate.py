import json

import pandas as pd
import pytest

import abkit
from abkit.cli.calibrate import calibrate as command
from simulations import load_scenario
from simulations.calibration import fitting, likeness
from simulations.calibration.logs import sample_of
from simulations.history import Past, People
from simulations.scenario_files import changed

NAMES = ["<b>Tea</b>", *(f"item {number}" for number in range(29))]
CATEGORIES = [
    {"name": name, "department": name, "popularity": 1 / (rank + 1), "price": 2 + rank, "lines": 1}
    for rank, name in enumerate(NAMES)
]
OTHER_SHOP = changed(
    load_scenario(),
    visits={"rates": [0.1, 0.2, 0.5], "weekdays": [1.4, 1.4, 1.4, 1.4, 1.4, 0, 0], "routine": 0},
    catalog={"categories": CATEGORIES, "products": 30},
)


@pytest.fixture(autouse=True)
def small_rounds(monkeypatch):
    monkeypatch.setattr(fitting, "BASKETS_A_ROUND", 20_000)
    monkeypatch.setattr(likeness, "BASKETS_COMPARED", 40_000)


@pytest.fixture(scope="module")
def log():
    return Past(People.drawn(OTHER_SHOP, 1, 1600, 28), with_lines=True).purchases()


def test_a_shop_unlike_the_default_is_recovered_and_can_be_run(tmp_path, log):
    shop = abkit.calibrate(log, out=tmp_path / "shop.toml")
    assert shop.misses == []
    assert load_scenario(tmp_path / "shop.toml") == shop.scenario
    assert shop.scenario.visits.weekdays[5:] == (0, 0)
    prices = {each.name: each.price for each in shop.scenario.catalog.categories}
    assert prices == pytest.approx({each["name"]: each["price"] for each in CATEGORIES})
    run = abkit.simulate("ptop,none", scenario=tmp_path / "shop.toml", customers=50, out=tmp_path)
    assert run.effects[0]["control_mean"] > 0


def test_the_command_draws_the_fit_and_owns_up_to_a_poor_one(tmp_path, monkeypatch, capsys, log):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fitting, "ROUNDS", 1)
    stray = log.iloc[:1].assign(time=pd.Timestamp("1970-01-01"))
    pd.concat([stray, log]).drop(columns="price").to_csv("log.csv", index=False)
    log[log["time"].dt.day_of_week == 0].drop(columns="price").to_parquet("mondays.parquet")
    command("log.csv", against="mondays.parquet", format="json")
    report = json.loads(capsys.readouterr().out)
    assert len(report["measures"]) == 12
    assert "1 (outside the period)" in " ".join(report["notes"])
    assert "every unit costs 1" in " ".join(report["notes"])
    page = (tmp_path / "scenario.html").read_text("utf-8")
    assert "<svg" in page
    assert "differs from the log" in page

    command("log.csv", report=tmp_path / "again.md")
    with (tmp_path / "scenario.toml").open("a") as scenario:
        scenario.write("# my note")
    with pytest.raises(abkit.InputError, match="left alone"):
        command("log.csv")
    (tmp_path / "scenario.html").write_text("mine")
    with pytest.raises(abkit.InputError, match="no calibration report"):
        command("log.csv")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda log: log.assign(time=log.index % 100), "need dates"),
        (lambda log: log[log["time"] > "2025-08-01"], "at least 56"),
        (lambda log: log[log["customer_id"] < 30], "at least 50"),
        (lambda log: log.assign(item_id=log.index), "--categories"),
        (lambda log: log.drop_duplicates(["customer_id", "item_id"]), "built on repeats"),
        (lambda log: log.assign(price=0.0), "costs nothing"),
        (lambda log: log.assign(quantity=-1), "no purchases"),
    ],
)
def test_a_log_that_cannot_be_fitted_is_refused(log, spoil, message):
    with pytest.raises(abkit.InputError, match=message):
        abkit.calibrate(spoil(log))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda log: pd.concat([log, log[:200].assign(time=pd.Timestamp("1970-01-01"))]),
        lambda log: pd.concat([log, log[:200].assign(time=pd.Timestamp("2099-12-31"))]),
        lambda log: pd.concat([log, log[:9000].assign(time=log["time"] - pd.Timedelta(days=60))]),
        lambda log: pd.concat([log, log[:1].assign(quantity=20_000)]),
        lambda log: pd.concat([log, log[::3].assign(customer_id=0)]),
        lambda log: log.assign(price=log["price"] * log["quantity"]),
    ],
    ids=["1970", "2099", "a hole", "a bulk order", "a guest id", "line totals"],
)
def test_a_messy_log_gives_the_clean_logs_sample_and_says_why(log, spoil):
    log = log.assign(quantity=1 + log.index % 3)
    clean, (sample, left_out, remarks) = sample_of(log).sample, sample_of(spoil(log))
    assert sample.period == clean.period
    assert sample.money == pytest.approx(clean.money)
    assert len(left_out) + len(remarks) == 1

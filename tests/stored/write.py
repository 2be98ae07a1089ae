"""Write a small file of each stored format, from synthetic data, into a folder for this release.

Run once for each release, and never change its folder afterwards: python tests/stored/write.py
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import abkit.version

SPEC = """format = 1
unit = "user_id"
arm = "variant"
control = "old"
time = "time"
where = "country <> 'FR'"
covariates = ["age"]
segments = ["country"]
adjust = "ols"
correction = "bh"
alpha = 0.1
split = { old = 50, new = 50 }

[[metrics]]
name = "early revenue"
value = "revenue"
role = "primary"
window = 2
cap = "p99"
empty = "zero"

[[metrics]]
value = "p90:each:latency"
filter = "revenue > 0"
role = "guardrail"
better = "lower"
margin = 0.05
"""
PLAN = """format = 1
prior = "prior.json"
planned_lift = 0.02
look = 2
metrics = [{ value = "revenue", role = "primary" }]

[looks]
at = [7, 14, 21]
spending = "pocock"
"""
VARIANT = """format = 1
base = "scenario.toml"
arms = ["ptop", "none"]
control = "none"

[widget]
slots = 3

[long_term]
habit = 0.5
"""
TINY = "--preset quick --set steps=20 --set width=8 --set heads=2 --set feed_forward=8"
MODELS = {
    "trex": f"{TINY} --set repeat_width=4",
    "mars": TINY,
    "mf": "--set factors=4",
    **dict.fromkeys(["ptop", "recency", "tifuknn", "bestsellers", "random"], ""),
}
COMMANDS = [
    "calibrate purchases.parquet --out scenario.toml --report scenario.md",
    "simulate --arms ptop,none --customers 80 --weeks 3 --horizon 6 --out run",
    "analyze run/results.parquet --metric sales --out run.json",
    "long-term run/results.parquet --history run/history.parquet --out long-term.json",
    "readout run/results.parquet --metric sales --out readout.json",
    "prior fit past.csv --out prior.json",
    "prior apply prior.json new.csv --out shrunk.json",
    "analyze orders.parquet --spec spec.toml --out spec.json",
    "analyze orders.parquet --control old --spec plan.toml --out plan.json",
    "impact customers.parquet --treatment joined --outcome spend --covariate age --out impact.json",
    *(
        command
        for name, flags in MODELS.items()
        for command in (
            f"train purchases.parquet --model {name} {flags} --out models/{name}",
            f"recommend models/{name} purchases.parquet --k 3 --out models/{name}.csv",
        )
    ),
]


def write_inputs() -> None:
    random = np.random.default_rng(0)
    for name, text in {"spec": SPEC, "plan": PLAN, "variant": VARIANT}.items():
        Path(f"{name}.toml").write_text(text)

    def days(count: int, size: int) -> pd.DatetimeIndex:
        return pd.Timestamp("2024-03-01") + pd.to_timedelta(random.integers(0, count, size), "D")

    buyer = random.integers(0, 60, 2000)
    item = [f"item {each}" for each in (buyer + random.geometric(0.3, 2000)) % 12]
    purchases = pd.DataFrame({"customer_id": buyer, "item_id": item, "time": days(70, 2000)})
    purchases.to_parquet("purchases.parquet")

    user = random.integers(0, 200, 500)
    orders = pd.DataFrame({"user_id": user, "variant": np.where(user % 2, "new", "old")})
    orders = orders.assign(
        time=days(3, 500),
        country=np.array(["DE", "US", "FR"])[user % 3],
        age=20 + user * 7 % 45,
        revenue=random.poisson(4 + user % 2),
        latency=random.integers(50, 250, 500),
    )
    orders.to_parquet("orders.parquet")

    age = random.integers(20, 60, 300)
    joined = random.random(300) < age / 80
    spend = random.poisson(age + 5 * joined)
    pd.DataFrame({"age": age, "joined": joined, "spend": spend}).to_parquet("customers.parquet")

    lifts = (0.02 * random.standard_t(3, 43)).round(4)
    past = pd.DataFrame({"experiment": range(43), "metric": "revenue", "lift": lifts})
    past.assign(lift_se=0.01)[:40].to_csv("past.csv", index=False)
    past.assign(lift_se=0.01)[40:].to_csv("new.csv", index=False)


if __name__ == "__main__":
    folder = Path(__file__).with_name(abkit.version.VERSION)
    folder.mkdir()
    os.chdir(folder)
    write_inputs()
    for command in COMMANDS:
        program = [sys.executable, "-c", "from abkit.cli import main; main()"]
        subprocess.run([*program, *shlex.split(command)], check=True)
    for unread in ("scenario.md", "past.csv", "customers.parquet"):
        Path(unread).unlink()

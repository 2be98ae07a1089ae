"""Time and peak memory of the simulator, through the command line and the Python API.

python tests/benchmarks/simulator_speed.py [--most 1000000]
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from analysis_speed import run
from basket_logs import complete_journey

ABKIT = [sys.executable, "-c", "from abkit.cli import main; main()"]
LOG = (
    "from simulations import purchase_log; log = purchase_log(100_000);"
    "print(f\"{len(log[['customer_id', 'time']].drop_duplicates()):,} baskets\")"
)


def show(name, words):
    seconds, megabytes, output = run(words)
    count = output.strip() if output.endswith("baskets\n") else ""
    print(f"{name} | {seconds:.1f} s | {megabytes:,.0f} MB | {count}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--most", type=int, default=1_000_000, help="customers")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        simulate = [*ABKIT, "simulate", "--out", scratch]
        show("simulate", simulate)
        show("analyze", [*ABKIT, "analyze", folder / "results.parquet"])
        show("purchase_log(100_000)", [sys.executable, "-c", LOG])
        for customers in (options.most // 10, options.most):
            flags = ["--arms", "ptop,bestsellers", "--customers", str(customers)]
            show(" ".join(flags), [*simulate, *flags])
        log, ids = folder / "log.parquet", folder / "ids.csv"
        complete_journey().to_parquet(log)
        show("calibrate", [*ABKIT, "calibrate", log, "--out", folder / "shop.toml"])
        pd.DataFrame({"user_id": [f"u{n}" for n in range(options.most)]}).to_csv(ids, index=False)
        show("assign", [*ABKIT, "assign", ids, "--salt", "a", "--out", folder / "arms.csv"])


if __name__ == "__main__":
    main()

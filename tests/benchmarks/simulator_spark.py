"""The driver's peak memory in `simulate --engine spark` as customers grow tenfold. For Linux.

python tests/benchmarks/simulator_spark.py [--most 1000000] [--master URL]

The shop has 10 categories, which spares the executors: the driver's rows are as large as ever.
"""

import argparse
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import abkit
from abkit.spark.session import session
from simulations import load_scenario
from simulations.scenario_files import changed

CATEGORIES = [{"name": n, "department": n, "popularity": 0.1, "price": 2} for n in "abcdefghij"]


def peak_megabytes(process):
    status = Path(f"/proc/{process}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--most", type=int, default=1_000_000, help="customers")
    parser.add_argument("--master", default="local-cluster[2,1,1500]")
    options = parser.parse_args()
    shop = changed(load_scenario(), catalog={"categories": CATEGORIES})
    with session(options.master) as spark, TemporaryDirectory() as folder:
        java = spark.sparkContext._jvm.ProcessHandle.current().pid()
        for engine in ("spark", "duckdb"):  # in this order, for a peak never falls
            for customers in (options.most // 10, options.most):
                design = {"customers": customers, "weeks": 1, "scenario": shop}
                run = abkit.simulate("oracle,none", **design, engine=engine, out=folder)
                prints = re.findall(r'"(?:results|events)": "(\w+)"', run.truth.read_text())
                memory = f"Python {peak_megabytes('self')} MB | Java {peak_megabytes(java)} MB"
                print(f"{engine} | {customers:,} customers | {memory} | {prints}", flush=True)


if __name__ == "__main__":
    main()

"""Times the analysis on two Spark executors: beside tea-tasting through Ibis, and as rows grow.

python tests/benchmarks/spark_speed.py peer --peer-python .venv-peer/bin/python
python tests/benchmarks/spark_speed.py growth
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from analysis_speed import compile_product, customers, events, file_of, run

JOB = Path(__file__).with_name("spark_job.py")
MILLION = 1_000_000


def rows_of(folder, shape, millions):
    path, rows = folder / f"{shape}-{millions}m.parquet", millions * MILLION
    if shape == "events":
        return file_of(path, events, rows, rows // 10)
    return file_of(path, customers, rows, 10, 10)


def report(name, python, tool, route, path, calls):
    whole, _, output = run([python, JOB, tool, route, path, str(calls)])
    found = json.loads(output.splitlines()[-1])
    first, *later = found["seconds"]
    warm = f"{statistics.median(later):.1f}" if later else "-"
    print(
        f"{name:<44} first {first:.1f} s, later {warm} s, process with one call "
        f"{whole - sum(later):.1f} s | driver: Python {found['python']:.0f} MB, JVM "
        f"{found['jvm']:.0f} MB, results {found['returned']:.2f} MB | {found['jobs']:.0f} jobs, "
        f"shuffles {found['written']:.0f} MB written, {found['read']:.0f} MB read | "
        f"effect {found['effect']:.9f} | Spark {found['spark']}",
        flush=True,
    )


def beside_peer(folder, options):
    cases = [("customers", "frame"), ("customers", "query"), ("events", "frame")]
    for shape, route in cases:
        path = rows_of(folder, shape, options.millions)
        for tool, python in (("abkit", sys.executable), ("tea-tasting", options.peer_python)):
            report(f"{tool}, {shape}, {route}", python, tool, route, path, options.calls)


def growth(folder, options):
    for shape in ("customers", "events"):
        for millions in (options.millions, 10 * options.millions):
            path = rows_of(folder, shape, millions)
            report(f"abkit, {millions} million {shape}", sys.executable, "abkit", "path", path, 1)


if __name__ == "__main__":
    studies = {"peer": beside_peer, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("study", choices=studies)
    parser.add_argument("--peer-python", help="an interpreter with tea-tasting, Ibis and PySpark")
    parser.add_argument("--millions", type=int, default=10, help="of rows")
    parser.add_argument("--calls", type=int, default=4, help="in each session")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the generated files")
    options = parser.parse_args()
    compile_product()
    with tempfile.TemporaryDirectory() as scratch:
        studies[options.study](options.keep or Path(scratch), options)

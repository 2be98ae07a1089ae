"""Times `abkit analyze` as a whole process, beside tea-tasting and on other shapes of input.

python tests/benchmarks/analysis_speed.py peer --peer-python .venv-peer/bin/python
python tests/benchmarks/analysis_speed.py shapes
python tests/benchmarks/analysis_speed.py events
"""

import argparse
import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

PEER = Path(__file__).with_name("tea_tasting_peer.py")
ABKIT = [Path(sys.executable).with_name("abkit"), "analyze"]
FROM_FRAME = """
import sys, time, abkit, pandas
frame = pandas.read_parquet(sys.argv[1])
start = time.perf_counter()
abkit.analyze(frame)
print(time.perf_counter() - start)
"""
GROUP_ROWS = 1_000_000
START_MICROSECONDS, DAY = 1_704_067_200 * 10**6, 86_400 * 10**6


def customers(rows, metrics, covariates, extras=False, text_ids=False):
    """Amounts in cents and counts by turns, each with its own past; ids in no order."""
    import numpy as np
    import pyarrow as pa

    random = np.random.default_rng(0)
    for ids in np.array_split(random.permutation(rows), max(rows // GROUP_ROWS, 1)):
        size = len(ids)
        arm = pa.array(["control", "new"]).take(random.integers(0, 2, size))
        columns = {"customer_id": [f"c-{id:012x}" for id in ids] if text_ids else ids, "arm": arm}
        for place in range(metrics):
            level = random.gamma(2, 1, size)
            for name in [f"m{place}", f"pre_m{place}"][: 1 + (place < covariates)]:
                amount = (level * random.gamma(3, 8, size)).round(2)
                columns[name] = random.poisson(2 * level) if place % 2 else amount
        if extras:
            columns["country"] = pa.array([*"ABCDEFGHIJ"]).take(random.integers(0, 10, size))
            columns["store"] = ids % 5000
        yield pa.table(columns)


def events(rows, units):
    """Ten events a unit on average, in no order of unit, over four weeks."""
    import numpy as np
    import pyarrow as pa

    random = np.random.default_rng(0)
    ids, arms = random.integers(0, 2**62, units), random.integers(0, 2, units)
    for _ in range(rows // GROUP_ROWS):
        unit = random.integers(0, units, GROUP_ROWS)
        times = START_MICROSECONDS + random.integers(0, 28 * DAY, GROUP_ROWS)
        bought = random.random(GROUP_ROWS) < 0.1
        yield pa.table(
            {
                "user_id": ids[unit],
                "arm": pa.array(["control", "new"]).take(arms[unit]),
                "time": pa.array(times, pa.timestamp("us")),
                "revenue": (bought * random.gamma(2, 20, GROUP_ROWS)).round(2),
                "clicks": random.poisson(0.3, GROUP_ROWS),
                "views": 1 + random.poisson(2, GROUP_ROWS),
            }
        )


def _write(path, make, arguments):
    from pyarrow import csv, parquet

    tables = make(*arguments)
    first = next(tables)
    writer = csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter
    with writer(path.with_suffix(".partial"), first.schema) as file:
        file.write_table(first)
        for table in tables:
            file.write_table(table)
    path.with_suffix(".partial").replace(path)


def file_of(path, make, *arguments):
    # In another process: a child's peak memory starts from its parent's.
    if not path.exists():
        with ProcessPoolExecutor(1) as pool:
            pool.submit(_write, path, make, arguments).result()
    return path


class Cost(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float  # of the largest process, if there are several
    output: str
    status: int  # minus the signal, if one ended it


def measure(words, limit=None, **popen):
    """What one process takes. It is killed after `limit` seconds."""
    start = time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, **popen) as process:
        alarm = threading.Timer(limit, process.kill)
        alarm.start()
        try:
            output = process.stdout.read()
        finally:
            alarm.cancel()
        _, status, usage = os.wait4(process.pid, 0)
    seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return Cost(seconds, cpu, usage.ru_maxrss / 1024, output, os.waitstatus_to_exitcode(status))


def run(words):
    """Seconds, peak megabytes and output of one process."""
    cost = measure(words)
    if cost.status:
        sys.exit(f"{words} failed")
    return cost.seconds, cost.megabytes, cost.output


def python_words(code, python=sys.executable):
    """The command that runs code which may import these scripts."""
    return [python, "-c", f"import sys; sys.path.insert(0, {str(PEER.parent)!r})\n{code}"]


def compile_product():
    """As an install does."""
    for package in ("abkit", "recommenders", "simulations"):
        compileall.compile_dir(PEER.parents[2] / package, quiet=1)


def race(commands, repeats, inside=False):
    """Medians of interleaved runs. With `inside`, the time is the one the process prints."""
    rounds = [{name: run(words) for name, words in commands.items()} for _ in range(repeats)]
    for name in commands:
        runs = [each[name] for each in rounds]
        seconds = statistics.median(float(r[2].split()[0]) if inside else r[0] for r in runs)
        print(f"{name:<50}{seconds:8.2f} s{max(r[1] for r in runs):8.0f} MB", flush=True)
    return {name: output for name, (_, _, output) in rounds[-1].items()}


def beside_peer(folder, options):
    path = file_of(folder / "customers.parquet", customers, 10_000_000, 10, 10)
    peer = [options.peer_python, PEER]
    outputs = race(
        {
            "abkit --adjust cuped": [*ABKIT, path, "--adjust", "cuped", "--format", "json"],
            "abkit, default": [*ABKIT, path],
            **{f"tea-tasting, {b}": [*peer, b, path, "10"] for b in ("duckdb", "ibis", "polars")},
        },
        options.repeats,
    )
    ours = json.loads(outputs["abkit --adjust cuped"])["effects"][0]["adjusted"]["estimate"]
    theirs = float(outputs["tea-tasting, ibis"].split()[1])
    print(f"Effect on m0: abkit {ours:.6f}, tea-tasting {theirs:.6f}")
    frames = {
        "abkit, from a pandas frame": [sys.executable, "-c", FROM_FRAME, path],
        "tea-tasting, from a pandas frame": [*peer, "pandas", path, "10"],
    }
    race(frames, min(options.repeats, 3), inside=True)


def shapes(folder, options):
    wide = file_of(folder / "extras.parquet", customers, 10_000_000, 10, 10, True)
    named = [word for place in range(10) for word in ("--metric", f"m{place}")]
    text = file_of(folder / "customers.csv", customers, 10_000_000, 10, 10)
    cases = {
        "10 means": [wide, *named],
        "10 means, text ids": [
            file_of(folder / "ids.parquet", customers, 10**7, 10, 10, False, True)
        ],
        "10 means, from CSV": [text],
        "5 ratios": [wide, *(f"--metric=m{n}/m{n + 1}" for n in range(0, 10, 2))],
        "2 quantiles": [wide, "--metric", "p50:m0", "--metric", "p90:m2"],
        "10 means, capped at p99": [wide, *named, "--cap", "p99"],
        "10 means, 10 segments": [wide, *named, "--segment", "country"],
        "10 means, 10 strata": [wide, *named, "--strata", "country"],
        "10 means, 5,000 clusters": [wide, *named, "--cluster", "store"],
        "1 mean, --adjust ml": [wide, "--metric", "m0", "--adjust", "ml"],
        "200 means, 1M customers": [file_of(folder / "200.parquet", customers, 10**6, 200, 10)],
        "10 means, 10,000 customers": [file_of(folder / "small.parquet", customers, 10**4, 10, 10)],
    }
    commands = {name: [*ABKIT, *words] for name, words in cases.items()}
    if options.peer_python:
        commands["tea-tasting, from CSV"] = [options.peer_python, PEER, "duckdb", text, "10"]
    race(commands, options.repeats)


def event_logs(folder, options):
    commands = {}
    for millions in (10, 100):
        path = file_of(
            folder / f"events{millions}.parquet", events, millions * 10**6, millions * 10**5
        )
        words = [*ABKIT, path, "--primary", "revenue", "--metric", "clicks/views"]
        commands[f"{millions}M events"] = words
        commands[f"{millions}M events, with effects by day"] = [*words, "--time", "time"]
    race(commands, options.repeats)


if __name__ == "__main__":
    studies = {"peer": beside_peer, "shapes": shapes, "events": event_logs}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("study", choices=studies)
    parser.add_argument("--peer-python", help="an interpreter that has tea-tasting")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the generated files")
    options = parser.parse_args()
    if options.study == "peer" and not options.peer_python:
        parser.error("peer needs --peer-python")
    compile_product()
    with tempfile.TemporaryDirectory() as scratch:
        studies[options.study](options.keep or Path(scratch), options)

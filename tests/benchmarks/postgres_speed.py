"""Times `abkit analyze` on a PostgreSQL that it starts, beside tea-tasting through Ibis.

python tests/benchmarks/postgres_speed.py --peer-python .venv-peer/bin/python
"""

import argparse
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from analysis_speed import ABKIT, compile_product, customers, events, run

sys.path.insert(0, str(Path(__file__).parents[1]))
from postgres_server import NOT_DURABLE, Server, running_server

PEER = Path(__file__).with_name("postgres_peer.py")
CALL = """
import sys, time, abkit.analysis.api, abkit.databases.sources
start = time.perf_counter()
result = abkit.analyze(sys.argv[1], table=sys.argv[2], **{})
print(time.perf_counter() - start, result.effects[0].adjusted.estimate)
"""
# Each table's arguments, and the same as flags.
WORK = {
    "customers": ({"adjust": "cuped"}, ["--adjust=cuped"]),
    "events": (
        {"metrics": ["revenue", "clicks/views"]},
        ["--metric=revenue", "--metric=clicks/views"],
    ),
}


def fill(port, name, rows):
    import pyarrow as pa

    tables = customers(rows, 10, 10) if name == "customers" else events(rows, rows // 10)
    server = Server(port)
    with server.connection:
        server.load(pa.concat_tables(tables).to_reader(), name)
        server.run(f"VACUUM (FREEZE, ANALYZE) {name}")


def race(url, name, options):
    arguments, flags = WORK[name]
    peer = [options.peer_python, PEER, url, name]
    commands = {
        "abkit": [sys.executable, "-c", CALL.format(arguments), url, name],
        "abkit, as a command": [*ABKIT, url, "--table", name, *flags],
        "tea-tasting": peer,
    }
    if name == "events":  # abkit raises it for its own transaction
        commands["tea-tasting, work_mem 128MB"] = [*peer, "128MB"]
    rounds = [{who: run(words) for who, words in commands.items()} for _ in range(options.repeats)]
    print(f"{'':<32}{'call':>8}{'process':>10}{'client':>10}{'first effect':>16}")
    for who in commands:
        seconds, megabytes, outputs = zip(*(each[who] for each in rounds), strict=True)
        call = effect = ""
        if "command" not in who:
            call = f"{statistics.median(float(each.split()[0]) for each in outputs):.2f} s"
            effect = f"{float(outputs[0].split()[1]):.6f}"
        process = statistics.median(seconds)
        print(f"{who:<32}{call:>8}{process:8.2f} s{max(megabytes):7.0f} MB{effect:>16}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--peer-python", required=True, help="it has tea-tasting and Ibis")
    parser.add_argument("--customers", type=int, default=3, help="in millions")
    parser.add_argument("--events", type=int, default=10, help="in millions")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    compile_product()
    with running_server(**NOT_DURABLE, autovacuum="off", max_wal_size="4GB") as server:
        for name in WORK:
            rows = getattr(options, name) * 1_000_000
            with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts from its parent's
                pool.submit(fill, server.port, name, rows).result()
            print(f"\n{rows:,} {name}")
            race(server.url, name, options)

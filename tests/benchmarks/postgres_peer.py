"""tea-tasting through Ibis on the tables of postgres_speed.py. Runs in the peer's environment.

python postgres_peer.py URL customers|events [WORK_MEM]
"""

import sys
import time

import ibis
import psycopg
import tea_tasting as tt
from tea_tasting_peer import analyze


def customers(table):
    return analyze(table, 10)["m0"]


def events(log):
    sums = {name: log[name].sum() for name in ("revenue", "clicks", "views")}
    metrics = {"revenue": tt.Mean("revenue"), "rate": tt.RatioOfMeans("clicks", "views")}
    experiment = tt.Experiment({**metrics, "ratio": tt.SampleRatio()}, variant="arm")
    return experiment.analyze(log.group_by("user_id", "arm").aggregate(**sums), "control")[
        "revenue"
    ]


if __name__ == "__main__":
    url, name, *memory = sys.argv[1:]
    backend = ibis.postgres  # imported on first use
    start = time.perf_counter()
    options = "".join(f"-c work_mem={each}" for each in memory)
    database = backend.from_connection(psycopg.connect(url, autocommit=True, options=options))
    effect = {"customers": customers, "events": events}[name](database.table(name)).effect_size
    print(time.perf_counter() - start, effect)

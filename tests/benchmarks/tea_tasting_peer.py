"""tea-tasting on the speed benchmarks' files. Runs in the peer's environment.

python tea_tasting_peer.py BACKEND FILE METRICS   # times a CUPED analysis
"""

import sys
import time
from concurrent.futures import ProcessPoolExecutor

import tea_tasting as tt


def opened(backend, path):
    if backend == "ibis":
        import ibis

        return ibis.duckdb.connect().read_parquet(path)
    if backend == "duckdb":
        import duckdb

        return duckdb.read_csv(path) if path.endswith(".csv") else duckdb.read_parquet(path)
    if backend == "polars":
        import polars

        return polars.scan_parquet(path)
    if backend == "arrow":
        from pyarrow import parquet

        return parquet.read_table(path)
    import pandas

    return pandas.read_parquet(path)


def means(count, adjusted=True, **options):
    return {
        f"m{n}": tt.Mean(f"m{n}", f"pre_m{n}" if adjusted else None, **options)
        for n in range(count)
    }


def analyze(data, metrics):
    experiment = tt.Experiment({**means(metrics), "ratio": tt.SampleRatio()}, variant="arm")
    return experiment.analyze(data, "control")


def power(data, metrics, lift):
    return tt.Experiment(means(metrics, rel_effect_size=lift)).solve_power(data, "n_obs")


def aa(path, metrics, adjusted=True, splits=1000, workers=2):
    experiment = tt.Experiment(means(metrics, adjusted))
    with ProcessPoolExecutor(workers) as pool:
        parallel = {"map_": pool.map, "batch_size": 50} if workers > 1 else {}
        return experiment.simulate(opened("arrow", path), splits, rng=0, **parallel)


if __name__ == "__main__":
    data = opened(*sys.argv[1:3])
    start = time.perf_counter()
    result = analyze(data, int(sys.argv[3]))
    print(time.perf_counter() - start, result["m0"].effect_size)

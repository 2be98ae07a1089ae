"""How often 95% intervals hold the truth, for each design, metric kind and adjustment; and how
often the checks call a sound experiment invalid.

    python tests/benchmarks/interval_coverage.py
"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from coverage_cells import DESIGNS, METRICS, is_called_invalid, replicate
from scipy.stats import norm
from threadpoolctl import threadpool_limits

LINEAR = ["eb", "ols", "cuped"]
# Monte Carlo error in standard errors, allowing for the number of cells.
REACH = norm.isf(0.025 / (len(DESIGNS) * (4 * len(METRICS) + 1)))


def report(name, kind, adjust, draws):
    low, high, lift, cautioned = np.nanmean(draws, axis=0)
    covered, error = 1 - low - high, REACH * np.sqrt(0.05 * 0.95 / len(draws))
    flag = "BELOW" if covered < 0.94 - error else "ABOVE" if covered > 0.96 + error else ""
    shares = " | ".join(f"{share:.1%}" for share in (covered, low, high, 1 - lift, cautioned))
    print(f"{name} | {kind} | {adjust} | {len(draws)} | {shares} | {flag}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n\n")[0])
    parser.add_argument("--draws", type=int, default=4000)
    parser.add_argument("--ml-draws", type=int, default=500)
    parser.add_argument("--check-draws", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1_000_000)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--design", action="append", choices=DESIGNS)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Mean of empty slice")
    print("design | metric | adjustment | draws | covers | low | high | lift covers | cautioned")
    invalid = []
    with ProcessPoolExecutor(options.workers, initializer=partial(threadpool_limits, 1)) as pool:

        def draw(count, work, *arguments):
            seeds = range(options.seed, options.seed + count)
            return list(pool.map(partial(work, *arguments), seeds, chunksize=50))

        for name in options.design or DESIGNS:
            design = DESIGNS[name]
            kinds = ["proportion"] if name == "few successes" else list(METRICS)
            linear = draw(options.draws, replicate, design, LINEAR, kinds)
            learned = draw(
                options.ml_draws * ("mean" in kinds), replicate, design, ["ml"], ["mean"]
            )
            for kind in kinds:
                for adjust in ["none", *LINEAR, "ml"]:
                    draws = learned if adjust == "ml" else linear
                    if cell := [each[kind, adjust] for each in draws if (kind, adjust) in each]:
                        report(name, kind, adjust, cell)
            invalid += draw(options.check_draws, is_called_invalid, design)
    print(f"Sound experiments called invalid: {sum(invalid)} of {len(invalid):,}")


if __name__ == "__main__":
    main()

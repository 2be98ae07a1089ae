"""What empirical-Bayes adjustment is worth beside OLS and CUPED.

python tests/benchmarks/adjustment_error.py
"""

import argparse

import numpy as np
import pyarrow as pa
from coverage_cells import effects_by_adjustment
from threadpoolctl import threadpool_limits

import abkit
from simulations import Design, run_experiment

ADJUSTMENTS = ["eb", "ols", "cuped"]
# The slopes of 5 informative covariates, of which the first is the metric's own past.
SLOPES = {"equal": [0.45] * 5, "one dominant": [1.0, 0.1, 0.1, 0.1, 0.1]}
DRAWS = {200: 3000, 1000: 2000, 10_000: 600, 100_000: 150}
USELESS, EFFECT = 45, 0.1


def errors(units, slopes, seed):
    random = np.random.default_rng(seed)
    x, arm = random.standard_normal((5 + USELESS, units)), random.random(units) < 0.5
    y = slopes @ x[:5] + EFFECT * arm + random.standard_normal(units)
    others = {f"pre_{place}": each for place, each in enumerate(x[1:])}
    table = pa.table({"arm": arm, "y": y, "pre_y": x[0], **others})
    found = effects_by_adjustment(table, {}, ["y"], ADJUSTMENTS)
    return [found["y", adjust].adjusted.estimate - EFFECT for adjust in ADJUSTMENTS]


def squared_errors(seed, scale):
    print("covariates | units | draws | eb's squared error over ols's | over cuped's")
    for name, slopes in SLOPES.items():
        for units, draws in DRAWS.items():
            seeds = range(seed, seed + int(draws * scale))
            eb, *others = np.array([errors(units, np.array(slopes), each) for each in seeds]).T ** 2
            ratios = []
            for other in others:
                ratio = eb.mean() / other.mean()
                se = np.std(eb - ratio * other) / other.mean() / np.sqrt(len(eb))
                ratios.append(f"{ratio:.3f} ({se:.3f})")
            print(f"{name} | {units:,} | {len(eb):,} | {' | '.join(ratios)}", flush=True)


def simulated_shop(seed):
    print("weeks | variance of the sales effect cut by eb | by cuped")
    for weeks in (1, 2, 3, 4):
        design = Design.of(["ptop", "random"], customers=20_000, weeks=weeks, seed=seed)
        frame, _ = run_experiment(design)
        results = (
            abkit.analyze(frame, control="ptop", metrics="sales", adjust=a) for a in ("eb", "cuped")
        )
        print(weeks, *(f"| {result.effects[0].variance_reduction:.1%}" for result in results))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=1_000_000)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of draws")
    options = parser.parse_args()
    with threadpool_limits(1):
        squared_errors(options.seed, options.scale)
    simulated_shop(options.seed)

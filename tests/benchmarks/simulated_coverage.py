"""How often 95% intervals hold the simulated shop's true effects, over freshly drawn customers.

python tests/benchmarks/simulated_coverage.py
"""

import argparse

from shop_batches import coverage, experiments

import abkit


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--experiments", type=int, default=2000)
    parser.add_argument("--customers", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1_000_000)
    options = parser.parse_args()
    frames, truth = experiments(
        ["random", "ptop"], options.experiments, options.customers, seed=options.seed
    )
    results = [
        abkit.analyze(frame, control="ptop", metrics=list(truth), time="") for frame in frames
    ]
    print("metric | true effect | estimate | covers | too low | too high")
    for metric, true in truth.items():
        for kind in ("raw", "adjusted"):
            intervals = [getattr(result.effect(metric), kind).ci for result in results]
            print(
                f"{metric} | {true['effect']:.4g} | {kind} | {coverage(intervals, true['effect'])}"
            )
    invalid = sum(result.decision[0].verdict == "invalid" for result in results)
    print(f"Called invalid: {invalid} of {len(results):,}")


if __name__ == "__main__":
    main()

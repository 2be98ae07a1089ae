"""Randomising customers against randomising visits: bias, coverage and power for the lift in sales.

python tests/benchmarks/simulator_units.py
"""

import argparse

import numpy as np
from shop_batches import coverage, experiments

import abkit
from simulations import load_scenario
from simulations.scenario_files import changed

WORLDS = {
    "none": load_scenario("lasts"),
    "pulled forward": changed(load_scenario("lasts"), long_term={"pull_forward": 1}),
    "habit": load_scenario("grows"),
}
# Neither policy reads a customer's history, through which one visit could reach the next.
POLICIES = {"none": "bestsellers", "pulled forward": "bestsellers", "habit": "random"}
ROLES = {
    "customer": {"unit": "customer_id", "time": ""},
    "visit": {"unit": "visit_id", "cluster": "customer_id"},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--experiments", type=int, default=300)
    parser.add_argument("--customers", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=2_000_000)
    options = parser.parse_args()
    print(
        "carry-over | unit | true lift | bias (s.e.) | s.d. | covers | too low | too high | power"
    )
    for world, scenario in WORLDS.items():
        for unit, roles in ROLES.items():
            frames, truth = experiments(
                [POLICIES[world], "none"],
                options.experiments,
                options.customers,
                seed=options.seed,
                scenario=scenario,
                randomise=unit,
            )
            found = [
                abkit.analyze(frame, control="none", metrics="sales", **roles).effects[0].adjusted
                for frame in frames
            ]
            # No world here changes who visits, so a launch's lift is the same for either unit.
            true, lifts = truth["sales"]["lift"], np.array([each.lift for each in found])
            bias = f"{lifts.mean() - true:+.2%} ({lifts.std(ddof=1) / len(lifts) ** 0.5:.2%})"
            covers = coverage([each.lift_ci for each in found], true)
            power = np.mean([each.ci[0] > 0 for each in found])
            cells = [world, unit, f"{true:.2%}", bias, f"{lifts.std(ddof=1):.2%}", covers]
            print(" | ".join([*cells, f"{power:.1%}"]), flush=True)


if __name__ == "__main__":
    main()

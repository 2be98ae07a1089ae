"""Recall@10 of the quick transformers and baselines on each simulated customer's last basket.

Run: python tests/benchmarks/simulated_recall.py
"""

import argparse

from recommenders import make_policy
from recommenders.evaluation import compare, hold_out, tables
from simulations import purchase_log


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    names = ("trex", "mars", "ptop", "mf", "bestsellers")
    policies = {name: make_policy(name, arguments.seed, "quick") for name in names}
    outcomes = compare(policies, hold_out(purchase_log(arguments.customers, arguments.seed)))
    table = tables.metrics(outcomes, "ptop", [10]).query("metric == 'recall'").set_index("model")
    print(f"recall@10 on held-out baskets, seed {arguments.seed}; lifts are against P-Top")
    print(table[["mean", "lift", "lift_low", "lift_high"]].to_string(float_format="{:.4f}".format))
    if table.loc["trex", "lift"] <= 0:
        raise SystemExit("T-REX is not above P-Top.")


if __name__ == "__main__":
    main()

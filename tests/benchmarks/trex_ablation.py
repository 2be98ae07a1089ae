"""What each part of T-REX adds, on Complete Journey's validation baskets.

Run: python tests/benchmarks/trex_ablation.py
"""

import argparse
from typing import get_args

from basket_logs import complete_journey
from basket_recall import lift, policy_for

from recommenders import make_policy
from recommenders.evaluation import compare, hold_out
from recommenders.trex.config import Encoding, Splitting

SMALL = "default members=1"
# With the repeat head on, the encoder has little left to do, which would hide its options.
PLAIN = (
    f"{SMALL} repeat_width=0 trend_half_lives= set_loss_weight=0 history_tokens=63 target_tokens=8"
)
PLAIN += " batch_size=96 steps=700 sequence_loss_weight=1 weight_decay=0.01"
GROUPS = {
    "additions": {
        "one network of the default preset": SMALL,
        "no repeat head": f"{SMALL} repeat_width=0",
        "no set loss": f"{SMALL} set_loss_weight=0",
        "no trends": f"{SMALL} trend_half_lives=",
        "an encoder that reads one purchase": f"{SMALL} history_tokens=1",
    },
    "positions": {name: f"{PLAIN} positions={name}" for name in get_args(Encoding)},
    "splitting": {name: f"{PLAIN} splitting={name}" for name in get_args(Splitting)[1:]},
    "optimizer": {"adam": f"{PLAIN} optimizer=adam"},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    split = hold_out(complete_journey(), "validation")
    base = compare({"ptop": make_policy("ptop")}, split).metric("recall", "ptop", 10)
    print(f"| P-Top | {base.mean():.4f} | |")
    for group in options.groups:
        for name, spec in GROUPS[group].items():
            recall = compare({name: policy_for(spec, options.seed)}, split).metric(
                "recall", name, 10
            )
            print(f"| {group}: {name} | {recall.mean():.4f} | {lift(recall, base)} |", flush=True)


if __name__ == "__main__":
    main()

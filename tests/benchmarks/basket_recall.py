"""Recall@10 of T-REX's presets and the baselines, and the paper's claims, on a log.

Run: python tests/benchmarks/basket_recall.py complete-journey --models default large
"""

import argparse
import resource
import time

import numpy as np
import pandas as pd
from basket_logs import LOGS

from recommenders import POLICY_NAMES, make_policy
from recommenders.evaluation import compare, hold_out, tables

BASELINES = ["recency", "tifuknn", "bestsellers", "random"]
KS = range(2, 15)


def policy_for(spec, seed):
    """A spec is a baseline, a preset or `lightgbm`, then any changes: `ptop ties=newest`."""
    name, *changes = spec.split()
    settings = dict(change.split("=") for change in changes)
    if name == "lightgbm":
        from boosted_habits import BoostedHabits

        return BoostedHabits(seed)
    if name in POLICY_NAMES:
        return make_policy(name, seed, settings=settings)
    return make_policy("trex", seed, name, settings)


def lift(values, baseline):
    if not len(values):
        return "none"
    return "{lift:+.1%} ({lift_low:+.1%} to {lift_high:+.1%})".format(
        **tables.paired(values, baseline)
    )


def study(spec, split, ptop, seeds):
    """Each customer's recall is averaged over the seeds, then compared with P-Top's."""
    runs, start = [], time.process_time()
    for seed in seeds:
        policy = policy_for(spec, seed)
        runs.append(compare({spec: policy}, split))
    seconds = (time.process_time() - start) / len(seeds)
    recalls = {k: np.mean([run.metric("recall", spec, k) for run in runs], axis=0) for k in KS}
    base = {k: ptop.metric("recall", "ptop", k) for k in KS}
    lifts = [recalls[k].mean() / base[k].mean() - 1 for k in KS]
    matching = pd.concat(map(tables.rank_matching, runs)).mean(numeric_only=True)
    return {
        "recall@10": f"{recalls[10].mean():.4f}",
        "against P-Top": lift(recalls[10], base[10]),
        "by seed": " ".join(f"{run.metric('recall', spec, 10).mean():.4f}" for run in runs),
        "NDCG@10": f"{np.mean([run.metric('ndcg', spec, 10) for run in runs]):.4f}",
        "over k = 2 to 14": f"{min(lifts):+.1%} to {max(lifts):+.1%}",
        **{
            f"under {size} items": lift(recalls[10][ptop.sizes < size], base[10][ptop.sizes < size])
            for size in (15, 5)
        },
        "median recall@10": f"{np.median(recalls[10]):.3f}",
        "rank match": "{exact:.1%}, within one {within_one:.1%}".format(**matching),
        "CPU seconds a run": f"{seconds:.0f}",
        "peak GB so far": f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f}",
        "tuned": getattr(policy, "config", "") if spec in ("recency", "tifuknn") else "",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", choices=LOGS)
    parser.add_argument("--models", nargs="+", default=[*BASELINES, "default"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--holdout", default="last", help="last, validation or a date")
    options = parser.parse_args()

    split = hold_out(LOGS[options.log](), options.holdout)
    ptop = compare({"ptop": make_policy("ptop")}, split)
    print(f"{options.log}, holding out {options.holdout}: {len(ptop.customers):,} baskets")
    for spec in ["ptop", *options.models]:
        is_seeded = spec.split()[0] not in ("ptop", "recency", "tifuknn", "bestsellers")
        figures = study(spec, split, ptop, options.seeds if is_seeded else [0])
        lines = [f"  {name:18} {value}" for name, value in figures.items() if value]
        print(spec, *lines, sep="\n", flush=True)


if __name__ == "__main__":
    main()

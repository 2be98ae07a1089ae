"""MARS, matrix factorisation and bestsellers on logs of sequences.

python tests/benchmarks/sequence_recall.py beauty --models mars "mars preset=paper" bestsellers mf

Beauty and LastFM: the last item is held out, and all unseen items are ranked. Browsing: the last
order is held out, and its class is ranked. Lifts are against the last model.
"""

import argparse
import time

import pandas as pd
from basket_logs import DATA

from recommenders import make_policy
from recommenders.evaluation import compare, hold_out, hold_out_orders, tables
from simulations.browsing import Browsing, browse


def sequences(name):
    log = pd.read_parquet(DATA / "sequences" / f"{name}.parquet")
    return log.rename(columns={"position": "time"})


def protocol(name, holdout):
    if name != "browsing":
        return hold_out(sequences(name), holdout), {"exclude_seen": True}
    views, orders, products = browse(Browsing())
    classes = products.set_index("item_id")["class"]
    return hold_out_orders(views, orders, holdout)[0], {"classes": classes}


def without_last_items(policy):
    """Published results mostly do not train on the validation item, though they read it."""
    fit = policy.fit
    policy.fit = lambda histories, progress: fit(histories.hold_out_last_basket()[0], progress)
    return policy


def policy_for(spec, seed):
    name, *changes = spec.split()
    settings = dict(change.split("=") for change in changes)
    return make_policy(name, seed, settings.pop("preset", "default"), settings)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", choices=["beauty", "lastfm", "browsing"])
    parser.add_argument("--models", nargs="+", default=["mars", "bestsellers", "mf"])
    parser.add_argument("--holdout", choices=["last", "validation"], default="last")
    parser.add_argument("--strict", action="store_true", help="do not train on the validation item")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    split, rules = protocol(options.log, options.holdout)
    baseline = None
    for spec in reversed(options.models):
        start = time.process_time()
        policy = policy_for(spec, options.seed)
        policy = without_last_items(policy) if options.strict else policy
        outcomes = compare({spec: policy}, split, 10, **rules)
        at_6, at_10, ndcg = (
            outcomes.metric(name, spec, k)
            for name, k in [("recall", 6), ("recall", 10), ("ndcg", 10)]
        )
        baseline = at_6 if baseline is None else baseline
        mean = "{mean:.4f} ({mean_low:.4f} to {mean_high:.4f})"
        lift = "{mean:.4f}, {lift:+.1%} ({lift_low:+.1%} to {lift_high:+.1%})"
        print(
            f"{options.log}, {len(at_6):,} customers | {spec}",
            f"recall@6 {lift.format(**tables.paired(at_6, baseline))}",
            f"HR@10 {mean.format(**tables.paired(at_10, at_10))}",
            f"NDCG@10 {mean.format(**tables.paired(ndcg, ndcg))}",
            f"{time.process_time() - start:.0f} s of CPU",
            *[policy.config] * (policy.name == "mf"),
            sep=" | ",
            flush=True,
        )


if __name__ == "__main__":
    main()

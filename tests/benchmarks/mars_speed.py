"""Time to the same validation NDCG@10 on Beauty: MARS against RecTools' SASRec.

python tests/benchmarks/mars_speed.py peer --peer-python .venv-rectools/bin/python
python tests/benchmarks/mars_speed.py million

The peer trains for a fixed time with each of its settings, and its best check sets the mark. One
MARS network of the same size then trains from scratch for more and more epochs, until a run reaches
it. Times cover indexing the log and training, and not imports or validation.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

from analysis_speed import python_words, run

PEER = Path(__file__).with_name("rectools_peer.py")
# Its full softmax, 128 negatives and cosine logits all learn more slowly on a CPU than these.
PEER_SETTINGS = ['{"n_negatives": 8}', '{"n_negatives": 32, "batch_size": 128}']
EPOCHS = (1, 2, 3, 4, 6, 8, 12, 16, 24)


def write_split(folder):
    from sequence_recall import sequences

    from recommenders.evaluation import hold_out

    for name, frame in hold_out(sequences("beauty"), "validation")._asdict().items():
        frame.to_parquet(f"{folder}/{name}.parquet")


def train_mars(folder, epochs, timer):
    import numpy as np
    import pandas as pd
    import torch

    from recommenders import Recommender, make_policy

    history, baskets = (
        pd.read_parquet(f"{folder}/{name}.parquet") for name in ("history", "baskets")
    )
    policy, now = (
        make_policy("mars", settings={"epochs": epochs, "members": 1}),
        getattr(time, timer),
    )
    torch.optim.Adam([torch.zeros(1)])  # the first optimiser imports more of torch
    start = now()
    recommender = Recommender(policy).fit(history)
    seconds = now() - start
    served = recommender.recommend(history, baskets, exclude_seen=True)
    ranks = served.merge(baskets, on=["customer_id", "item_id"])["rank"]
    print(json.dumps([seconds, float(np.sum(1 / np.log2(ranks + 1)) / len(baskets))]))


def in_a_process(function, *arguments):
    """Peak megabytes and output."""
    return run(python_words(f"import mars_speed; mars_speed.{function}(*{arguments!r})"))[1:]


def show(name, epochs, seconds, ndcg, megabytes):
    print(f"{name:<9}{epochs:5.1f} epochs{seconds:7.1f} s  NDCG@10 {ndcg:.4f}{megabytes:6.0f} MB")


def beside_peer(options):
    with tempfile.TemporaryDirectory() as folder:
        in_a_process("write_split", folder)
        files = [f"{folder}/{name}.parquet" for name in ("history", "baskets")]
        checks = []
        for settings in options.peer_settings:
            words = [*files, str(options.seconds), options.timer, settings]
            _, megabytes, output = run([options.peer_python, PEER, *words])
            print(settings)
            for seconds, epochs, ndcg in json.loads(output.splitlines()[-1]):
                show("RecTools", epochs, seconds, ndcg, megabytes)
                checks.append((ndcg, seconds))
        mark, theirs = max(checks)
        for epochs in EPOCHS:
            megabytes, output = in_a_process("train_mars", folder, epochs, options.timer)
            seconds, ndcg = json.loads(output)
            show("MARS", epochs, seconds, ndcg, megabytes)
            if ndcg >= mark:
                print(
                    f"{mark:.4f}: {seconds:.1f} s against {theirs:.1f} s, {theirs / seconds:.1f}x"
                )
                return
    sys.exit(f"MARS did not reach {mark:.4f}.")


def million(options):
    """A million items, each seen twice, by 200,000 customers."""
    import resource

    import numpy as np
    import pandas as pd

    from recommenders import Recommender, make_policy

    items = np.random.default_rng(0).permutation(2_000_000) // 2
    customers, times = np.divmod(np.arange(len(items)), 10)
    log = pd.DataFrame({"customer_id": customers, "item_id": items, "time": times})
    now, steps = getattr(time, options.timer), {}
    recommender = Recommender(make_policy("mars", settings={"steps": 6}))
    recommender.fit(log, lambda stage, done, total: steps.setdefault(done, now()))
    start = now()
    recommender.recommend(log[:20_000], exclude_seen=True)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{len(recommender.items):,} items: {(steps[6] - steps[1]) / 5:.2f} s a training step, "
        f"{2_000 / (now() - start):.0f} customers served a second, {megabytes:.0f} MB at the peak"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["peer", "million"])
    parser.add_argument("--peer-python", default=".venv-rectools/bin/python")
    parser.add_argument("--seconds", type=float, default=120, help="for each of its settings")
    parser.add_argument("--peer-settings", nargs="+", default=PEER_SETTINGS, help="as JSON")
    parser.add_argument("--timer", choices=["perf_counter", "process_time"], default="perf_counter")
    options = parser.parse_args()
    {"peer": beside_peer, "million": million}[options.study](options)

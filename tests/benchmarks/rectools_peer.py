"""RecTools' SASRec for the speed benchmarks. It needs NumPy 1, and so its own environment:

make .venv-rectools/installed

As a script it trains for a fixed time, and prints the seconds and validation NDCG@10 at each check.
"""

import json
import logging
import sys
import time
import warnings

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import Callback, Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.metrics import NDCG, Precision, Recall, calc_metrics
from rectools.models import SASRecModel, load_model

CHECKS = 4
# As large as one MARS network. RecTools pads every history, so a short window is its best option.
USUAL = {"n_blocks": 1, "n_heads": 2, "n_factors": 64, "dropout_rate": 0.2, "lr": 0.005}
USUAL |= {"loss": "sampled_softmax", "session_max_len": 10, "batch_size": 256}


class Clock(Callback):
    """Keeps the weights at even times, so that scoring them costs the training no time."""

    def __init__(self, seconds, now):
        self.seconds, self.now, self.start, self.kept = seconds, now, now(), []

    def __deepcopy__(self, memo):
        return self  # RecTools copies its trainer

    def on_train_batch_end(self, trainer, module, *_):
        if (spent := self.now() - self.start) >= self.seconds * (len(self.kept) + 1) / CHECKS:
            weights = {name: value.clone() for name, value in module.state_dict().items()}
            self.kept.append((spent, trainer.global_step / trainer.num_training_batches, weights))
            trainer.should_stop = len(self.kept) == CHECKS


def quiet_trainer(*callbacks, epochs=1):
    quiet = dict.fromkeys(["enable_progress_bar", "enable_model_summary", "logger"], False)
    return Trainer(max_epochs=epochs, callbacks=[*callbacks], enable_checkpointing=False, **quiet)


def read(path):
    log = pd.read_parquet(path).rename(columns={"customer_id": "user_id"})
    return log.assign(weight=1.0, datetime=pd.to_datetime(log["time"], unit="D"))


def one_epoch(dataset):
    return SASRecModel(**USUAL, n_negatives=8, get_trainer_func=quiet_trainer).fit(dataset)


def train(path, out):
    one_epoch(Dataset.construct(read(path))).save(out)


def recommend(model, path, out):
    dataset = Dataset.construct(read(path))
    customers = dataset.user_id_map.external_ids
    load_model(model).recommend(customers, dataset, k=10, filter_viewed=True).to_parquet(out)


def evaluate(path):
    log = read(path)
    is_last = log["time"] == log.groupby("user_id")["time"].transform("max")
    dataset, baskets = Dataset.construct(log[~is_last]), log[is_last]
    served = one_epoch(dataset).recommend(baskets["user_id"], dataset, k=10, filter_viewed=True)
    return calc_metrics(
        {kind.__name__: kind(10) for kind in (Recall, Precision, NDCG)}, served, baskets
    )


def main(history_path, baskets_path, seconds, timer, *changes):
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    seed_everything(0)
    history, baskets = read(history_path), read(baskets_path)
    settings = USUAL | json.loads(changes[0] if changes else "{}")
    clock = Clock(float(seconds), getattr(time, timer))
    dataset = Dataset.construct(history)
    model = SASRecModel(**settings, get_trainer_func=lambda: quiet_trainer(clock, epochs=-1))
    model.get_config = lambda **_: {}  # a lambda has no importable name to record
    model.fit(dataset)

    checks = []
    for spent, epochs, weights in clock.kept:
        model.lightning_model.load_state_dict(weights)
        with torch.no_grad():
            served = model.recommend(baskets["user_id"], dataset, k=10, filter_viewed=True)
        ranks = served.merge(baskets, on=["user_id", "item_id"])["rank"]
        checks.append([spent, epochs, float(np.sum(1 / np.log2(ranks + 1)) / len(baskets))])
    print(json.dumps(checks))


if __name__ == "__main__":
    main(*sys.argv[1:])

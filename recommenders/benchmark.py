"""T-REX's and MARS's training speed against torch's stock layers, and their scoring speed.

Example: python -m recommenders.benchmark log.parquet

The file has columns customer_id, item_id and time. Every variant starts from the same weights and
sees the same samples, so their validation losses should agree. For MARS a sample is a position.
"""

import argparse
import time
from contextlib import nullcontext
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import torch
from pyarrow import ArrowInvalid

from recommenders import Recommender, RecommenderError, devices, make_policy, trainer
from recommenders.histories import Histories
from recommenders.mars import Mars
from recommenders.mars.sequences import Sequences
from recommenders.mars.stock import StockEncoder
from recommenders.ranking import top_items
from recommenders.registry import TRANSFORMERS
from recommenders.trex import PRESETS, TRex
from recommenders.trex.model import Transformer
from recommenders.trex.splitting import Splitter
from recommenders.trex.stock import StockTransformer

VARIANTS = ("stock", "eager", "compiled")
BATCH_SIZES = {"trex": 512, "mars": 8_192}
VALIDATION_BATCHES = 8
HELD_OUT_EVERY = 10  # customers


def clock(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def measure(
    histories: Histories, policy: TRex | Mars, variant: str, warm_up: int
) -> dict[str, Any]:
    """Train for `config.steps`, timing all but the first `warm_up`. Drawing samples counts."""
    is_held_out = np.arange(len(histories)) % HELD_OUT_EVERY == 0
    config, seed = policy.config, policy.seed
    lessons = policy.prepare(histories.take(np.flatnonzero(~is_held_out)))
    model, device = policy.model, policy.device
    if variant == "stock":
        use_stock_layers(policy)

    times = {0: clock(device)}

    def on_step(done: int, total: int) -> None:
        if done in (warm_up, total):
            times[done] = clock(device)

    # An epoch as long as the run, so that a small log does not cut it short.
    samples = config.steps * config.batch_size
    with trainer.compiled_blocks(model) if variant == "compiled" else nullcontext():
        trainer.train(model, replace(lessons, epoch_samples=samples), config, seed, on_step)
    seconds = times[config.steps] - times[warm_up]

    held_out = validation_batches(policy, histories.take(np.flatnonzero(is_held_out)))
    loss = trainer.mean_loss(model, held_out, devices.training_precision(device))
    model.eval()
    policy.finish()
    members = len(model.members)
    return {
        "samples/s": (config.steps - warm_up) * config.batch_size * members / seconds,
        "warm-up s": times[warm_up] - times[0],
        "validation loss": loss.item(),
        "scored/s": scoring_rate(policy, histories) if variant == "eager" else np.nan,
    }


def use_stock_layers(policy: TRex | Mars) -> None:
    if isinstance(policy, Mars):
        for network in policy.model.members:
            network.blocks = torch.nn.ModuleList([StockEncoder(network.blocks, policy.config)])
    else:
        for member in policy.model.members:
            assert isinstance(member.transformer, Transformer)
            member.transformer = StockTransformer(member.transformer, policy.config)
    policy.model.to(policy.device)


def validation_batches(policy: TRex | Mars, histories: Histories) -> list[Any]:
    if isinstance(policy, TRex):
        lessons = Splitter(histories, policy.reader).lessons
    else:
        lessons = policy.lessons(Sequences.of(histories, policy.numbers), np.arange(len(histories)))
    rng, size = np.random.default_rng(policy.seed), policy.config.batch_size
    return [lessons.draw(rng, size, turn) for turn in range(VALIDATION_BATCHES)]


def scoring_rate(policy: TRex | Mars, histories: Histories) -> float:
    """Customers a second, from histories to slates of 10."""
    days = np.full(len(histories), histories.days.max() + 1)
    top_items(policy, histories.take(slice(8)), days[:8], 10)
    start = clock(policy.device)
    top_items(policy, histories, days, 10)
    return len(histories) / (clock(policy.device) - start)


def main(words: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(
        "python -m recommenders.benchmark",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("file")
    parser.add_argument(
        "--presets", nargs="+", choices=PRESETS, default=["paper", "default", "large"]
    )
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    parser.add_argument("--models", nargs="+", choices=TRANSFORMERS, default=list(TRANSFORMERS))
    parser.add_argument("--batch-size", type=int, help=f"default {BATCH_SIZES}")
    parser.add_argument("--steps", type=int, default=150, help="timed steps (default 150)")
    parser.add_argument("--warm-up", type=int, default=30, help="steps before those (default 30)")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(words)
    if options.steps < 1 or min(options.warm_up, options.seed) < 0:
        parser.error("--steps must be at least 1, and no number negative")

    device = devices.best_device()
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    print(f"{hardware}, torch {torch.__version__}, {devices.training_precision(device)}")
    changes = {
        "steps": options.warm_up + options.steps,
        "epochs": 1,
        "patience": 0,
        "compile": False,
    }
    records = []
    try:
        log = pd.read_parquet(options.file)
        for name, preset in product(options.models, options.presets):
            changes["batch_size"] = options.batch_size or BATCH_SIZES[name]
            torch.compiler.reset()  # or earlier presets would use up the allowance of recompiles
            for variant in options.variants:
                policy = make_policy(name, options.seed, preset, changes)
                assert isinstance(policy, TRex | Mars)
                histories = Recommender(policy).training_histories(log)
                figures = measure(histories, policy, variant, options.warm_up)
                records.append({"model": name, "preset": preset, "variant": variant} | figures)
                print(f"{name} {preset}, {variant}: {figures['samples/s']:,.0f}/s", flush=True)
    except (OSError, ArrowInvalid, RecommenderError) as error:
        parser.error(f"{options.file}: {error}")
    table = pd.DataFrame(records)
    stock = table[table["variant"] == "stock"].set_index(["model", "preset"])["samples/s"]
    rates = stock.reindex(pd.MultiIndex.from_frame(table[["model", "preset"]])).to_numpy()
    table.insert(4, "x stock", table["samples/s"] / rates)
    print(table.to_string(index=False, na_rep="", float_format="{:,.3f}".format))
    return table


if __name__ == "__main__":
    main()

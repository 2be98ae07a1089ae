"""The training loop for any torch model whose `forward` takes a batch and returns its loss."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import distributed, nn

from recommenders import devices
from recommenders.blocks import Block
from recommenders.checkpoints import Checkpoint, Run
from recommenders.errors import RecommenderError
from recommenders.processes import process_count, process_rank
from recommenders.settings import Training

WARM_UP_SHARE = 0.05
FEWEST_STEPS = 50  # the cap on epochs never cuts a run shorter than this
BATCHES_AHEAD = 4


@dataclass(frozen=True)
class Lessons:
    """What a model learns from."""

    # From a generator, a size and the batch's number, that many samples on the CPU.
    draw: Callable[[np.random.Generator, int, int], Any]
    epoch_samples: int
    validation: Sequence[Any] = ()  # batches, for early stopping


def train(
    model: nn.Module,
    lessons: Lessons,
    settings: Training,
    seed: int,
    on_step: Callable[[int, int], None],
    checkpoint: Checkpoint | None = None,
) -> None:
    """Train in place. Under torchrun the processes share each batch and end with one model."""
    device = next(model.parameters()).device
    precision = devices.training_precision(device)
    epoch_steps = math.ceil(lessons.epoch_samples / settings.batch_size)
    steps = min(settings.steps, max(FEWEST_STEPS, math.ceil(settings.epochs * epoch_steps)))
    run = start_run(model, settings, precision)
    if checkpoint:
        checkpoint.restore(run)
    compiling = (
        compiled_blocks(model) if settings.compile and device.type == "cuda" else nullcontext()
    )

    with devices.shared_model(model, device) as shared, devices.seeded(seed, device), compiling:
        saved_at = time.monotonic()
        model.train()
        for batch in batches(lessons, settings.batch_size, seed, range(run.step, steps), device):
            devices.reseed(int(_generator(seed, run.step).integers(2**63)), device)
            take_step(run, shared, batch, settings, steps, precision)
            if lessons.validation and (run.step % epoch_steps == 0 or run.step == steps):
                _keep_if_best(run, lessons.validation, precision)
                if run.step - run.best_step >= settings.patience * epoch_steps:
                    on_step(steps, steps)
                    break
            is_due = checkpoint and time.monotonic() - saved_at >= checkpoint.every_seconds
            if checkpoint and is_due and process_rank() == 0:
                checkpoint.save(run)
                saved_at = time.monotonic()
            on_step(run.step, steps)
    if run.best_weights:
        model.load_state_dict(run.best_weights)
    model.eval()
    if not all(weight.isfinite().all() for weight in model.parameters()):
        raise RecommenderError("Training diverged. Lower learning_rate.")


def start_run(model: nn.Module, settings: Training, precision: torch.dtype) -> Run:
    kind = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
    optimizer = kind(
        model.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )
    # Small gradients underflow in float16; bfloat16 has the range of float32.
    device = next(model.parameters()).device
    scaler = torch.amp.GradScaler(device.type, enabled=precision == torch.float16)
    return Run(model, optimizer, scaler)


def take_step(
    run: Run, model: nn.Module, batch: Any, settings: Training, steps: int, precision: torch.dtype
) -> None:
    """One update. Nothing in it reads a value back from a GPU, so the host can run ahead."""
    rising, falling = (run.step + 1) / (WARM_UP_SHARE * steps), 1 - run.step / steps
    factor = min(rising, falling) if settings.schedule == "linear" else 1
    for group in run.optimizer.param_groups:
        group["lr"] = settings.learning_rate * factor
    with devices.autocast(next(model.parameters()).device, precision):
        loss = model(batch)
    run.optimizer.zero_grad()
    torch.autograd.backward(run.scaler.scale(loss))
    run.scaler.unscale_(run.optimizer)
    nn.utils.clip_grad_norm_(model.parameters(), settings.max_gradient_norm, foreach=True)
    run.scaler.step(run.optimizer)
    run.scaler.update()
    run.step += 1


@contextmanager
def compiled_blocks(model: nn.Module) -> Iterator[None]:
    """Like blocks share their compiled code, so this is far quicker than compiling the model.

    Afterwards they run eagerly again: scoring's shapes and precision would compile anew.
    """
    blocks = [module for module in model.modules() if isinstance(module, Block)]
    for block in blocks:
        vars(block)["forward"] = torch.compile(block.forward, dynamic=True)
    try:
        yield
    finally:
        for block in blocks:
            del vars(block)["forward"]


def batches(
    lessons: Lessons, batch_size: int, seed: int, steps: range, device: torch.device
) -> Iterator[Any]:
    """This process's share of each step's batch. For a GPU, threads draw them ahead of time."""

    def draw(step: int) -> Any:
        turn = step * process_count() + process_rank()
        return lessons.draw(_generator(seed, step), math.ceil(batch_size / process_count()), turn)

    if device.type == "cpu":
        yield from map(draw, steps)
        return
    with ThreadPoolExecutor(BATCHES_AHEAD) as pool:
        coming = [pool.submit(draw, step) for step in steps[:BATCHES_AHEAD]]
        for step in steps:
            if step + BATCHES_AHEAD in steps:
                coming.append(pool.submit(draw, step + BATCHES_AHEAD))
            yield devices.moved(coming.pop(0).result(), device)


def mean_loss(model: nn.Module, held_out: Sequence[Any], precision: torch.dtype) -> torch.Tensor:
    device = next(model.parameters()).device
    model.eval()
    with torch.no_grad(), devices.autocast(device, precision):
        losses = [model(devices.moved(batch, device)) for batch in held_out]
    model.train()
    return torch.stack(losses).mean()


def _keep_if_best(run: Run, held_out: Sequence[Any], precision: torch.dtype) -> None:
    loss = mean_loss(run.model, held_out, precision)
    if process_count() > 1:  # all must stop at the same step, whatever their rounding
        distributed.broadcast(loss, src=0)
    if loss.item() < run.best_loss:
        run.best_step, run.best_loss = run.step, loss.item()
        run.best_weights = {name: value.clone() for name, value in run.model.state_dict().items()}


def _generator(seed: int, step: int) -> np.random.Generator:
    return np.random.default_rng([seed % 2**64, step, process_rank()])

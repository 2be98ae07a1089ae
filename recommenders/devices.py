"""Where and in what precision a model runs, alone or as one of torchrun's processes."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils._pytree import tree_map_only

from recommenders.processes import process_count

Batch = TypeVar("Batch")


def best_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())))


def training_precision(device: torch.device) -> torch.dtype:
    if device.type != "cuda":
        return torch.float32
    # Older GPUs emulate bfloat16, slowly, and torch counts that as support unless told not to.
    is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if is_native else torch.float16


def autocast(device: torch.device, precision: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, dtype=precision, enabled=precision != torch.float32)


def moved(batch: Batch, device: torch.device) -> Batch:
    """Nested tuples of tensors, copied to a GPU without waiting for its queue to empty."""
    if device.type == "cpu":
        return batch
    copied: Batch = tree_map_only(
        Tensor, lambda tensor: tensor.pin_memory().to(device, non_blocking=True), batch
    )
    return copied


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch within the block, and give the caller's random state back afterwards."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        reseed(seed, device)
        yield


def reseed(seed: int, device: torch.device) -> None:
    """Unlike `torch.manual_seed`, this leaves other devices alone and is quick."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


@contextmanager
def shared_model(model: nn.Module, device: torch.device) -> Iterator[nn.Module]:
    """The model, with its gradients averaged over torchrun's processes if there are several."""
    if process_count() == 1:
        yield model
        return
    if not distributed.is_initialized():
        if device.type == "cuda":
            torch.cuda.set_device(device)
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        # Not sooner: the wrapper would then free the group with the GIL held, and can deadlock.
        atexit.register(_leave_group)
    yield DistributedDataParallel(model)
    distributed.barrier()


def _leave_group() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()

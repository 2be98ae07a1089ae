"""A training run's state in one safetensors file, so that it can go on after a kill."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from recommenders.errors import RecommenderError
from recommenders.files import replacing


@dataclass
class Run:
    """Everything that changes as a model trains. Batches and dropout follow from the step."""

    model: nn.Module
    optimizer: torch.optim.Optimizer
    scaler: torch.amp.GradScaler
    step: int = 0
    best_step: int = 0
    best_loss: float = math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    fingerprint: str  # of the log and the settings: another run's file is never resumed
    every_seconds: float

    def save(self, run: Run) -> None:
        groups = {"model": run.model.state_dict(), "best": run.best_weights}
        groups |= {
            str(index): state for index, state in run.optimizer.state_dict()["state"].items()
        }
        tensors = {
            f"{group}/{name}": tensor.cpu()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        counters = [run.step, run.best_step, run.best_loss, run.scaler.state_dict()]
        with replacing(self.path.parent, self.path.name) as (scratch,):
            save_file(tensors, scratch, {"run": self.fingerprint, "counters": json.dumps(counters)})

    def restore(self, run: Run) -> None:
        """Bring `run` to where the file left off, if there is a file."""
        if not self.path.exists():
            return
        groups: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(self.path, framework="pt") as file:
                metadata = file.metadata() or {}
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    group, _, name = key.partition("/")
                    groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        except SafetensorError as error:
            raise RecommenderError(
                f"The checkpoint {self.path} is damaged ({error}). Delete it to start again."
            ) from error
        if metadata.get("run") != self.fingerprint:
            raise RecommenderError(
                f"The checkpoint {self.path} is from another log or other settings. "
                "Repeat the run that wrote it, or delete it to start again."
            )
        run.step, run.best_step, run.best_loss, scaler_state = json.loads(metadata["counters"])
        run.model.load_state_dict(groups.pop("model"))
        run.best_weights = groups.pop("best", {})
        state = {int(index): members for index, members in groups.items()}
        run.optimizer.load_state_dict(run.optimizer.state_dict() | {"state": state})
        if scaler_state:
            run.scaler.load_state_dict(scaler_state)

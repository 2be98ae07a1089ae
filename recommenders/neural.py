"""What the transformers share as policies: a device, the trainer, checkpoints and weights."""

import math
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from recommenders import devices
from recommenders.arrays import Ints
from recommenders.checkpoints import Checkpoint
from recommenders.histories import Histories
from recommenders.policy import Arrays, Progress, silent
from recommenders.settings import Network
from recommenders.trainer import Lessons, train

VALIDATION_SHARE = 0.1  # of customers, when stopping early
MOST_VALIDATION_SAMPLES = 8_192
# A CPU is quickest while a batch stays in its cache; a GPU wants few, large launches.
SCORING_TOKENS = {"cpu": 16_384, "cuda": 262_144}


class NeuralPolicy:
    title: str
    model: nn.Module

    def __init__(self, config: Network, seed: int) -> None:
        self.config, self.seed = config, seed
        self.device = devices.best_device()
        self.checkpoint: tuple[Path, float] | None = None

    def prepare(self, histories: Histories) -> Lessons:
        """Build an untrained model for these histories, and its samples."""
        raise NotImplementedError

    def finish(self) -> None:
        """Get ready to serve, once the model has its weights."""

    def resume_from(self, path: Path, every_seconds: float) -> None:
        self.checkpoint = (path, every_seconds)

    def fit(self, histories: Histories, progress: Progress = silent) -> None:
        lessons = self.prepare(histories)
        checkpoint = None
        if self.checkpoint:
            path, every_seconds = self.checkpoint
            checkpoint = Checkpoint(path, self._fingerprint(histories), every_seconds)
        train(
            self.model,
            lessons,
            self.config,
            self.seed,
            lambda done, total: progress(f"Training {self.title}", done, total),
            checkpoint,
        )
        self.finish()

    def set_aside(
        self, rows: Ints, lessons_of: Callable[[Ints], Lessons]
    ) -> tuple[Ints, list[Any]]:
        """The rows to learn from, and batches of the others, which say when to stop."""
        if not self.config.patience or len(rows) < 2:
            return rows, []
        rng, size = np.random.default_rng(self.seed % 2**64), self.config.batch_size
        order, count = rng.permutation(rows), max(1, round(VALIDATION_SHARE * len(rows)))
        exam = lessons_of(order[:count])
        turns = math.ceil(min(exam.epoch_samples, MOST_VALIDATION_SAMPLES) / size)
        return order[count:], [exam.draw(rng, size, turn) for turn in range(turns)]

    def weights(self) -> Arrays:
        return {name: value.cpu().numpy() for name, value in self.model.state_dict().items()}

    def load_weights(self, weights: Arrays) -> None:
        self.model.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
        self.model.eval()
        self.finish()

    def _fingerprint(self, histories: Histories) -> str:
        digest = sha256(repr((self.config, self.seed, histories.dated)).encode())
        for array in (*histories.purchases(), histories.basket_numbers, histories.amounts):
            digest.update(b"" if array is None else array.tobytes())
        return digest.hexdigest()

"""The six position encodings. Each is a rule from a purchase to a row of a table."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit
from torch import nn

from recommenders.arrays import Ints
from recommenders.blocks import EMBEDDING_SCALE, small_table
from recommenders.trex.config import TRexConfig

DAY_BUCKETS = 64  # on each side of the pivot
SIGMOID_LEVELS = 128
LONGEST_CALENDAR = 3_660  # days; anything earlier shares the first row


@dataclass(frozen=True)
class Positions:
    config: TRexConfig
    first_day: int  # of the training log
    last_day: int

    @property
    def span(self) -> int:
        return min(self.last_day - self.first_day + 1, LONGEST_CALENDAR)

    @property
    def count(self) -> int:
        return {
            "relative_days": 2 * DAY_BUCKETS,
            "sequential": self.config.history_tokens + 1 + self.config.target_tokens,
            "sinusoidal": self.span,
            "learned": self.span,
            "weekly": self.span // 7 + 1,
            "sigmoid": SIGMOID_LEVELS,
        }[self.config.positions]

    def of(self, days: Ints, pivots: Ints, steps: Ints) -> Ints:
        """`steps` counts tokens from the pivot: negative in the encoder, from 0 in the decoder."""
        absolute = days - (self.last_day + 1 - self.span)
        match self.config.positions:
            case "relative_days":
                # About a bucket a day for a week, ever wider after that.
                buckets = np.rint(8 * np.log2(1 + np.abs(days - pivots) / 8))
                rows = np.minimum(buckets, DAY_BUCKETS - 1) + DAY_BUCKETS * (steps >= 0)
            case "sequential":
                rows = steps + self.config.history_tokens + 1
            case "weekly":
                rows = absolute // 7
            case "sigmoid":  # steepest at the end of the log, flat in the distant past
                rows = SIGMOID_LEVELS * expit(4 * (absolute / self.span - 1))
            case "sinusoidal" | "learned":
                rows = absolute
        clipped: Ints = np.clip(rows, 0, self.count - 1).astype(np.int64)
        return clipped

    def table(self) -> nn.Embedding:
        width = self.config.width
        table = small_table(self.count, width)
        if self.config.positions == "sinusoidal":
            columns = torch.arange(width)
            angles = torch.arange(self.count)[:, None] / 10_000 ** (columns // 2 * 2 / width)
            waves = torch.where(columns % 2 == 0, angles.sin(), angles.cos())
            table.weight.requires_grad_(False).copy_(EMBEDDING_SCALE * waves)
        return table

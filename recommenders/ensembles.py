"""Networks that are trained side by side, each on batches of its own."""

from collections.abc import Iterable, Sequence
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn

Member = TypeVar("Member", bound=nn.Module)


class SideBySide(nn.Module, Generic[Member]):
    def __init__(self, members: Iterable[Member]) -> None:
        super().__init__()
        self.members = list(members)
        for number, member in enumerate(self.members):
            self.add_module(f"member{number}", member)  # the names in saved weights

    def forward(self, batches: Sequence[Any]) -> Tensor:
        """The members' mean loss."""
        losses = [member(batch) for member, batch in zip(self.members, batches, strict=True)]
        return torch.stack(losses).mean()

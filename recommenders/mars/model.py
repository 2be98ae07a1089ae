"""The MARS network and its losses."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.linalg import vecdot
from torch.nn.functional import embedding_bag, linear, normalize, pad, softplus

from recommenders.blocks import Block, Layout
from recommenders.ensembles import SideBySide
from recommenders.mars.batches import Batch, Steps
from recommenders.mars.config import MarsConfig
from recommenders.mars.repeats import LEVELS

INITIAL_SCALE = 0.02
MOST_ITEM_WEIGHTS = 64_000_000  # a huge catalog gets fewer members, to stay within memory
OFFSET_SCALE = 10.0  # Adam moves a weight by about the learning rate a step; these must go far


class MarsModel(nn.Module):
    def __init__(self, n_items: int, config: MarsConfig) -> None:
        super().__init__()
        self.config = config
        self.items = nn.Parameter(torch.randn(n_items, config.width).mul_(INITIAL_SCALE))
        self.positions = nn.Parameter(torch.randn(config.length, config.width).mul_(INITIAL_SCALE))
        self.input_norm = nn.LayerNorm(config.width)
        self.dropout = nn.Dropout(config.input_dropout)
        shape = (config.width, config.heads, config.feed_forward, config.dropout)
        self.blocks = nn.ModuleList(Block(*shape) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.width)
        if config.repeats:
            self.by_count = nn.Parameter(torch.zeros(LEVELS, 1, LEVELS))
            self.by_age = nn.Parameter(torch.zeros(LEVELS, 1))

    def forward(self, batch: Batch) -> Tensor:
        """The loss."""
        table = self.items.index_select(0, batch.used)
        states = self._embed(table, batch.steps)
        for block in self.blocks:
            states = block(states, batch.bands, causal=True)
        states, table = self.norm(states), self.answers(table)

        rivals, is_bce = table.index_select(0, batch.rivals), self.config.loss == "bce"
        if is_bce:
            against = vecdot(states.index_select(0, batch.askers), rivals).float()
        else:
            against = linear(states, rivals, batch.rival_weights).float()
        if batch.seen is not None:
            spots, cells = batch.seen
            against = against.put_(spots, self.offsets().index_select(0, cells), accumulate=True)
        if not is_bce and batch.rival_weights is None:
            chances: Tensor = against.log_softmax(dim=1).take(
                batch.askers * len(rivals) + batch.targets
            )
            return -(chances * batch.weights).sum()

        scores = vecdot(states.index_select(0, batch.askers), table.index_select(0, batch.targets))
        if batch.target_cells is not None:
            scores = scores + self.offsets().index_select(0, batch.target_cells)
        if is_bce:
            surprises = softplus(-scores) + softplus(against)
        else:
            # Each target against the rivals alone, so that a token's targets do not compete.
            totals = _LogSumExp.apply(against)  # type: ignore[no-untyped-call]
            surprises = softplus(totals.index_select(0, batch.askers) - scores)
        return (surprises * batch.weights).sum()

    def latest_states(self, steps: Steps, layout: Layout) -> Tensor:
        """A vector for each sequence, whose product with an item's is that item's score."""
        states = self._embed(self.items, steps)
        *earlier, last = self.blocks
        for block in earlier:
            states = block(states, layout, causal=True)
        assert isinstance(last, Block)
        latest: Tensor = self.norm(last.at_ends(states, layout))
        return latest

    def answers(self, embeddings: Tensor) -> Tensor:
        """Items' vectors as they are scored. Holding their length fixed curbs overfitting."""
        length = self.config.item_norm
        return normalize(embeddings, dim=1) * length if length else embeddings

    def offsets(self) -> Tensor:
        """What each repeat cell adds to an item's score. The last is for items not seen."""
        return pad((self.by_count + self.by_age).flatten() * OFFSET_SCALE, (0, 1))

    def _embed(self, table: Tensor, steps: Steps) -> Tensor:
        items = embedding_bag(
            steps.items, table, steps.offsets, mode="sum", per_sample_weights=steps.shares
        )
        summed = items + self.positions.index_select(0, steps.positions)
        embedded: Tensor = self.dropout(self.input_norm(summed))
        return embedded


class Ensemble(SideBySide[MarsModel]):
    """Most items are seen a few times, so much of an embedding is noise, which a mean cancels."""

    def __init__(self, n_items: int, config: MarsConfig) -> None:
        count = min(config.members, max(1, MOST_ITEM_WEIGHTS // max(1, n_items * config.width)))
        super().__init__(MarsModel(n_items, config) for _ in range(count))

    def item_vectors(self) -> Tensor:
        return torch.hstack([member.answers(member.items) for member in self.members])

    def position_vectors(self) -> Tensor:
        return torch.hstack([member.positions for member in self.members])

    def latest_states(self, steps: Steps, layout: Layout) -> Tensor:
        """Their products with `item_vectors` are the means of the members' scores."""
        states = [member.latest_states(steps, layout) for member in self.members]
        return torch.hstack(states) / len(states)

    def offsets(self) -> Tensor:
        return torch.stack([member.offsets() for member in self.members]).mean(dim=0)


class _LogSumExp(torch.autograd.Function):
    """Over each row. torch's own makes five passes over the logits, and exponentiates twice."""

    @staticmethod
    def forward(context: Any, logits: Tensor) -> Tensor:
        shares = logits.softmax(dim=1)
        context.save_for_backward(shares)
        return logits.amax(dim=1) - shares.amax(dim=1).log()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        shares: Tensor = context.saved_tensors[0]
        return shares.mul_(gradient[:, None])

"""Pre-norm transformer blocks on fused attention, over sequences laid end to end."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from recommenders.arrays import Ints

FLASH_IS_BUILT = torch.backends.cuda.is_flash_attention_available()
if FLASH_IS_BUILT:  # the import takes a second, which a CPU need not pay
    from torch.nn.attention.varlen import varlen_attn

EMBEDDING_SCALE = 0.1
LONGEST_STEP = 16  # grids grow in steps, so that compiled blocks meet few shapes
BAND_ENDS = (6, 16, 40)


class Layout(NamedTuple):
    """Where the sequences lie in a flat run of tokens. Only attention needs to know."""

    bounds: Tensor  # int32: sequence r is tokens bounds[r]:bounds[r + 1]
    is_real: Tensor  # rows x longest: the grid that would hold them, padded on the right
    cells: Tensor | None  # each token's place in that grid, flattened; None if it has no padding

    @classmethod
    def of(cls, lengths: Ints, step: int = LONGEST_STEP) -> "Layout":
        longest = int(lengths.max(initial=0))
        is_full = bool((lengths == longest).all())
        width = longest if is_full else -(-longest // step) * step
        is_real = np.arange(width) < lengths[:, None]
        bounds = np.append(0, np.cumsum(lengths)).astype(np.int32)
        cells = None if is_full else torch.from_numpy(np.flatnonzero(is_real))
        return cls(torch.from_numpy(bounds), torch.from_numpy(is_real), cells)

    def padded(self, tokens: Tensor) -> Tensor:
        if self.cells is not None:
            grid = tokens.new_zeros(self.is_real.numel(), *tokens.shape[1:])
            tokens = grid.index_copy_(0, self.cells, tokens)
        return tokens.reshape(*self.is_real.shape, *tokens.shape[1:])

    def unpadded(self, grid: Tensor) -> Tensor:
        tokens = grid.flatten(0, 1)
        return tokens if self.cells is None else tokens.index_select(0, self.cells)


class Bands(NamedTuple):
    """Sequences from shortest to longest, in a grid for each range of lengths.

    Where most are short, one grid as wide as the longest would be nearly all padding.
    """

    layouts: list[Layout]
    tokens: list[int]  # in each

    @classmethod
    def of(cls, rising_lengths: Ints) -> "Bands":
        parts = np.split(rising_lengths, np.searchsorted(rising_lengths, BAND_ENDS, side="right"))
        parts = [part for part in parts if len(part)]
        return cls([Layout.of(part, 1) for part in parts], [int(part.sum()) for part in parts])


def has_ragged_kernel(query: Tensor) -> bool:
    """FlashAttention reads unpadded sequences. It needs what bfloat16 needs: Ampere or later."""
    head_width = query.shape[-1]
    is_supported = head_width % 8 == 0 and head_width <= 128 and FLASH_IS_BUILT
    return query.is_cuda and query.dtype == torch.bfloat16 and is_supported


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    asking: Layout | Bands,
    asked: Layout | Bands,
    causal: bool,
) -> Tensor:
    """Attention within each sequence, on tensors of tokens x heads x head width."""
    if isinstance(asking, Bands) or isinstance(asked, Bands):
        assert isinstance(asking, Bands)  # and it is self-attention
        queries, keys, values = (
            torch.split(tensor, asking.tokens) for tensor in (query, key, value)
        )
        bands = zip(queries, keys, values, asking.layouts, strict=True)
        return torch.cat([attend(q, k, v, band, band, causal) for q, k, v, band in bands])
    # Causal sequences here are short and little padded, which suits the ordinary kernel.
    if not causal and has_ragged_kernel(query):
        longest = (asking.is_real.shape[1], asked.is_real.shape[1])
        mixed = varlen_attn(query, key, value, asking.bounds, asked.bounds, *longest)
        assert isinstance(mixed, Tensor)
        return mixed
    # Padding on the right is out of a causal token's sight.
    mask = None if causal or asked.cells is None else asked.is_real[:, None, None, :]
    grids = (asking.padded(query), asked.padded(key), asked.padded(value))
    query, key, value = (grid.transpose(1, 2) for grid in grids)
    mixed = scaled_dot_product_attention(query, key, value, attn_mask=mask, is_causal=causal)
    return asking.unpadded(mixed.transpose(1, 2))


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(width, width, bias=False)
        self.key_value = nn.Linear(width, 2 * width, bias=False)
        self.out = nn.Linear(width, width, bias=False)

    def forward(
        self,
        tokens: Tensor,
        asking: Layout | Bands,
        context: Tensor,
        asked: Layout | Bands,
        causal: bool = False,
    ) -> Tensor:
        query = self.query(tokens).unflatten(-1, (self.heads, -1))
        key, value = self.key_value(context).unflatten(-1, (2, self.heads, -1)).unbind(1)
        attended: Tensor = self.out(attend(query, key, value, asking, asked, causal).flatten(1))
        return attended


class Block(nn.Module):
    """Self-attention, attention to an encoder's output if `cross`, then a feed-forward layer."""

    def __init__(
        self, width: int, heads: int, feed_forward: int, dropout: float, cross: bool = False
    ) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.attention = Attention(width, heads)
        if cross:
            self.cross_norm = nn.LayerNorm(width)
            self.cross_attention = Attention(width, heads)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, feed_forward),
            nn.ReLU(inplace=True),
            nn.Linear(feed_forward, width),
        )
        self.dropout = nn.Dropout(dropout)

    def forward(
        self,
        tokens: Tensor,
        layout: Layout | Bands,
        causal: bool = False,
        memory: tuple[Tensor, Layout] | None = None,
    ) -> Tensor:
        normed = self.attention_norm(tokens)
        tokens = tokens + self.dropout(self.attention(normed, layout, normed, layout, causal))
        if memory is not None:
            recalled = self.cross_attention(self.cross_norm(tokens), layout, *memory)
            tokens = tokens + self.dropout(recalled)
        updated: Tensor = tokens + self.dropout(self.feed_forward(tokens))
        return updated

    def at_ends(self, tokens: Tensor, layout: Layout) -> Tensor:
        """What `forward` gives for each sequence's last token, without the work for the others."""
        last, normed = layout.bounds[1:].long() - 1, self.attention_norm(tokens)
        bounds = torch.arange(len(last) + 1, dtype=torch.int32, device=last.device)
        singles = Layout(bounds, layout.is_real[:, :1], None)
        ends = tokens[last] + self.dropout(self.attention(normed[last], singles, normed, layout))
        updated: Tensor = ends + self.dropout(self.feed_forward(ends))
        return updated


def small_table(rows: int, width: int) -> nn.Embedding:
    """Torch's default scale of 1 would take most of a short run to unlearn."""
    table = nn.Embedding(rows, width)
    nn.init.normal_(table.weight, std=EMBEDDING_SCALE)
    return table

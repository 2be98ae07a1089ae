"""torch's own `nn.TransformerEncoder` on one padded grid, in place of MARS's blocks."""

import torch
from torch import Tensor, nn

from recommenders.blocks import Bands, Block
from recommenders.mars.config import MarsConfig
from recommenders.stock import block_weights, match_dropout


class StockEncoder(nn.Module):
    """Starts from the weights of `blocks`, and without dropout computes the same function."""

    def __init__(self, blocks: nn.ModuleList, config: MarsConfig) -> None:
        super().__init__()
        shape = (config.width, config.heads, config.feed_forward, config.dropout)
        layer = nn.TransformerEncoderLayer(*shape, batch_first=True, norm_first=True)
        self.stock = nn.TransformerEncoder(layer, config.layers, enable_nested_tensor=False)
        match_dropout(self.stock)
        weights: dict[str, Tensor] = {}
        for number, block in enumerate(blocks):
            assert isinstance(block, Block)
            weights |= block_weights(block, f"layers.{number}")
        self.stock.load_state_dict(weights)

    def forward(self, tokens: Tensor, bands: Bands, causal: bool) -> Tensor:
        steps = bands.layouts[-1].is_real.shape[1]
        parts = list(zip(bands.layouts, torch.split(tokens, bands.tokens), strict=True))
        grids = [band.padded(part) for band, part in parts]
        grid = torch.cat([nn.functional.pad(g, (0, 0, 0, steps - g.shape[1])) for g in grids])
        future = nn.Transformer.generate_square_subsequent_mask(steps, tokens.device)
        encoded = self.stock(grid, future, is_causal=causal).split([len(g) for g in grids])
        return torch.cat(
            [
                band.unpadded(rows[:, : band.is_real.shape[1]])
                for band, rows in zip(bands.layouts, encoded, strict=True)
            ]
        )

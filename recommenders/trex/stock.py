"""torch's own `nn.Transformer` in place of T-REX's blocks, to measure and check them against."""

import warnings

import torch
from torch import Tensor, nn

from recommenders.blocks import Layout
from recommenders.stock import block_weights, match_dropout, renamed
from recommenders.trex.config import TRexConfig
from recommenders.trex.model import Transformer


class StockTransformer(nn.Module):
    """Starts from the weights of `ours`, and without dropout computes the same function."""

    def __init__(self, ours: Transformer, config: TRexConfig) -> None:
        super().__init__()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "enable_nested_tensor")  # only for post-norm
            self.stock = nn.Transformer(
                config.width,
                config.heads,
                config.encoder_layers,
                config.decoder_layers,
                config.feed_forward,
                config.dropout,
                batch_first=True,
                norm_first=True,
            )
        match_dropout(self.stock)
        weights: dict[str, Tensor] = {}
        for side in ("encoder", "decoder"):
            weights |= renamed(getattr(ours, f"{side}_norm"), f"{side}.norm")
            for number, block in enumerate(getattr(ours, side)):
                weights |= block_weights(block, f"{side}.layers.{number}")
        self.stock.load_state_dict(weights)

    def forward(self, memory: Tensor, read: Layout, states: Tensor, written: Layout) -> Tensor:
        steps = written.is_real.shape[1]
        future = torch.ones(steps, steps, dtype=torch.bool, device=states.device).triu(1)
        decoded: Tensor = self.stock(
            read.padded(memory),
            written.padded(states),
            tgt_mask=future,
            src_key_padding_mask=~read.is_real,
            memory_key_padding_mask=~read.is_real,
            tgt_is_causal=True,
        )
        return decoded

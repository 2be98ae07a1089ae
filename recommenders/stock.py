"""Our blocks' weights for torch's own layers, to measure and check the blocks against them."""

import torch
from torch import Tensor, nn

from recommenders.blocks import Attention, Block


def match_dropout(stock: nn.Module) -> None:
    """Ours drop out only on the residual branches. The race is fair if these do no more."""
    for module in stock.modules():
        if isinstance(module, nn.MultiheadAttention):
            module.dropout = 0.0
        elif isinstance(module, nn.TransformerEncoderLayer | nn.TransformerDecoderLayer):
            module.dropout.p = 0.0


def block_weights(block: Block, prefix: str) -> dict[str, Tensor]:
    norm, first, _, second = block.feed_forward
    norms: list[nn.Module] = [block.attention_norm, norm]
    weights = _attention_weights(block.attention, f"{prefix}.self_attn")
    if hasattr(block, "cross_attention"):
        norms.insert(1, block.cross_norm)
        weights |= _attention_weights(block.cross_attention, f"{prefix}.multihead_attn")
    for number, module in enumerate(norms, 1):
        weights |= renamed(module, f"{prefix}.norm{number}")
    return weights | renamed(first, f"{prefix}.linear1") | renamed(second, f"{prefix}.linear2")


def _attention_weights(attention: Attention, prefix: str) -> dict[str, Tensor]:
    joined = torch.cat([attention.query.weight, attention.key_value.weight])
    return {
        f"{prefix}.in_proj_weight": joined,
        f"{prefix}.in_proj_bias": joined.new_zeros(len(joined)),
        f"{prefix}.out_proj.weight": attention.out.weight,
        f"{prefix}.out_proj.bias": joined.new_zeros(joined.shape[1]),
    }


def renamed(module: nn.Module, prefix: str) -> dict[str, Tensor]:
    return dict(module.state_dict(prefix=f"{prefix}."))

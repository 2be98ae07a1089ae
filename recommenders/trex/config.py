"""T-REX's settings and their named presets."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from recommenders.settings import Network

Encoding = Literal["relative_days", "sequential", "sinusoidal", "learned", "weekly", "sigmoid"]
Splitting = Literal["dynamic", "session", "intra_basket"]


@dataclass(frozen=True, kw_only=True)
class TRexConfig(Network):
    MAY_BE_ZERO: ClassVar[tuple[str, ...]] = (
        *Network.MAY_BE_ZERO,
        "activity_bias",
        "recent_bias",
        "repeat_width",
        "set_loss_weight",
    )
    AT_MOST: ClassVar[dict[str, float]] = Network.AT_MOST | {
        "encoder_layers": 24,
        "decoder_layers": 24,
        "members": 32,
        "history_tokens": 4_096,
        "target_tokens": 256,
        "repeat_width": 1_024,
        "batch_size": 16_384,
    }

    encoder_layers: int
    decoder_layers: int
    members: int = 1  # networks trained side by side on their own samples, and averaged
    dropout: float = 0.0
    history_tokens: int  # the latest purchases, which the encoder reads
    target_tokens: int  # the purchases from the pivot on, which the decoder learns to emit
    positions: Encoding = "relative_days"
    splitting: Splitting = "dynamic"
    activity_bias: float = 0.0  # a customer is drawn in proportion to their baskets to this power
    recent_bias: float = 0.0  # 0 spreads pivots evenly over a history; more favours its end
    repeat_width: int  # 0 leaves out the repeat head and all else that is counted from a history
    half_lives: tuple[float, ...] = (7.0, 28.0, 112.0)  # days, of the repeat head's frequencies
    trend_half_lives: tuple[float, ...] = ()  # days, of items' recent sales in the training log
    set_loss_weight: float = 1.0  # of the first step against the whole basket
    sequence_loss_weight: float = 0.5  # of the teacher-forced steps


DEFAULT = TRexConfig(
    width=48,
    heads=2,
    feed_forward=96,
    encoder_layers=1,
    decoder_layers=1,
    members=2,
    history_tokens=15,
    target_tokens=5,
    activity_bias=0.8,
    repeat_width=32,
    trend_half_lives=(2.0, 10.0),
    sequence_loss_weight=0.3,
    steps=900,
    epochs=3,
    batch_size=256,
    learning_rate=0.01,
    weight_decay=0.5,
)
PRESETS = {
    "quick": replace(DEFAULT, members=1, steps=900, trend_half_lives=(), weight_decay=0.1),
    "default": DEFAULT,
    "large": replace(DEFAULT, members=4, steps=1100, repeat_width=48),
    "paper": TRexConfig(
        width=512,
        heads=8,
        feed_forward=2048,
        encoder_layers=6,
        decoder_layers=6,
        dropout=0.1,
        history_tokens=255,  # 256 with the start token
        target_tokens=16,
        repeat_width=0,
        set_loss_weight=0.0,
        sequence_loss_weight=1.0,
        steps=10_000_000,
        epochs=100,
        batch_size=32,
        learning_rate=1e-4,
        schedule="constant",
        optimizer="adam",
        patience=5,
        compile=True,
    ),
}

"""MARS's settings and their named presets."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from recommenders.errors import RecommenderError
from recommenders.settings import Network

MOST_LOGITS = 2**28  # a gigabyte


@dataclass(frozen=True, kw_only=True)
class MarsConfig(Network):
    """`batch_size` counts positions, so that it means as much for long histories as for short."""

    MAY_BE_ZERO: ClassVar[tuple[str, ...]] = (*Network.MAY_BE_ZERO, "input_dropout", "item_norm")
    AT_MOST: ClassVar[dict[str, float]] = Network.AT_MOST | {
        "layers": 24,
        "members": 32,
        "length": 1_024,
        "horizon": 32,
        "horizon_decay": 1,
        "input_dropout": 0.99,
        "batch_size": 65_536,
    }

    layers: int
    members: int = 1  # networks trained side by side on their own batches, and averaged
    dropout: float
    input_dropout: float
    length: int = 100  # the latest steps that are read
    min_count: int = 2  # an item seen fewer times is left out of the sequences
    within_day: bool = True  # times of day order the items, in a log that names no baskets
    windows: Literal["all", "latest"] = "all"  # of `length` steps, that a history is taught in
    loss: Literal["softmax", "bce"] = "softmax"
    negatives: int = 512  # softmax: shared by a batch; a catalog no larger is scored in full
    horizon: int = 1  # the following steps that a position learns to predict
    horizon_decay: float = 0.5  # the weight of each against the one before
    item_norm: float = 1.2  # the length at which items' embeddings are scored; 0 leaves it free
    repeats: bool = True  # a learned offset for items in the history, by how often and how lately

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.batch_size * self.negatives > MOST_LOGITS:
            raise RecommenderError(f"batch_size times negatives may be at most {MOST_LOGITS:,}.")


DEFAULT = MarsConfig(
    width=64,
    heads=2,
    feed_forward=128,
    layers=1,
    dropout=0.3,
    input_dropout=0.3,
    members=4,
    horizon=3,
    steps=2_000,
    epochs=12,
    batch_size=2_048,
    learning_rate=0.005,
    weight_decay=0.1,
    max_gradient_norm=5.0,
)
PRESETS = {
    "quick": replace(
        DEFAULT,
        members=1,
        steps=500,
        batch_size=1_024,
        learning_rate=0.01,
        horizon=1,
        dropout=0.0,
        input_dropout=0.1,
    ),
    "default": DEFAULT,
    "large": replace(DEFAULT, members=8, steps=40_000),
    "paper": replace(
        DEFAULT,
        members=1,
        loss="bce",
        layers=2,
        heads=1,
        feed_forward=64,
        horizon=1,
        repeats=False,
        item_norm=0.0,
        windows="latest",
        epochs=50,
        steps=10_000_000,
    ),
}

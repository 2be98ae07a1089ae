"""MARS (Wayfair), causal self-attention over the items that a customer has seen."""

from recommenders.mars.config import PRESETS, MarsConfig
from recommenders.mars.policy import Mars

__all__ = ["PRESETS", "Mars", "MarsConfig"]

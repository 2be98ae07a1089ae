"""T-REX (Mokhtari, Asif and Zubatiy), an encoder-decoder for the next basket."""

from recommenders.trex.config import PRESETS, TRexConfig
from recommenders.trex.policy import TRex

__all__ = ["PRESETS", "TRex", "TRexConfig"]

"""Recommenders. Only T-REX and MARS import torch, and only when they are asked for."""

from recommenders.errors import RecommenderError
from recommenders.policy import Policy
from recommenders.recommender import Recommender
from recommenders.registry import POLICY_NAMES, make_policy
from recommenders.saving import load, save

__all__ = [
    "POLICY_NAMES",
    "Policy",
    "Recommender",
    "RecommenderError",
    "load",
    "make_policy",
    "save",
]

"""Policies by name."""

from collections.abc import Mapping
from dataclasses import fields
from importlib import import_module
from typing import Any

from recommenders.baselines import Bestsellers, PersonalTop, Random, Recency
from recommenders.errors import RecommenderError
from recommenders.factorisation import Factorisation
from recommenders.policy import BuiltIn, Policy
from recommenders.tifuknn import TifuKnn

BASELINES: dict[str, Any] = {
    kind.name: kind for kind in (PersonalTop, Recency, TifuKnn, Factorisation, Bestsellers, Random)
}
TRANSFORMERS = {"trex": "TRex", "mars": "Mars"}  # by package, its policy's class
POLICY_NAMES = (*TRANSFORMERS, *BASELINES)


def make_policy(
    name: str, seed: int = 0, preset: str = "default", settings: Mapping[str, Any] | None = None
) -> BuiltIn:
    """An unfitted policy. `preset` is a transformer's; `settings` change the policy's config."""
    if name not in POLICY_NAMES:
        raise RecommenderError(
            f"There is no model {name!r}. Choose from: {', '.join(POLICY_NAMES)}."
        )
    if name in BASELINES:
        kind = BASELINES[name]
        baseline: BuiltIn = kind(kind().config.changed(settings or {}), seed)
        return baseline

    package = import_module(f"recommenders.{name}")  # torch takes seconds to import
    presets = package.PRESETS
    if preset not in presets:
        raise RecommenderError(f"There is no preset {preset!r}. Choose from: {', '.join(presets)}.")
    config = presets[preset].changed(settings or {})
    transformer: BuiltIn = getattr(package, TRANSFORMERS[name])(config, seed)
    return transformer


def setting_names(name: str) -> list[str]:
    return [field.name for field in fields(make_policy(name).config)]


def imported_policy(spec: str) -> Policy:
    """An instance of the user's own `module:Class`, made without arguments."""
    module, _, name = spec.partition(":")
    try:
        policy = getattr(import_module(module), name)()
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise RecommenderError(
            f"Cannot make {spec!r}: {error}. Name a class that takes no arguments, in a module "
            "on PYTHONPATH."
        ) from error
    if not isinstance(policy, Policy):
        raise RecommenderError(f"{spec!r} is not a policy: it needs methods fit and score.")
    return policy

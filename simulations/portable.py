"""Fitted policies on their way to another machine."""

from dataclasses import asdict
from typing import Any

from recommenders import Policy, make_policy
from recommenders.policy import Arrays, BuiltIn


class Portable:
    """Its built-in `policy` is pickled as it would be saved, so that it opens on any device."""

    policy: Policy

    def __getstate__(self) -> dict[str, Any]:
        if not isinstance(self.policy, BuiltIn):
            return vars(self)
        return vars(self) | {"policy": _Packed(self.policy)}


class _Packed:
    """Is unpickled as the policy itself."""

    def __init__(self, policy: BuiltIn) -> None:
        self.contents = policy.name, policy.seed, asdict(policy.config), policy.arrays()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, self.contents


def _restored(name: str, seed: int, settings: dict[str, Any], arrays: Arrays) -> BuiltIn:
    policy = make_policy(name, seed, settings=settings)
    policy.restore(arrays)
    return policy

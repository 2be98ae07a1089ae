from dataclasses import replace

import pytest

from recommenders import POLICY_NAMES, Recommender, make_policy
from recommenders.trex import PRESETS, TRex
from simulations import purchase_log

SMALL = {
    "mars": {
        "width": 16,
        "feed_forward": 16,
        "members": 2,
        "steps": 3,
        "batch_size": 64,
        "within_day": False,
    },
    "mf": {"factors": 8, "confidence": 30, "penalty": 100, "sweeps": 2},
}


@pytest.fixture(scope="session")
def log():
    """Shared between tests: copy it before changing it."""
    return purchase_log(60, seed=1).astype({"item_id": str})


@pytest.fixture(scope="session")
def tiny_config():
    small = {"width": 16, "feed_forward": 16, "repeat_width": 8, "members": 1, "dropout": 0.1}
    return replace(PRESETS["default"], steps=5, batch_size=16, target_tokens=6, **small)


@pytest.fixture(params=POLICY_NAMES)
def new_policy(request, tiny_config):
    """Makes each kind of policy in turn."""
    if request.param == "trex":
        return lambda: TRex(tiny_config)
    return lambda: make_policy(request.param, settings=SMALL.get(request.param))


@pytest.fixture
def fit(new_policy):
    return lambda log, **options: Recommender(new_policy(), **options).fit(log)

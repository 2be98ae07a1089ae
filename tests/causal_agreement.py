"""Whether two causal results differ by no more than the luck of their folds."""

import msgspec
import pytest


def assert_close(found, expected, errors=0.75, spread=0.1):
    """Estimates within this many standard `errors`, and those within a share `spread`."""
    assert found.units == expected.units
    assert [(c.name, c.status) for c in found.checks] == [
        (c.name, c.status) for c in expected.checks
    ]
    ours, theirs = (list(_quantities(msgspec.to_builtins(each))) for each in (found, expected))
    for one, other in zip(ours, theirs, strict=True):
        for key in ("estimand", "metric", "arm", "period", "n", "withheld"):
            assert one[key] == other[key]
        assert one["estimate"] == pytest.approx(other["estimate"], abs=errors * other["se"])
        assert one["se"] == pytest.approx(other["se"], rel=spread)
    if getattr(expected, "sensitivity", None):
        bias = [b[1] - b[0] for b in (found.sensitivity.bounds, expected.sensitivity.bounds)]
        assert bias[0] == pytest.approx(bias[1], rel=spread)
    if getattr(expected, "overlap", None):
        assert sum(found.overlap.treated) == sum(expected.overlap.treated)
        assert found.overlap.outside == pytest.approx(expected.overlap.outside, abs=0.01)


def _quantities(value):
    if isinstance(value, dict) and "estimand" in value:
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _quantities(each)

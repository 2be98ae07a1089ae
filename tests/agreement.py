"""Whether two engines gave the same result, in every field."""

import math
import re

import msgspec

TOLERANCE = 1e-9
OF_THE_SOURCE = {"source", "provenance", "notes", "truth"}


def assert_agree(found, expected, tolerance=TOLERANCE):
    _compare(msgspec.to_builtins(found), msgspec.to_builtins(expected), tolerance, "result")
    assert _figures(found.notes) == _figures(expected.notes)


def _figures(notes):
    """Notes name their source, but must count alike."""
    return [re.findall(r"(?<![\w/.-])\d[\d,]*(?![\w/-])", note) for note in notes]


def _compare(found, expected, tolerance, place, scale=0.0):
    if isinstance(expected, dict):
        assert list(found) == list(expected), place
        # An estimate near 0 is as exact as its standard error is.
        scale = abs(expected.get("se") or (expected.get("raw") and expected["raw"]["se"]) or scale)
        for key in expected.keys() - OF_THE_SOURCE:
            _compare(found[key], expected[key], tolerance, f"{place}.{key}", scale)
    elif isinstance(expected, list | tuple):
        assert len(found) == len(expected), f"{place}: {found} against {expected}"
        for number, pair in enumerate(zip(found, expected, strict=True)):
            _compare(*pair, tolerance, f"{place}[{number}]", scale)
    elif isinstance(expected, float) and isinstance(found, float):
        is_close = math.isclose(
            found, expected, rel_tol=tolerance, abs_tol=tolerance * (min(scale, 1) or 1)
        )
        assert is_close, f"{place}: {found} against {expected}"
    else:
        assert found == expected, f"{place}: {found!r} against {expected!r}"

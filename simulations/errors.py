"""The error that this package raises for bad input, and the checks that its settings share."""

from numbers import Integral

from recommenders.draws import LARGEST_SEED


class SimulationError(ValueError):
    """A scenario, design or log that cannot be used. The message says why."""


def check_whole(name: str, value: object, least: int, most: int) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        kind = "" if isinstance(value, Integral) else "a whole number "
        raise SimulationError(f"--{name} must be {kind}from {least:,} to {most:,}, not {value!r}.")


def check_seed(seed: object) -> None:
    check_whole("seed", seed, 0, LARGEST_SEED)

"""Numbers as they are typed in flags."""

import math
from collections.abc import Sequence

from abkit.errors import InputError

Fraction = float | str | None


def as_share(text: str) -> float:
    """0.02 or 2%. Anything else raises ValueError."""
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    number = float(text.removesuffix("%"))
    return float(f"{number / 100:.15g}") if text.endswith("%") else number  # 1.1% is just 0.011


def fraction(value: Fraction, flag: str, most: float | None = None) -> float | None:
    """0.02 or 2%. A bare number of 1 or more could be meant either way, unless `most` is 1."""
    if value is None:
        return None
    text = str(value).strip()
    try:
        share = as_share(text)
    except ValueError:
        share = math.nan
    if not 1e-12 < abs(share) < 1e6:
        raise InputError(f"{flag} takes a fraction other than 0, as 0.02 or 2%, not {value!r}.")
    if most is None and abs(share) >= 1 and not text.endswith("%"):
        raise InputError(f"{flag} {text} is unclear. Write {text}% or {100 * share:g}%.")
    if most is not None and not 0 < share <= most:
        raise InputError(f"{flag} lies between 0 and {most:g}, as 0.8 or 80%, not {text}.")
    return share


def whole(value: float | None, flag: str, least: int, most: int) -> int | None:
    if value is not None and not (least <= value <= most and value == int(value)):
        raise InputError(f"{flag} is a whole number from {least:,} to {most:,}, not {value}.")
    return None if value is None else int(value)


def triple(value: str | Sequence[float] | None, flag: str) -> tuple[float, float, float] | None:
    if value is None:
        return None
    try:
        first, second, third = map(float, value.split(",") if isinstance(value, str) else value)
    except ValueError:
        raise InputError(f"{flag} takes three numbers, such as 20,15,0.7, not {value!r}.") from None
    return first, second, third

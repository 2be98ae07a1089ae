"""Numbers in words and tables, with as many digits as their uncertainty supports."""

import math

Interval = tuple[float, float]

MISSING = "n/a"


def amount(value: float | None, interval: Interval | None = None, signed: bool = False) -> str:
    """The value to the second digit of the interval's half-width, or to four of its own."""
    if value is None:
        return MISSING
    reach = (interval[1] - interval[0]) / 2 if interval else 0.0
    scale = reach if reach > 0 else abs(value) / 100 or 10.0
    decimals = 1 - math.floor(math.log10(scale))
    sign = "+" if signed and value else ""
    if decimals > 8 or abs(value) >= 1e15:
        return f"{value:{sign}.3g}"
    return f"{value:{sign},.{max(decimals, 0)}f}"


def span(interval: Interval | None) -> str:
    if interval is None:
        return MISSING
    return " to ".join(amount(end, interval, signed=True) for end in interval)


def percent(value: float | None, interval: Interval | None = None) -> str:
    if value is None:
        return MISSING
    return amount(100 * value, interval and (100 * interval[0], 100 * interval[1]), True) + "%"


def percent_span(interval: Interval | None) -> str:
    if interval is None:
        return MISSING
    return " to ".join(percent(end, interval) for end in interval)


def p_value(p: float | None) -> str:
    if p is None:
        return MISSING
    if p < 1e-4:
        return "<0.0001"
    # Rounded down, so that 0.0499 is never shown as the 0.050 that it is below.
    decimals = 2 if p >= 0.1 else 3 if p >= 0.01 else 4
    return f"{math.floor(round(p * 10**decimals, 6)) / 10**decimals:.{decimals}f}"


def p_phrase(p: float) -> str:
    text = p_value(p)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def confidence(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}%"

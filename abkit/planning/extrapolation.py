"""The units and the noise of an experiment that is longer than the data."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from abkit.arrays import Codes
from abkit.planning.noise import Baseline
from abkit.planning.weeks import Week

MOST_WEEKS = 52
FURTHEST = 4  # times the weeks observed


def later_units(units: Codes) -> list[float]:
    """New units keep thinning out by the power of time that they have so far."""
    seen = len(units)
    if seen < 2:
        return []
    middles, new = np.arange(seen) + 0.5, np.maximum(np.diff(units, prepend=0), 1e-3)
    recent = slice(min(seen // 3 or 1, seen - 2), None)  # the first week holds all the regulars
    x, y = np.log(middles[recent]), np.log(new[recent])
    decay = min(np.polyfit(x, y, 1)[0], 0.0)
    later = np.arange(seen, min(FURTHEST * seen, MOST_WEEKS)) + 0.5
    more = np.exp(y.mean() + decay * (np.log(later) - x.mean()))
    return list(map(float, units[-1] + more.cumsum()))


def later_baseline(weeks: Sequence[Week], metric: str, length: int, units: float) -> Baseline | str:
    """A lift's variance is a / weeks + b: time averages out chance, but not who the units are."""
    seen, half = len(weeks), len(weeks) // 2
    early, late = weeks[half - 1].baselines[metric], weeks[-1].baselines[metric]
    if isinstance(late, str) or isinstance(early, str):
        return late if isinstance(late, str) else "the log is too sparse to extrapolate"
    if not (early.has_lift and late.has_lift and early.noise.level * late.noise.level > 0):
        return "its level is too near 0 to extrapolate"
    binary = late.noise.binary and early.noise.binary
    before, now = (
        n.level / (1 - n.level) if binary else n.level for n in (early.noise, late.noise)
    )
    growth = float(np.clip(math.log(now / before) / math.log(seen / half), -1, 1))
    level = now * (length / seen) ** growth
    level = level / (1 + level) if binary else level

    def later(first: float, last: float) -> float:
        first /= early.noise.level**2 * weeks[half - 1].units
        last /= late.noise.level**2 * weeks[-1].units
        fading = float(np.clip((first - last) / (seen / half - 1), 0, last))
        return float((last - fading * (1 - seen / length)) * level**2 * units)

    noise = replace(
        late.noise,
        level=level,
        variance=later(early.noise.variance, late.noise.variance),
        raw_variance=later(early.noise.raw_variance, late.noise.raw_variance),
        draws=late.noise.draws * (weeks[-1].units / units if late.noise.clustered else 1),
    )
    return replace(late, noise=noise)

"""How far a confounder that was not measured could move an effect.

Its strength is the share that it explains of what is left of the outcome's variance, and equally
of the variance of the estimate's weights (for a partially linear model, of the treatment's).
"""

import math

from scipy.optimize import brentq

from abkit.stats.estimate import Interval
from abkit.stats.influence import Influence

NEARLY_ALL = 1 - 1e-9


def bounds(effect: Influence, most_bias: Influence, strength: float) -> tuple[Influence, Influence]:
    bias = most_bias * (strength / math.sqrt(1 - strength))
    return effect - bias, effect + bias


def bounds_interval(
    effect: Influence, most_bias: Influence, strength: float, alpha: float
) -> Interval:
    low, high = bounds(effect, most_bias, strength)
    return low.estimate().interval(alpha)[0], high.estimate().interval(alpha)[1]


def robustness(effect: Influence, most_bias: Influence, alpha: float = 1.0) -> float:
    """The least strength that brings the interval to 0, or with no alpha, the estimate."""

    def clearance(strength: float) -> float:
        low, high = bounds_interval(effect, most_bias, strength, alpha)
        return max(low, -high)

    if clearance(0.0) <= 0:
        return 0.0
    return (
        1.0 if clearance(NEARLY_ALL) > 0 else float(brentq(clearance, 0.0, NEARLY_ALL, xtol=1e-8))
    )

"""Inference that stays valid when the data is looked at more than once. See docs/peeking.md."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

from abkit.arrays import Floats
from abkit.spec import Spending
from abkit.stats.multiplicity import Watch

# The lifts that a confidence sequence is tuned to. They are fixed before any data is seen.
USUAL_LIFTS = (0.005, 0.02, 0.08, 0.32, 1.28)
PLANNED_SHARE = 0.9
FURTHEST_Z, FURTHEST_BOUNDARY = 20.0, 7.0
NEWTON_STEPS, BISECTIONS, NODES = 50, 30, 160


class AlwaysValid(Watch):
    """Robbins's mixture likelihood ratio, which passes 1/alpha at any time with chance alpha."""

    def __init__(self, planned_lift: float | None = None) -> None:
        lifts, shares = np.array(USUAL_LIFTS), np.full(len(USUAL_LIFTS), 1 / len(USUAL_LIFTS))
        if planned_lift:
            lifts = np.append(lifts, planned_lift)
            shares = np.append((1 - PLANNED_SHARE) * shares, PLANNED_SHARE)
        self._variances, self._log_shares = lifts**2, np.log(shares)

    def p_value(self, p: float, information: float) -> float:
        if (z := z_of(p)) >= FURTHEST_Z:
            return p
        return math.exp(-max(self._log_ratio(z**2, information)[0], 0.0))

    def level(self, alpha: float, information: float) -> float:
        # The log ratio is convex in z squared, so Newton's steps fall to the root from above.
        square = FURTHEST_Z**2
        for _ in range(NEWTON_STEPS):
            value, slope = self._log_ratio(square, information)
            if (excess := value + math.log(alpha)) < 1e-12:
                break
            square -= excess / slope
        return level_of(math.sqrt(square))

    def _log_ratio(self, square: float, information: float) -> tuple[float, float]:
        """The log of the likelihood ratio at z squared, and its slope there."""
        signal = self._variances * information
        slopes = signal / (1 + signal) / 2
        logs = self._log_shares - np.log1p(signal) / 2 + slopes * square
        total = float(np.logaddexp.reduce(logs))
        return total, float(np.exp(logs - total) @ slopes)


@dataclass(frozen=True)
class PlannedLook(Watch):
    """One look, counted from 1, of a Lan-DeMets plan. Its p-value is the least alpha at which the
    plan would stop here."""

    at: tuple[float, ...]
    spending: Spending
    information: tuple[float, ...]
    look: int

    def p_value(self, p: float, information: float) -> float:
        plain, boundary = _boundary_by_alpha(self)
        return max(level_of(float(np.interp(z_of(p), boundary, plain))), p)

    def level(self, alpha: float, information: float) -> float:
        return level_of(float(np.interp(z_of(alpha), *_boundary_by_alpha(self))))

    def last(self) -> "PlannedLook":
        return PlannedLook(self.at, self.spending, self.information, len(self.at))


def z_of(level: float) -> float:
    return -float(ndtri(level / 2))


def level_of(z: float) -> float:
    return 2 * float(ndtr(-z))


@cache
def _boundary_by_alpha(plan: PlannedLook) -> tuple[Floats, Floats]:
    """One table, read in both directions, so that p-values and intervals agree exactly."""
    plain = np.unique([*np.arange(0.1, 7.2, 0.1), z_of(0.05)])
    progress = np.array(plan.at[: plan.look]) / plan.at[-1]
    # Unless it is stated, information is taken to grow as fast as it does when new customers keep
    # arriving and old ones keep returning. Slower growth makes the boundaries conservative.
    information = plan.information[: plan.look] or progress**2
    found = [boundaries(spent(plan.spending, level_of(z), progress), information) for z in plain]
    last = np.minimum([each[-1] for each in found], FURTHEST_BOUNDARY + plain / 10)
    return np.append(0, plain), np.append(0, np.maximum.accumulate(last))


def spent(spending: Spending, alpha: float, progress: Floats) -> Floats:
    """The two-sided alpha spent by each look."""
    if spending == "pocock":
        return alpha * np.log1p((math.e - 1) * progress)
    return np.asarray(4 * ndtr(-z_of(alpha / 2) / np.sqrt(progress)))


def boundaries(spent: Floats, information: Sequence[float] | Floats) -> list[float]:
    """Each look's bound on |z|, by carrying forward the density of the paths not yet stopped."""
    unit_nodes, unit_weights = _legendre()
    nodes, mass, bounds = np.zeros(1), np.ones(1), []
    earlier = np.append(0, information[:-1]) / information
    for total, share, kept in zip(spent, np.diff(spent, prepend=0), earlier, strict=True):
        means, sd = nodes * math.sqrt(kept), math.sqrt(1 - kept)
        low, high = (min(z_of(level), 2 * FURTHEST_BOUNDARY) for level in (total, share))
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            stops = 2 * mass @ ndtr((means - middle) / sd)
            low, high = (middle, high) if stops > share else (low, middle)
        bounds.append(high)
        nodes = high * unit_nodes
        steps = np.exp(-(((nodes[:, None] - means) / sd) ** 2) / 2) / (sd * math.sqrt(2 * math.pi))
        mass = high * unit_weights * (steps @ mass)
    return bounds


@cache
def _legendre() -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(NODES)

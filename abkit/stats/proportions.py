"""Score inference for two proportions (Miettinen and Nurminen), sound with few successes."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from scipy.special import ndtr, ndtri

# With fewer successes or failures than this in either arm, the t interval is not trusted.
FEW_SUCCESSES = 30
BISECTIONS = 60


@dataclass(frozen=True)
class Trials:
    rate: float
    n: float
    control_rate: float
    control_n: float

    def are_few(self) -> bool:
        arms = (self.rate, self.n), (self.control_rate, self.control_n)
        return any(round(min(rate, 1 - rate) * n, 6) < FEW_SUCCESSES for rate, n in arms)

    def p_value(self) -> float:
        return float(2 * ndtr(-abs(self._ratio_score(1.0))))

    def interval(self, alpha: float) -> tuple[float, float]:
        effect = self.rate - self.control_rate
        return _accepted(self._difference_score, alpha, -1.0, effect, 1.0)

    def lift_interval(self, alpha: float) -> tuple[float, float]:
        # The ratio r is searched as r / (1 + r), which is bounded.
        share = self.rate / (self.rate + self.control_rate)
        low, high = _accepted(lambda s: self._ratio_score(s / (1 - s)), alpha, 0, share, 1 - 1e-9)
        return low / (1 - low) - 1, high / (1 - high) - 1

    def _difference_score(self, difference: float) -> float:
        """The likeliest control rate at this difference is a root of a cubic."""
        total, ours, theirs = self._counts()
        b = ((self.n + 2 * self.control_n) * difference - total - ours - theirs) / (3 * total)
        c = (
            (self.control_n * difference - total - 2 * theirs) * difference + ours + theirs
        ) / total
        d = theirs * difference * (1 - difference) / total
        q = b**3 - b * c / 2 + d / 2
        p = math.copysign(math.sqrt(max(b * b - c / 3, 1e-100)), q)
        base = 2 * p * math.cos((math.pi + math.acos(max(-1, min(1, q / p**3)))) / 3) - b
        gap = self.rate - self.control_rate - difference
        return self._score(gap, base + difference, base, 1.0)

    def _ratio_score(self, ratio: float) -> float:
        """The likeliest control rate at this ratio is a root of a quadratic."""
        total, ours, theirs = self._counts()
        b = (self.n + theirs) * ratio + ours + self.control_n
        root = math.sqrt(max(b * b - 4 * total * ratio * (ours + theirs), 0.0))
        base = 2 * (ours + theirs) / (b + root)
        return self._score(self.rate - ratio * self.control_rate, ratio * base, base, ratio)

    def _counts(self) -> tuple[float, float, float]:
        return self.n + self.control_n, self.rate * self.n, self.control_rate * self.control_n

    def _score(self, gap: float, rate: float, control_rate: float, scale: float) -> float:
        total = self.n + self.control_n
        variance = rate * (1 - rate) / self.n
        variance += scale**2 * control_rate * (1 - control_rate) / self.control_n
        return gap / math.sqrt(max(variance, 1e-300) * total / (total - 1))


def _accepted(
    score: Callable[[float], float], alpha: float, least: float, best: float, most: float
) -> tuple[float, float]:
    """The values on either side of `best` that the score test does not reject."""
    limit = -ndtri(alpha / 2)

    def edge(outside: float) -> float:
        inside = best
        for _ in range(BISECTIONS):
            middle = (inside + outside) / 2
            if abs(score(middle)) <= limit:
                inside = middle
            else:
                outside = middle
        return inside

    return edge(least), edge(most)

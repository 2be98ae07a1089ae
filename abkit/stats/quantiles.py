"""Quantiles by Woodruff's inversion: compare the shares at or below each arm's quantile, then
scale by the slope of its quantile function. Any design or adjustment of a mean so applies."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from abkit.arrays import Codes, Floats, divide
from abkit.stats.estimate import Comparison, Estimate, NotEstimable
from abkit.stats.runs import Runs

Z95, Z99 = 1.959964, 2.575829
# Offsets from the quantile in binomial standard errors: dense near it, and reaching far.
KNOTS = np.sinh(np.linspace(-9, 9, 721))
MOST_TIED_SHARE = 0.25


@dataclass(frozen=True)
class Curve:
    """One arm's quantile function, kept finely around the quantile of interest."""

    probability: float
    n: int
    probabilities: Floats
    values: Floats
    tied_step: float | None  # where ties fill the interval, the distance to the next value

    @classmethod
    def of(cls, values: Floats, weights: Floats | None, probability: float) -> "Curve":
        n = len(values)
        if weights is None:
            ordered, positions = np.sort(values), np.arange(n, dtype=float)
        else:
            order = np.argsort(values)
            ordered = values[order]
            # Equal values share their weights evenly, so that the order of rows has no say.
            starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
            sizes = np.diff(starts, append=n)
            weights = np.repeat(np.add.reduceat(weights[order], starts) / sizes, sizes)
            positions = np.cumsum(weights) - weights / 2
            positions -= positions[0]

        def between(ends: Floats) -> tuple[int, int]:
            window = ordered[slice(*np.searchsorted(positions, ends))]
            return len(window), np.unique_counts(window).counts.max(initial=0)

        return cls._through(ordered, positions, n, probability, between)

    @classmethod
    def of_runs(cls, runs: Runs, probability: float) -> "Curve":
        step = runs.weights / runs.sizes
        middles = np.cumsum(runs.weights) - runs.weights / 2 - step[0] / 2
        reach = (runs.ties - 1) / 2 * step

        def members(counts: Codes, ends: Floats) -> Floats:
            before = np.ceil((ends[:, None] - middles) / step + (counts - 1) / 2)
            return np.asarray(np.diff(np.clip(before, 0, counts), axis=0))

        def between(ends: Floats) -> tuple[int, int]:
            return int(members(runs.sizes, ends).sum()), int(members(runs.ties, ends).max())

        positions = np.column_stack([middles - reach, middles + reach]).ravel()
        return cls._through(runs.values.repeat(2), positions, runs.n, probability, between)

    @classmethod
    def _through(
        cls,
        ordered: Floats,
        positions: Floats,
        n: int,
        probability: float,
        between: Callable[[Floats], tuple[int, int]],
    ) -> "Curve":
        """`between` counts the values between two positions, and the most that are equal."""
        sigma = math.sqrt(probability * (1 - probability) / n)
        probabilities = np.clip(probability + sigma * KNOTS, 0, 1)
        knots = np.interp(probabilities * positions[-1], positions, ordered)
        inside, most_tied = between((probability + np.array([-Z95, Z95]) * sigma) * positions[-1])
        step = None
        if most_tied > max(2, MOST_TIED_SHARE * inside):
            distances = np.abs(ordered - knots[len(knots) // 2])
            step = float(distances[distances > 0].min()) if distances.any() else 0.0
        return cls(probability, n, probabilities, knots, step)

    @property
    def value(self) -> float:
        return float(self.values[len(self.values) // 2])

    def error(self, share_se: float) -> tuple[float, float]:
        """The quantile's standard error, and the share's that it corresponds to."""
        p = self.probability
        sigma = max(share_se, math.sqrt(p * (1 - p) / self.n))
        if Z95 * sigma >= min(p, 1 - p):
            raise NotEstimable("too few units lie beyond this quantile")
        reach = Z95 if self.tied_step is None else Z99
        low, high = np.interp(
            [p - reach * sigma, p + reach * sigma], self.probabilities, self.values
        )
        if self.tied_step is None:
            return float(high - low) / (2 * Z95), sigma
        # The sample quantile jumps between tied values, so the longer side sets the error.
        return float(max(high - self.value, self.value - low, self.tied_step / 2)) / Z95, sigma


def compare_quantiles(
    control: Curve, arm: Curve, raw: Comparison, shares: Comparison
) -> Comparison:
    """`raw` compares the shares at or below the quantiles; `shares` is that, or adjusted."""
    (raw_levels, raw_covariance), (levels, covariance) = _by_arm(raw), _by_arm(shares)
    raw_se = np.sqrt(np.maximum(np.diag(raw_covariance), 0.0))
    errors, sigmas = np.array([control.error(raw_se[0]), arm.error(raw_se[1])]).T
    quantiles, df = np.array([control.value, arm.value]), shares.effect.df
    if control.tied_step is None and arm.tied_step is None:
        slopes = errors / sigmas
        quantiles -= slopes * (levels - raw_levels)
        covariance = covariance * np.outer(slopes, slopes)
        # A slope is read off the m values in the interval, and so has m / 2 degrees of freedom.
        slope_df = Z95 * np.sqrt(
            control.probability * (1 - control.probability) * np.array([control.n, arm.n])
        )
        shares_of_variance = divide(np.diag(covariance), np.trace(covariance))
        df = float(1 / (1 / df + np.sum(shares_of_variance**2 / slope_df)))
    else:
        covariance = np.diag(errors**2)
    effect = float(quantiles[1] - quantiles[0])
    se = math.sqrt(max(covariance[0, 0] + covariance[1, 1] - 2 * covariance[0, 1], 0.0))
    if se == 0 and effect != 0:
        raise NotEstimable("the metric does not vary within the arms")
    return replace(
        shares,
        effect=Estimate(effect, se, df),
        control=Estimate(float(quantiles[0]), math.sqrt(covariance[0, 0]), df),
        covariance=float(covariance[0, 1] - covariance[0, 0]),
    )


def _by_arm(comparison: Comparison) -> tuple[Floats, Floats]:
    control, effect, both = comparison.control, comparison.effect, comparison.covariance
    to_arms = np.array([[1.0, 0.0], [1.0, 1.0]])
    covariance = np.array([[control.se**2, both], [both, effect.se**2]])
    return to_arms @ [control.value, effect.value], to_arms @ covariance @ to_arms.T

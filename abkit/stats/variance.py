"""How two arms' levels vary together when units are independent."""

from dataclasses import dataclass

import numpy as np

from abkit.arrays import Floats, divide
from abkit.stats.arms import Level, Population

# From (control, arm) to (control, effect).
TO_EFFECT = np.array([[1.0, 0.0], [-1.0, 1.0]])


@dataclass(frozen=True)
class Sampling:
    """The sampling distribution of (control, effect)."""

    covariance: Floats
    df: float
    third_cumulant: float  # of the effect
    scores: Floats | None = None  # each cluster's share of the effect's error


def independent_units(levels: tuple[Level, Level], population: Population) -> Sampling:
    weights = levels[0].weights
    total = population.n[weights > 0].sum()
    own, noise, cumulants, wobble = np.zeros(2), np.zeros(2), np.zeros(2), 0.0
    for side, level in enumerate(levels):
        fit, s2 = level.fit, level.residual_variance
        shares = weights**2 * level.stratum_variance
        own[side] = shares.sum() + s2 * level.gap @ level.gap
        noise[side] = s2 * np.sum(fit.gram * (fit.root.T @ population.covariance @ fit.root))
        noise[side] += (weights * (1 - weights)) @ level.stratum_variance
        # Satterthwaite. A stratum of one unit borrows the arm's variance, and its df with it.
        several = fit.strata.n > 1
        lumps = divide(shares**2, fit.strata.n - 1)[several].sum()
        lumps += (own[side] ** 2 - shares[several].sum() ** 2) / fit.df
        wobble += lumps * fit.df / (fit.df - fit.spent)
        cumulants[side] = divide(weights, fit.strata.n) ** 3 @ fit.strata.cubed(level.gradient)
    slopes = TO_EFFECT @ [level.slope for level in levels]
    strata = TO_EFFECT @ [level.by_stratum for level in levels]
    explained = slopes @ population.covariance @ slopes.T + (strata * weights) @ strata.T
    covariance = with_population_error(np.diag(own), explained / total, noise / total)
    # What the population adds to the variance is measured on all units.
    wobble += (covariance[1, 1] - own.sum()) ** 2 / (total - 1)
    df = covariance[1, 1] ** 2 / wobble if wobble else sum(level.fit.df for level in levels)
    return Sampling(covariance, float(df), _third_cumulant(levels, own, cumulants))


def _third_cumulant(levels: tuple[Level, Level], variances: Floats, cumulants: Floats) -> float:
    """The larger of the arms' own, and what they would have with one shape between them.

    A small arm that has missed its long tail looks symmetric just when its interval is worst.
    """
    n = np.array([level.fit.strata.n.sum() for level in levels])
    per_skew = variances**1.5 / np.sqrt(n)
    shared = n @ divide(cumulants, per_skew) / n.sum() * per_skew
    return float(max(cumulants[1] - cumulants[0], shared[1] - shared[0], key=abs))


def with_population_error(own: Floats, explained: Floats, noise: Floats) -> Floats:
    """Add the error of the population's covariate means and stratum sizes.

    `own` is the covariance of (control, arm) given those. `explained` is what they add to
    (control, effect) at the fitted slopes, of which each arm's `noise` is only error of the fit.
    """
    extra = explained - TO_EFFECT @ np.diag(noise) @ TO_EFFECT.T
    sd = np.sqrt(np.maximum(np.diag(extra), 0.0))
    bound = np.outer(sd, sd)
    return np.asarray(TO_EFFECT @ own @ TO_EFFECT.T + np.clip(extra, -bound, bound))

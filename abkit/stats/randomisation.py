"""Tests that units were assigned as planned: in the right numbers, and alike beforehand."""

import numpy as np
from scipy.special import bdtr, bdtrc, chdtrc

from abkit.arrays import Codes, Floats, divide
from abkit.stats.adjustment import RANK_TOLERANCE
from abkit.stats.arms import Population
from abkit.stats.moments import Moments

# Below this expected count the chi-square approximation is too liberal far out in its tail.
FEW_EXPECTED = 200
MOST_MIXING = 0.25


def sample_ratio_p_value(counts: Floats, expected: Floats) -> float:
    """Whether the arms' counts fit their expected counts, which have the same sum."""
    planned = expected > 0
    if counts[~planned].any():
        return 0.0
    counts, expected = counts[planned], expected[planned]
    if len(counts) < 2:
        return 1.0
    if expected.min() >= FEW_EXPECTED:
        return float(chdtrc(len(counts) - 1, np.sum((counts - expected) ** 2 / expected)))
    total, shares = round(counts.sum()), expected / expected.sum()
    whole = np.clip(np.round(counts), 0, total)
    tails = np.minimum(bdtr(whole, total, shares), bdtrc(whole - 1, total, shares))
    # Two arms are one test; more are a test each.
    return float(min(2 * tails.min() * (len(counts) if len(counts) > 2 else 1), 1.0))


def keep_to_one_arm(table: Codes) -> bool:
    """Whether groups (rows of counts by arm) mix arms far less than chance would have them."""
    table = table[table.any(axis=1)]
    sizes, shares = table.sum(axis=1, keepdims=True), divide(table.sum(axis=0), table.sum())
    by_chance = np.sum(1 - (1 - shares) ** sizes) - len(table)
    return bool(np.count_nonzero(table) - len(table) <= MOST_MIXING * max(by_chance, 0.0))


def imbalance(cells: Moments) -> tuple[float, Floats] | None:
    """One test that covariate means are equal across arms, within strata.

    Returns its p-value and each covariate's own chi-square statistic, or None with nothing to test.
    """
    cells = cells[cells.n.any(axis=1)].covariates()
    population = Population.of(cells)
    sizes, arms = cells.n, len(cells.n)
    shares = divide(sizes, population.n)
    weights = np.diag(sizes.sum(axis=1)) - shares @ sizes.T
    if arms < 2 or not weights.any():
        return None
    # A covariate that a single unit can swing has no chi-square distribution.
    strata = cells.pooled()
    reach = np.maximum(strata.high - strata.mean, strata.mean - strata.low).max(axis=0)
    smallest = np.diag(weights)[np.diag(weights) > 0].min()
    spread = population.spread
    steady = (spread > 0) & (reach**2 <= smallest * spread**2)
    if not steady.any():
        return None
    scale = np.where(steady, divide(1.0, spread), 0.0)
    scores = np.einsum("as,asp->ap", sizes, cells.mean - population.mean) * scale
    arm_sizes, arm_axes = np.linalg.eigh(weights)
    arm_kept = arm_sizes > RANK_TOLERANCE * arm_sizes.max()
    scores = (arm_axes[:, arm_kept] / np.sqrt(arm_sizes[arm_kept])).T @ scores
    variances, axes = np.linalg.eigh(population.covariance * np.outer(scale, scale))
    kept = variances > RANK_TOLERANCE
    statistic = np.sum((scores @ axes[:, kept]) ** 2 / variances[kept])
    return float(chdtrc(len(scores) * kept.sum(), statistic)), (scores**2).sum(axis=0)

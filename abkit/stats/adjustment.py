"""The regression within one arm. docs/methods.md gives the formulas."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from abkit.arrays import Floats, Mask

Penalty = Literal["fitted", "none"]

RANK_TOLERANCE = 1e-10
COARSE_LOG_SCALES = np.linspace(-9, 16, 51)
FINE_LOG_STEPS = np.linspace(-0.5, 0.5, 21)


@dataclass(frozen=True)
class Regression:
    """Which covariates enter. `free` ones are never penalised; `shared` ones may share a prior."""

    free: Mask
    shared: Mask
    penalty: Penalty


def smoother(
    regression: Regression, spread: Floats, xx: Floats, xy: Floats, yy: float, df: float
) -> Floats:
    """A matrix L with LL' = (xx + penalty)^-1, so that the slopes are LL'xy.

    `spread` is each covariate's standard deviation over all arms; `df` counts the arm's units
    less its intercepts.
    """
    varies = spread > 0
    if not (varies & (regression.free | regression.shared)).any():
        return np.zeros((len(spread), 0))
    standardise = np.diag(1 / np.where(varies, spread, 1.0))
    free = standardise[:, regression.free & varies]
    shared = standardise[:, regression.shared & varies]
    root = _unpenalised(free, xx, df)
    if not shared.size:
        return root
    shared = shared - root @ (root.T @ xx @ shared)
    if regression.penalty == "none":
        return np.hstack([root, _unpenalised(shared, xx, df)])
    sizes, directions = _principal(shared, xx, df)
    unexplained = yy - float(np.sum((root.T @ xy) ** 2))
    scale = _prior_scale(sizes, directions.T @ xy, unexplained, df - root.shape[1])
    if scale == 0:
        return root
    # Directions in which this arm does not vary stay: the prior says how little is known there.
    return np.hstack([root, directions / np.sqrt(sizes + 1 / scale)])


def _principal(basis: Floats, xx: Floats, df: float) -> tuple[Floats, Floats]:
    sizes, rotation = np.linalg.eigh(basis.T @ xx @ basis)
    return np.where(sizes > RANK_TOLERANCE * max(df, 1), sizes, 0.0), basis @ rotation


def _unpenalised(basis: Floats, xx: Floats, df: float) -> Floats:
    sizes, directions = _principal(basis, xx, df)
    return directions[:, sizes > 0] / np.sqrt(sizes[sizes > 0])


def _prior_scale(sizes: Floats, xy: Floats, yy: float, df: float) -> float:
    """Prior variance over noise variance at the restricted marginal likelihood's maximum."""
    if yy <= 0 or df <= 0 or not sizes.any():
        return 0.0

    def best(scales: Floats) -> float:
        inflation = 1 + scales[:, None] * sizes
        residual = yy - (xy**2 * scales[:, None] / inflation).sum(axis=1)
        deviance = np.log(inflation).sum(axis=1) + df * np.log(np.maximum(residual, 1e-14 * yy))
        # With more covariates than units the likelihood can favour a fit that leaves no residual.
        spent = (1 - 1 / inflation).sum(axis=1)
        return float(scales[np.argmin(np.where(spent <= 0.75 * df, deviance, np.inf))])

    coarse = best(np.append(0.0, np.exp(COARSE_LOG_SCALES) / df))
    return best(coarse * np.exp(FINE_LOG_STEPS)) if coarse else 0.0

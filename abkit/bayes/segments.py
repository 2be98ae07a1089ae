"""Partial pooling of one effect over a segment's levels.

The levels' lifts scatter normally about a common one, which has the metric's prior. How far they
scatter is integrated out. A level's prior is so what the other levels say of it.
"""

import numpy as np
from scipy.special import softmax

from abkit.arrays import Floats
from abkit.bayes.mixture import Mixture

# The chance that a level goes its own way, which keeps a real exception from being pooled away.
APART = 0.05
_LOG_SCATTERS = np.arange(-5.0, 8.1, 0.5)
_LOG_HALF_CAUCHY = -np.logaddexp(_LOG_SCATTERS, -_LOG_SCATTERS)


def pooled_levels(prior: Mixture, lifts: Floats, se: Floats) -> Mixture:
    """A row for each level."""
    if len(lifts) == 1:
        return prior.given(lifts, se)
    # The prior is for the lift overall. Scatter must not let the levels' mean escape it.
    levels = borrowed(prior, lifts, se)
    shift = _overall(prior, lifts, se) - np.average(levels.mean(), weights=se**-2)
    return Mixture(levels.weights, levels.means + shift, levels.sds)


def borrowed(prior: Mixture, lifts: Floats, se: Floats) -> Mixture:
    """Each level's posterior, with the other levels as its prior."""
    scatters = typical_scatter(prior, lifts, se) * np.exp(_LOG_SCATTERS)
    rows = []
    for others in ~np.eye(len(lifts), dtype=bool):
        told = _told_by(prior, lifts[others], se[others], scatters)
        rows.append(Mixture.blend([(1 - APART, told), (APART, prior)]))
    stacked = (
        np.array([getattr(row, name) for row in rows]) for name in ("weights", "means", "sds")
    )
    return Mixture(*stacked).given(lifts, se)


def typical_scatter(prior: Mixture, lifts: Floats, se: Floats) -> float:
    """Levels may differ by about as much as lifts usually do, or as this one is from zero."""
    usual = (prior.quantile(0.84) - prior.quantile(0.16)) / 2
    return float(np.hypot(usual, _overall(prior, lifts, se)))


def _overall(prior: Mixture, lifts: Floats, se: Floats) -> float:
    return float(prior.given(np.average(lifts, weights=se**-2), np.sum(se**-2) ** -0.5).mean())


def _told_by(prior: Mixture, lifts: Floats, se: Floats, scatters: Floats) -> Mixture:
    """The distribution of one more level's lift."""
    precisions = 1 / (scatters[:, None] ** 2 + se**2)
    total = precisions.sum(axis=1)
    mean, error = precisions @ lifts / total, total**-0.5
    misfit = np.vecdot(precisions, (lifts - mean[:, None]) ** 2) - np.log(precisions).sum(axis=1)
    evidence = _LOG_HALF_CAUCHY - misfit / 2 + np.log(error) + prior.log_density(mean, error)
    common = prior.given(mean, error)
    weights = softmax(evidence)[:, None] * common.weights
    sds = np.hypot(common.sds, scatters[:, None])
    return Mixture(weights.ravel(), common.means.ravel(), sds.ravel())

"""The family of priors and its marginal likelihood. docs/priors.md states the model.

A Student-t is a normal whose scale varies. One quadrature over that scale turns it into a mixture
of normals, for which likelihoods and posteriors have closed forms.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from abkit.arrays import Codes, Floats
from abkit.bayes.mixture import ROOT_TWO_PI, Mixture

MOST_DF = 30
LEAST_EXPONENT = -600.0  # further down, floats lose digits and speed
TAIL_SHARE = 0.02  # of every prior is a Cauchy that no fit can remove
ARMS_CORRELATION = 0.5  # between equal arms' lifts over one control
# Vague priors for the parameters, in units of the lifts' reach. `shape` sets the df.
CENTRE_SD, SCALE_WIDTH, SHAPE_MEAN, SHAPE_SD = 0.5, 2.0, -0.5, 1.5

# The nodes, in log scale: close together where a t of 30 df has its mass, and out to a million.
_STEPS = np.arange(-6.0, 29.0)
_NODES = 0.55 * _STEPS - 1.6 * np.tanh(_STEPS / 4)
_WIDTHS = 0.55 - 0.4 / np.cosh(_STEPS / 4) ** 2
_VARIANCES = np.exp(2 * _NODES)
_LOG_WEIGHT_PER_DF = 0.5 - _NODES - 0.5 / _VARIANCES


def df_of(shape: Floats | float) -> Floats:
    """From 1, a Cauchy, to nearly a normal."""
    return np.asarray(MOST_DF ** expit(shape))


def student(centre: float, scale: float, df: float) -> Mixture:
    return Mixture(_node_weights(df), np.full(len(_NODES), centre), scale * np.exp(_NODES))


def with_tail(body: Mixture) -> Mixture:
    return Mixture.blend([(1 - TAIL_SHARE, body), (TAIL_SHARE, student(0, 1, 1))]).merged()


def _node_weights(df: float) -> Floats:
    weights = _WIDTHS * np.exp(df * _LOG_WEIGHT_PER_DF)
    return np.asarray(weights / weights.sum())


@dataclass(frozen=True)
class Lifts:
    """Estimates in units of their `reach`, the typical size of one with its noise."""

    value: Floats
    se: Floats
    experiment: Codes
    tail: Floats  # the fixed tail's part in each estimate's density
    reach: float

    @classmethod
    def of(cls, value: Floats, se: Floats, experiment: Codes) -> "Lifts":
        reach = float(max(1.4826 * np.median(np.abs(value)), np.median(se)))
        value, se = value / reach, se / reach
        tail = TAIL_SHARE * np.exp(student(0, 1, 1).log_terms(value, se)).sum(axis=1) + 1e-300
        return cls(value, se, np.unique(experiment, return_inverse=True)[1], tail, reach)

    def only(self, experiments: Codes) -> "Lifts":
        rows = np.isin(self.experiment, experiments)
        value, se, tail = self.value[rows], self.se[rows], self.tail[rows]
        return Lifts(value, se, self.experiment[rows], tail, self.reach)

    @property
    def experiments(self) -> int:
        return int(self.experiment.max()) + 1

    @cached_property
    def noise(self) -> float:
        return float(np.median(self.se))

    @cached_property
    def weight(self) -> Floats:
        """Lifts that share a control count as the fewer independent ones that they are worth."""
        arms = np.bincount(self.experiment)[self.experiment]
        return 1 / (1 + ARMS_CORRELATION * (arms - 1))


def student_density(
    value: Floats, se: Floats, centre: Floats | float, log_scale: Floats | float, shape: float
) -> tuple[Floats, Floats]:
    """Each estimate's density under a t prior, and its derivatives in the three parameters."""
    share = float(expit(shape))
    df = MOST_DF**share
    weights = _node_weights(df) / ROOT_TWO_PI
    per_df = weights * (_LOG_WEIGHT_PER_DF - ROOT_TWO_PI * weights @ _LOG_WEIGHT_PER_DF)
    gap, square = value - centre, np.exp(2 * np.asarray(log_scale))
    # A fit spends its time here, so the nodes-by-estimates arrays are made once and reused.
    precision, terms, root = np.empty((3, len(_NODES), len(value)))
    np.reciprocal(np.add(_VARIANCES[:, None] * square, se**2, out=precision), out=precision)
    np.maximum(np.multiply(precision, -0.5 * gap**2, out=terms), LEAST_EXPONENT, out=terms)
    np.multiply(np.exp(terms, out=terms), np.sqrt(precision, out=root), out=terms)
    density, by_df = weights @ terms, per_df @ terms
    terms *= precision
    by_centre, narrowing = gap * (weights @ terms), weights * _VARIANCES @ terms
    terms *= precision
    by_scale = square * (gap**2 * (weights * _VARIANCES @ terms) - narrowing)
    by_shape = by_df * df * math.log(MOST_DF) * share * (1 - share)
    return density, np.array([by_centre, by_scale, by_shape])

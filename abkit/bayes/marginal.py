"""One metric's prior by marginal likelihood, with the family chosen on held-out experiments.

The parameters are the t's centre, log scale and shape. A mixture adds the log odds of a lift near
zero, and the log of how near.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from abkit.arrays import Floats
from abkit.bayes import model
from abkit.bayes.mixture import ROOT_TWO_PI, Mixture
from abkit.bayes.model import TAIL_SHARE, Lifts
from abkit.result import Family

FOLDS = 5
CLEAR_WIN = 2.0  # standard errors
# How near is "near zero" cannot be learned far below the noise, so it is tied to the noise.
NULL_ODDS_SD, NULL_WIDTH, NULL_WIDTH_SD = 1.5, 0.1, 0.7
LEAST_CURVATURE = 0.2
FEWEST_DRAWS, MOST_DRAWS, DRAWN_DENSITIES, PROPOSAL_DF = 40, 400, 100_000, 6
FURTHEST = 40.0


@dataclass(frozen=True)
class Fit:
    """`draws` of the parameters, with their `weights`, stand for what is known of the prior."""

    family: Family
    draws: Floats
    weights: Floats
    held_out: dict[Family, float]  # mean log density of the lifts

    def mixture(self) -> Mixture:
        """The prior of a new lift, averaged over the draws, in units of reach."""
        parts = []
        for weight, (centre, log_scale, shape, *null) in zip(self.weights, self.draws, strict=True):
            share = expit(null[0]) if null else 0.0
            slab = model.student(centre, math.exp(log_scale), float(model.df_of(shape)))
            parts.append((weight * (1 - share), slab))
            if null:
                parts.append((weight * share, Mixture(np.ones(1), np.zeros(1), np.exp(null[1:]))))
        return model.with_tail(Mixture.blend(parts))


def fit_marginal(lifts: Lifts, seed: int) -> Fit:
    starts: dict[Family, list[float]] = {
        "student_t": [0, -0.5, model.SHAPE_MEAN],
        "shifted_t": [0, -0.5, model.SHAPE_MEAN],
        "mixture": [0, 0.7, model.SHAPE_MEAN, 1, math.log(NULL_WIDTH * lifts.noise)],
    }
    modes, roots, scores = {}, {}, {}
    for family, start in starts.items():
        free = np.eye(len(start))[:, int(family == "student_t") :]  # the plain t stays at 0
        rough = free / math.sqrt(1 + lifts.weight.sum() / 10)
        modes[family] = _mode(lifts, lifts.noise, np.array(start), rough)
        roots[family] = _covariance_root(lifts, modes[family], free)
        scores[family] = _held_out(lifts, modes[family], roots[family])
    # On a small corpus the best score is mostly luck, so a richer family must win clearly.
    best, *richer = starts
    for family in richer:
        gain = scores[family] - scores[best]
        if gain.sum() > CLEAR_WIN * gain.std() * math.sqrt(len(gain)):
            best = family
    held_out = {
        family: float(each.sum() / lifts.weight.sum()) - math.log(lifts.reach)
        for family, each in scores.items()
    }
    return Fit(best, *_draws(lifts, modes[best], roots[best], seed), held_out)


def _log_densities(at: Floats, lifts: Lifts) -> tuple[Floats, Floats]:
    """Each estimate's log density, and its gradient."""
    at = np.clip(at, -FURTHEST, FURTHEST)
    body, slopes = model.student_density(lifts.value, lifts.se, at[0], at[1], at[2])
    if len(at) > 3:
        share, square = expit(at[3]), math.exp(2 * at[4])
        variance = square + lifts.se**2
        squares = lifts.value**2 / variance
        null = np.exp(-squares / 2) / (ROOT_TWO_PI * np.sqrt(variance))
        by_odds = share * (1 - share) * (null - body)
        by_width = share * null * (squares - 1) * square / variance
        slopes = np.vstack([(1 - share) * slopes, by_odds, by_width])
        body = share * null + (1 - share) * body
    density = (1 - TAIL_SHARE) * body + lifts.tail
    return np.log(density), (1 - TAIL_SHARE) * slopes / density


def objective(at: Floats, lifts: Lifts, noise: float) -> tuple[float, Floats]:
    """Minus the log of the marginal likelihood and the parameters' priors, and its gradient."""
    logs, slopes = _log_densities(at, lifts)
    means = np.array([0, 0, model.SHAPE_MEAN, 0, math.log(NULL_WIDTH * noise)])[: len(at)]
    sds = np.array([model.CENTRE_SD, np.inf, model.SHAPE_SD, NULL_ODDS_SD, NULL_WIDTH_SD])
    pull = (at - means) / sds[: len(at)] ** 2
    penalty = pull @ (at - means) / 2
    # The scale's prior is half-Cauchy, which keeps it off zero.
    excess = at[1] - math.log(model.SCALE_WIDTH)
    pull[1] = math.tanh(excess)
    penalty += np.logaddexp(excess, -excess)
    return float(penalty - lifts.weight @ logs), pull - slopes @ lifts.weight


def _mode(lifts: Lifts, noise: float, start: Floats, root: Floats) -> Floats:
    """`root` scales the search so that a step of 1 is about a standard error."""

    def scaled(step: Floats) -> tuple[float, Floats]:
        value, gradient = objective(start + root @ step, lifts, noise)
        return value, gradient @ root

    found = minimize(
        scaled, np.zeros(root.shape[1]), jac=True, method="BFGS", options={"gtol": 0.02}
    )
    return np.asarray(start + root @ found.x)


def _covariance_root(lifts: Lifts, mode: Floats, free: Floats, step: float = 1e-5) -> Floats:
    base = objective(mode, lifts, lifts.noise)[1]
    moved = [objective(mode + each, lifts, lifts.noise)[1] for each in step * free.T]
    curvature = (np.array(moved) - base) @ free / step
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    return np.asarray(free @ vectors / np.sqrt(np.maximum(values, LEAST_CURVATURE)))


def _held_out(lifts: Lifts, mode: Floats, root: Floats) -> Floats:
    """Each experiment's log density under a fit to the other folds."""
    scores, experiments = np.zeros(lifts.experiments), np.arange(lifts.experiments)
    for fold in range(FOLDS):
        held = experiments % FOLDS == fold
        train, test = lifts.only(experiments[~held]), lifts.only(experiments[held])
        logs, _ = _log_densities(_mode(train, lifts.noise, mode, root), test)
        np.add.at(scores, test.experiment, test.weight * logs)
    return scores


def _draws(lifts: Lifts, mode: Floats, root: Floats, seed: int) -> tuple[Floats, Floats]:
    """Importance sampling about the mode. The more lifts, the less there is to learn from it."""
    random = np.random.default_rng(seed)
    pairs = int(np.clip(DRAWN_DENSITIES // len(lifts.value), FEWEST_DRAWS, MOST_DRAWS)) // 2
    size = root.shape[1]
    steps = random.normal(size=(pairs, size))
    steps /= np.sqrt(random.chisquare(PROPOSAL_DF, (pairs, 1)) / PROPOSAL_DF)
    steps = np.vstack([steps, -steps])
    proposal = -(PROPOSAL_DF + size) / 2 * np.log1p((steps**2).sum(axis=1) / PROPOSAL_DF)
    draws = np.clip(mode + steps @ root.T, -FURTHEST, FURTHEST)
    target = -np.array([objective(draw, lifts, lifts.noise)[0] for draw in draws])
    return draws, softmax(target - proposal)

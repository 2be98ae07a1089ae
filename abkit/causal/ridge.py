"""The smooth first stage of a learner: ridge regression, tuned by generalised cross-validation."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, logit

from abkit.arrays import Codes, Floats, divide

KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)
MOST_BENT_COLUMNS, FEWEST_VALUES_TO_BEND, ROWS_FOR_KNOTS = 60, 8, 5_000
PENALTIES = np.logspace(-5, 3, 17)
BEND_SCALES = (0.2, 1.0)
# Plain cross-validation now and then picks far too small a penalty (Kim and Gu 2004).
FREEDOM_COST = 1.4
MOST_PAIRS, LEAST_PAIR_Z = 30, 2.0
NEWTON_STEPS, MOST_LOGIT = 5, 9.0


@dataclass(frozen=True)
class Basis:
    """Standardised columns with gaps filled, indicators of the gaps, bends and products."""

    centre: Floats
    scale: Floats
    gappy: Codes
    bent: Codes
    knots: Floats
    reach: Floats  # the least and greatest standardised values seen
    pairs: Codes | None = None  # two rows of columns to multiply

    @classmethod
    def of(cls, features: Floats, bends: bool = False) -> Self:
        known = ~np.isnan(features)
        counts = known.sum(axis=0)
        centre = divide(np.where(known, features, 0).sum(axis=0), counts)
        centred = np.where(known, features - centre, 0)
        spread = np.sqrt(divide(np.einsum("ij,ij->j", centred, centred), counts))
        scale = divide(1.0, np.where(spread > 1e-12 * np.abs(centre), spread, 0))
        ranked = np.sort(centred[:ROWS_FOR_KNOTS] * scale, axis=0)
        varied = np.flatnonzero((np.diff(ranked, axis=0) > 0).sum(axis=0) >= FEWEST_VALUES_TO_BEND)
        bent = varied if bends and len(varied) <= MOST_BENT_COLUMNS else varied[:0]
        knots = ranked[(np.array(KNOTS) * len(ranked)).astype(int)][:, bent]
        reach = np.array([centred.min(axis=0), centred.max(axis=0)]) * scale
        return cls(centre, scale, np.flatnonzero(counts < len(features)), bent, knots, reach)

    @property
    def straight(self) -> int:
        return len(self.centre) + len(self.gappy)

    def __call__(self, features: Floats, clipped: bool = True) -> Floats:
        standard = (features - self.centre) * self.scale
        gaps = np.isnan(standard)
        standard[gaps] = 0.0
        if clipped:  # a line would carry one wild value into a wild prediction
            np.clip(standard, *self.reach, out=standard)
        curved = standard[:, self.bent]
        # Each bend opens towards its own tail, which keeps the columns far from collinear.
        bends = [
            np.maximum(knot - curved if share < 0.5 else curved - knot, 0)
            for share, knot in zip(KNOTS, self.knots, strict=True)
        ]
        products = [] if self.pairs is None else [np.tanh(standard[:, self.pairs]).prod(axis=1)]
        return np.hstack([standard, gaps[:, self.gappy], *bends, *products])

    def with_pairs(self, design: Floats, residuals: Floats) -> Self:
        """With the products that clearly predict the residuals. Greedy trees often miss them."""
        bounded = np.tanh(design[:, : len(self.centre)])
        bounded -= bounded.mean(axis=0)
        pulls = bounded * residuals[:, None]
        z = np.triu(np.abs(divide(pulls.T @ bounded, np.sqrt((pulls**2).T @ bounded**2))), 1)
        by_chance = np.sqrt(2 * np.log(max(z.size / 2, 1)))
        best = np.argsort(-z, axis=None)[:MOST_PAIRS]
        best = best[z.flat[best] > max(by_chance, LEAST_PAIR_Z)]
        return replace(self, pairs=np.array(np.unravel_index(best, z.shape))) if len(best) else self


@dataclass(frozen=True)
class Ridge:
    intercept: float
    slopes: Floats

    def __call__(self, design: Floats) -> Floats:
        return np.asarray(design @ self.slopes + self.intercept)


def fit_ridge(
    design: Floats, target: Floats, weights: Floats | None, scales: list[Floats]
) -> Ridge:
    """The best penalty and best of `scales`, which say how freely each column's slope may move."""
    rows = len(target)
    weights = np.full(rows, 1 / rows) if weights is None else weights / weights.sum()
    centre, level, root = weights @ design, float(weights @ target), np.sqrt(weights)
    centred, gaps = (design - centre) * root[:, None], (target - level) * root
    gram, cross, total = centred.T @ centred, gaps @ centred, gaps @ gaps
    best, slopes = total / (1 - FREEDOM_COST / rows) ** 2, np.zeros(len(centre))
    for scale in scales:
        sizes, axes = np.linalg.eigh(gram * np.outer(scale, scale))
        sizes, turned = np.maximum(sizes, 0), (cross * scale) @ axes
        inverse = 1 / (sizes + PENALTIES[:, None])
        left = 1 - FREEDOM_COST * (1 + inverse @ sizes) / rows
        squares = total - (inverse * (2 - inverse * sizes)) @ turned**2
        errors = np.where(left > 0.1, squares / np.maximum(left, 0.1) ** 2, np.inf)
        if errors.min() < best:
            best, slopes = errors.min(), scale * (axes @ (turned * inverse[errors.argmin()]))
    return Ridge(level - float(centre @ slopes), slopes)


def fit_logistic(design: Floats, target: Floats, scales: list[Floats]) -> Ridge:
    """Newton's steps, each a ridge regression with a penalty of its own."""
    logits = np.full(len(target), logit(target.mean()))
    for _ in range(NEWTON_STEPS):
        chance = expit(logits)
        weights = np.maximum(chance * (1 - chance), 1e-3 * target.var())
        fit = fit_ridge(design, logits + (target - chance) / weights, weights, scales)
        before, logits = logits, np.clip(fit(design), -MOST_LOGIT, MOST_LOGIT)
        if np.mean((logits - before) ** 2) < 0.01:
            break
    return fit


def bend_scales(basis: Basis, columns: int) -> list[Floats]:
    is_straight = np.arange(columns) < basis.straight
    return [np.where(is_straight, 1.0, scale) for scale in BEND_SCALES[: 2 - is_straight.all()]]

"""What covariates lead one to expect of each unit in each arm of an experiment."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from abkit.arrays import Codes, Floats, Mask, divide
from abkit.causal.crossfit import CrossFit
from abkit.causal.folds import Folds, Unshipped
from abkit.causal.results import Learner
from abkit.causal.ridge import Basis, fit_ridge
from abkit.threads import in_order

FEWEST_TO_ADJUST, GUIDE_FREEDOM = 30, 30.0
BLOCK_ROWS = 1 << 16


@dataclass(frozen=True)
class Expectation:
    """Trees are grown once, for a guide or else what the outcomes share.

    Each outcome and arm then has a ridge regression on the covariates and that prediction. The
    chances being known, a poor model costs precision only.
    """

    trees: CrossFit | None
    basis: Basis
    slopes: Floats  # outcomes by arms by folds by columns, and last the intercept
    design: Unshipped[Floats]

    @classmethod
    def of(
        cls,
        features: Floats,
        outcomes: Floats,
        guide: Floats | None,
        arms: list[Mask],
        folds: Folds,
        learner: Learner,
    ) -> Self:
        trees = None
        if learner == "boosted":
            guide = _shared_part(outcomes) if guide is None else guide
            trees = CrossFit.of(features, guide, folds, learner, ~np.isnan(guide))
        features = _guided(trees, features, folds.fold)
        basis = Basis.of(features)
        design = basis(features)
        scale = np.ones(design.shape[1])
        scale[0] = GUIDE_FREEDOM if trees else 1.0

        def slopes_of(outcome: Floats) -> Floats:
            slopes = np.zeros((len(arms), folds.count, design.shape[1] + 1))
            for arm, members in enumerate(arms):
                known = members & ~np.isnan(outcome)
                for fold in range(folds.count if known.sum() >= FEWEST_TO_ADJUST else 0):
                    if len(rows := folds.training(fold, known)) > 2:
                        fit = fit_ridge(design[rows], outcome[rows], None, [scale])
                        slopes[arm, fold] = np.append(fit.slopes, fit.intercept)
            return slopes

        return cls(trees, basis, np.array([*in_order(slopes_of, outcomes.T)]), Unshipped(design))

    def __call__(self, features: Floats, fold: Codes) -> Floats:
        """Outcomes by arms by units, each from the models that did not see its fold."""
        design = self.design.or_else(lambda: self.basis(_guided(self.trees, features, fold)))
        outcomes, arms, folds, _ = self.slopes.shape
        expected = np.empty((outcomes * arms, len(fold)))

        def score(start: int) -> None:
            for place in range(folds):
                rows = start + np.flatnonzero(fold[start : start + BLOCK_ROWS] == place)
                slopes = self.slopes[:, :, place].reshape(len(expected), -1)
                expected[:, rows] = slopes[:, :-1] @ design[rows].T + slopes[:, -1:]

        list(in_order(score, range(0, len(fold), BLOCK_ROWS)))
        return expected.reshape(outcomes, arms, len(fold))


def _guided(trees: CrossFit | None, features: Floats, fold: Codes) -> Floats:
    return np.column_stack([trees.held_out(features, fold), features]) if trees else features


def _shared_part(outcomes: Floats) -> Floats:
    """Each unit's mean standardised outcome."""
    standard = Basis.of(outcomes)(outcomes)[:, : outcomes.shape[1]]
    return divide(standard.sum(axis=1), (~np.isnan(outcomes)).sum(axis=1))

"""The surrogate index in its orthogonal, cross-fitted form (Chen and Ritzwoller).

forecast = the experiment's doubly robust effect on the index
         + the history's mean of weight x (outcome - index),
where the weight is the arm's density of surrogates less the control's, over the history's. The
second term undoes the index's bias to first order, and carries the error of fitting it.
"""

from dataclasses import dataclass

import numpy as np

from abkit.arrays import Codes, Floats, Mask, divide
from abkit.causal.crossfit import CrossFit
from abkit.causal.folds import Folds, Unshipped
from abkit.causal.indexing import Formula, Index
from abkit.causal.randomised import CONTROL, Levels, Trial, effect_in
from abkit.causal.ridge import Basis
from abkit.causal.scores import effective_count
from abkit.stats.influence import Influence

# A unit is outside the history where the experiment is this many times as dense.
MOST_DENSITY_RATIO = 20.0
MOST_EXPERIMENT_ROWS_EACH = 3
MOST_LEVERAGE, COPY_SHARE_LEFT = 0.9, 1e-6
# On fewer rows, the noise of learned models and weights is more than the interval accounts for.
FEWEST_ROWS_TO_LEARN, FEWEST_ROWS_A_COLUMN_TO_BEND = 500, 5


@dataclass(frozen=True)
class Samples:
    """Both tables have the surrogates first, then the covariates that they share."""

    trial: Trial
    experiment: Floats
    among: Mask  # the experiment's units that the forecast is for
    history: Floats
    outcome: Floats
    surrogates: int
    needed: list[int]  # the places of the surrogates without which a unit is left out
    history_cluster: Codes | None = None


class SurrogateIndex:
    """Fitted where the history is. `index` is the part that goes to the experiment's units."""

    def __init__(self, samples: Samples) -> None:
        self.samples, trial = samples, samples.trial
        history, outcome = samples.history, samples.outcome
        self._random = np.random.default_rng([trial.seed, 1])
        self._density_ratio, self.outside = self._compare_samples()
        fit, residuals = None, outcome
        self._is_learned = trial.learner == "boosted" and len(history) >= FEWEST_ROWS_TO_LEARN
        if self._is_learned:
            folds = Folds.draw(len(history), self._random, samples.history_cluster)
            fit = CrossFit.of(history, outcome, folds, trial.learner)
            residuals = outcome - fit.held_out(history, folds.fold)

        # Least squares on what is left takes back the learner's shrinkage along each surrogate.
        basis = Basis.of(history)
        past = basis(history, clipped=False)
        may_bend = trial.learner == "boosted" and not self._is_learned
        bent, knots = _bends(past, samples.surrogates if may_bend else 0)
        self._design = Formula.bend(past, bent, knots)
        self._inverse = np.linalg.pinv(self._design.T @ self._design, 1e-10, hermitian=True)
        slopes = self._inverse @ (residuals @ self._design)
        self._residuals = residuals - self._design @ slopes
        self.r2 = 1 - float(divide(self._residuals.var(), outcome.var()))
        straight = self._design @ (self._inverse @ (outcome @ self._design))
        self.is_copy = bool(np.var(outcome - straight) <= COPY_SHARE_LEFT * outcome.var())
        sources = np.concatenate([np.arange(history.shape[1]), basis.gappy, bent])
        self._movable = np.flatnonzero(sources < samples.surrogates)
        formula = Formula(fit, basis, bent, knots, slopes, self._movable)
        columns = formula(samples.experiment, samples.among)
        expectation = trial.expectation(columns, columns[:, 0])
        self.index = Index(formula, samples.needed, expectation, Unshipped(columns))

    def level(self, levels: list[Levels]) -> Influence:
        """The control's later outcome, given the experiment's levels of the index's columns."""
        past = self._history_mean(np.ones(len(self._residuals)))
        return levels[0][CONTROL].plus_independent(past)

    def correction(self, levels: list[Levels], arm: int) -> Influence:
        """The history's term, which is independent of anything measured in the experiment."""
        rows = len(self._residuals)
        weights = np.zeros(rows)
        if self._is_learned:
            weights = self._density_ratio * self._arm_contrast(arm)
        # Learned weights are shrunk towards 0, and would understate the index's error. So they are
        # moved until they reproduce the experiment's effect on every surrogate.
        shifts = np.zeros(self._design.shape[1])
        shifts[self._movable] = [effect_in(each, arm).value for each in levels[1:]]
        weights += self._design @ (self._inverse @ (rows * shifts - weights @ self._design))
        return self._history_mean(weights)

    def _history_mean(self, weights: Floats) -> Influence:
        leverage = np.einsum("ij,ij->i", self._design @ self._inverse, self._design)
        terms = weights * self._residuals
        inflated = terms / np.sqrt(1 - np.minimum(leverage, MOST_LEVERAGE))
        found = Influence.of_mean(inflated, cluster=self.samples.history_cluster)
        df = min(found.df, effective_count(np.sum(weights**2), np.sum(weights**4)))
        return Influence(float(terms.mean()), found.errors, df)

    def _arm_contrast(self, arm: int) -> Floats:
        """At the history's rows: the arm's density less the control's, over the experiment's."""
        samples, trial = self.samples, self.samples.trial
        sides = [((trial.arm == side) & samples.among) / trial.chance for side in (CONTROL, arm)]
        contrast = (sides[1] / sides[1].sum() - sides[0] / sides[0].sum()) * samples.among.sum()
        fit = CrossFit.of(samples.experiment, contrast, trial.folds, trial.learner, samples.among)
        return fit.averaged(samples.history)

    def _compare_samples(self) -> tuple[Floats, float]:
        """The experiment's density over the history's at its rows, and the share outside."""
        samples, past = self.samples, len(self.samples.history)
        drawn = self._random.permutation(np.flatnonzero(samples.among))
        drawn = drawn[: max(MOST_EXPERIMENT_ROWS_EACH * past, 500)]
        features = np.vstack([samples.history, samples.experiment[drawn]])
        is_new = (np.arange(len(features)) >= past).astype(float)
        folds = Folds.draw(len(features), self._random, balanced=is_new)
        fit = CrossFit.of(features, is_new, folds, samples.trial.learner, is_chance=True)
        chance = np.minimum(fit.held_out(features, folds.fold), 1 - 1e-9)
        ratio = chance / (1 - chance) * past / len(drawn)
        outside = float(np.mean(ratio[past:] > MOST_DENSITY_RATIO))
        return np.minimum(ratio[:past], MOST_DENSITY_RATIO), outside


def _bends(columns: Floats, surrogates: int) -> tuple[Codes, Floats]:
    """The surrogates whose line may bend at their median, and the medians."""
    has_room = len(columns) >= FEWEST_ROWS_A_COLUMN_TO_BEND * (columns.shape[1] + surrogates)
    values = columns[:, : surrogates * has_room]
    knots = np.median(values, axis=0)
    bent = np.flatnonzero((values.min(axis=0) < knots) & (knots < values.max(axis=0)))
    return bent, knots[bent]

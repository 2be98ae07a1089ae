"""A treatment that varies over time, by EconML's DynamicDML (Lewis and Syrgkanis)."""

import warnings
from typing import Self

import numpy as np
from econml.panel.dml import DynamicDML
from sklearn.base import BaseEstimator, RegressorMixin

from abkit.arrays import Floats
from abkit.causal import overlap
from abkit.causal.actions import Actions, Inquiry
from abkit.causal.folds import MOST_TRAINING_ROWS, Folds
from abkit.causal.learner import fit_model
from abkit.causal.observational import FEWEST_TREES
from abkit.causal.panels import panel_rows
from abkit.causal.results import Impact, Learner, Quantity
from abkit.causal.screening import refuse_copy
from abkit.errors import InputError
from abkit.result import Check
from abkit.spec import Spec
from abkit.stats.estimate import Estimate


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """abkit's learner, as scikit-learn and EconML call one."""

    def __init__(
        self, learner: Learner = "boosted", seed: int = 0, fewest_trees: int = FEWEST_TREES
    ) -> None:
        self.learner, self.seed, self.fewest_trees = learner, seed, fewest_trees

    def fit(self, X: Floats, y: Floats) -> Self:
        folds = Folds.draw(len(y), np.random.default_rng(self.seed))
        rows = folds.order[:MOST_TRAINING_ROWS]
        sample = X[rows], np.ravel(y)[rows], folds.stopping[rows]
        self.model_ = fit_model(*sample, self.learner, fewest_trees=self.fewest_trees)
        return self

    def predict(self, X: Floats) -> Floats:
        return self.model_.predict(X)


def analyze_panel(
    actions: Actions, inquiry: Inquiry, spec: Spec, source: str, notes: list[str]
) -> Impact:
    rows, checks = panel_rows(actions, source, spec)
    (units, periods), name = rows.shape, inquiry.treatment
    treatment, outcome = actions.treatment[rows], actions.outcome[rows]
    if not np.ptp(treatment, axis=1).any():
        raise InputError(
            f"{name!r} never changes within a unit, so one period's effect cannot be told from "
            "another's. Give a row a unit and leave out --time; for an experiment, use long-term."
        )
    refuse_copy(actions.features, actions.treatment, name, "treatment")
    refuse_copy(actions.features, actions.outcome, inquiry.outcome, "outcome")
    # In each period the controls are its covariates, and every earlier treatment and outcome.
    is_earlier = np.tri(periods, periods - 1, -1)
    pasts = [each[:, None, :-1] * is_earlier for each in (treatment, outcome)]
    controls = np.concatenate([actions.features.values[rows], *pasts], axis=2)
    controls = controls.reshape(rows.size, -1)
    fold = np.repeat(Folds.draw(units, np.random.default_rng(spec.seed)).fold, periods)
    learner = Regressor(inquiry.learner, spec.seed)
    model = DynamicDML(
        model_y=learner,
        model_t=learner,
        cv=[(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)],
        allow_missing=True,
    )
    if len(fixed := np.flatnonzero(np.ptp(treatment, axis=0) == 0)):
        raise _no_variation(name, int(fixed[0]))
    groups = np.repeat(np.arange(units), periods)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Input contains NaN")  # the learner models the gaps
        model.fit(outcome.ravel(), treatment.ravel(), W=controls, groups=groups, cache_values=True)
    residuals = model.residuals_[1].reshape(units, periods, periods)
    left = np.mean(np.diagonal(residuals, axis1=1, axis2=2) ** 2, axis=0) / treatment.var(axis=0)
    if left.min() < overlap.LEFT_REFUSED:
        raise _no_variation(name, int(left.argmin()))
    message = (
        f"The past leaves at least {min(left.min(), 1):.1%} of each period's {name!r} to vary."
    )
    is_little = left.min() < overlap.LEFT_WARNS
    checks.insert(0, Check("overlap", "warn" if is_little else "pass", None, message))

    def effect(dose: Floats, estimand: str, period: str | None) -> Quantity:
        found = model.effect_inference(T0=np.zeros((1, periods)), T1=dose[None])
        estimate = Estimate(found.point_estimate.item(), found.stderr.item(), units - 1)
        return Quantity(
            estimand=estimand,
            metric=inquiry.outcome,
            period=period,
            n=units,
            estimate=estimate.value,
            se=estimate.se,
            ci=estimate.interval(spec.alpha),
            p_value=estimate.p_value(),
        )

    effects = [effect(dose, "one_period", str(at)) for at, dose in enumerate(np.eye(periods), 1)]
    notes.append(f"The {periods} periods are numbered in order of {spec.time!r}.")
    return Impact(
        source=source,
        alpha=spec.alpha,
        learner=inquiry.learner,
        treatment=name,
        outcome=inquiry.outcome,
        contrast=actions.contrast,
        model="dynamic",
        units=units,
        covariates=actions.covariates,
        checks=[*checks, *actions.checks],
        effects=[effect(np.ones(periods), "every_period", None), *effects],
        notes=notes,
    )


def _no_variation(name: str, period: int) -> InputError:
    return InputError(
        f"No overlap: in period {period + 1}, {name!r} is the same for all units with a like past, "
        "so its effect cannot be estimated. Keep the periods in which it varies with --where."
    )

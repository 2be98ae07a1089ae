"""Outcomes that the treatment cannot have moved, estimated as the true outcome is."""

from dataclasses import replace

import numpy as np

from abkit import digits, shards
from abkit.arrays import Floats
from abkit.causal.folds import Folds
from abkit.causal.observational import Estimand, Models, Split, Study
from abkit.causal.quantities import quantity
from abkit.causal.remainder import remainder, widened
from abkit.causal.results import Quantity
from abkit.causal.scores import estimated
from abkit.causal.tallies import varies
from abkit.causal.treatment import FEWEST_UNITS
from abkit.errors import InputError
from abkit.result import Check
from abkit.spec import Spec


class Placebo:
    """Fitted when it is made, and scored only when its effect is asked for."""

    def __init__(self, split: Split, name: str, values: Floats, estimand: Estimand, spec: Spec):
        study, folds, known = split.study, split.folds, ~np.isnan(values)
        if has_gaps := shards.anywhere(("gaps in", name), not known.all()):
            cluster = None if study.cluster is None else study.cluster[known]
            treatment, features = study.treatment[known], study.features[known]
            study = replace(study, treatment=treatment, features=features, cluster=cluster)
            if not varies(("treatment of", name), treatment) or study.census.units < FEWEST_UNITS:
                raise InputError(
                    f"The placebo {name!r} is empty for too many units. Choose another."
                )
            folds = study.draw(spec.seed)
        self._values = values[known]
        if not varies(("placebo", name), self._values):
            raise InputError(
                f"The placebo {name!r} never varies, so it tests nothing. Choose another."
            )

        def fit(sample: Study, draws: list[Folds], outcome: Floats) -> tuple[Models, float]:
            of_treatment = sample.fit_treatment(draws[0]) if has_gaps else split.model
            models = of_treatment, sample.fit_outcome(draws[0], outcome, estimand != "slope")
            return models, remainder(sample, draws[0], outcome, models, estimand)

        fitted = study.learn(("placebo's models", name), [folds], [self._values], fit)
        (of_treatment, self._models), self._remainder = fitted
        self._split = Split(study, folds, of_treatment) if has_gaps else split
        self._name, self._estimand, self._alpha = name, estimand, spec.alpha

    def effect(self) -> Quantity:
        study = self._split.study
        scores = self._split.scores(self._values, self._models, [self._estimand])
        effect = widened(estimated(scores, study.cluster)[0].effect, self._remainder)
        return quantity(
            effect, self._alpha, estimand="placebo", metric=self._name, n=study.census.units
        )


def placebo_check(placebo: Quantity, tests: int, alpha: float) -> Check:
    assert placebo.p_value is not None
    p = min(placebo.p_value * tests, 1.0)
    found = f"{digits.span(placebo.ci)}, {digits.p_phrase(p)}"
    if p >= alpha:
        return Check("placebo", "pass", p, f"No effect shows on {placebo.metric} ({found}).")
    message = (
        f"An effect shows on {placebo.metric} ({found}), which the treatment cannot have moved. "
        "So the covariates leave confounding: add those that drive both."
    )
    return Check("placebo", "fail", p, message)

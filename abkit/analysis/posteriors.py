"""A prior applied to an analysis: each effect's posterior, and its segments' pooled ones."""

from collections.abc import Sequence

import numpy as np

from abkit.bayes.posteriors import lift_error, summaries
from abkit.bayes.priors import Prior, mixture_of
from abkit.bayes.segments import pooled_levels
from abkit.result import AppliedPrior, Effect, Result


def add_posteriors(result: Result, prior: Prior, source: str) -> None:
    better = {metric.name: metric.better for metric in result.metrics}
    entries, alpha = prior.entries(list(better), source, result.notes), result.method.alpha
    result.prior = AppliedPrior(source, prior.credit, entries)

    def usable(effects: Sequence[Effect]) -> tuple[list[Effect], np.ndarray, np.ndarray]:
        """Those that can have a posterior, with their lifts and errors. The rest are told why."""
        kept, numbers = [], []
        for effect in effects:
            if effect.metric not in entries:
                effect.no_posterior = "the prior has no entry for the metric"
            elif result.failed(effect):
                effect.no_posterior = "a check failed"
            elif found := lift_error(effect, alpha):
                kept.append(effect)
                numbers.append(found)
            else:
                effect.no_posterior = "there is no lift with an error"
        lifts, errors = np.reshape(numbers, (-1, 2)).T
        return kept, lifts, errors

    for effect in result.effects:
        kept, lifts, errors = usable([effect])
        if kept:
            posterior = mixture_of(entries[effect.metric]).given(lifts, errors)
            (effect.posterior,) = summaries(posterior, errors, better[effect.metric], alpha)
    for segment in result.segments:
        for levels in zip(*segment.levels.values(), strict=True):  # of one metric and arm
            kept, lifts, errors = usable(levels)
            if kept:
                pooled = pooled_levels(mixture_of(entries[kept[0].metric]), lifts, errors)
                found = summaries(pooled, errors, better[kept[0].metric], alpha)
                for effect, each in zip(kept, found, strict=True):
                    effect.posterior = each

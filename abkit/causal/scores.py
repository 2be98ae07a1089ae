"""The orthogonal scores of observational models. They take predictions and fit nothing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from abkit import shards
from abkit.arrays import Codes, Floats, divide
from abkit.causal.means import Term, means
from abkit.causal.tallies import await_totals, padded_sum
from abkit.stats.influence import Influence

FEW_EFFECTIVE_UNITS = 50


def effective_count(total: float, squares: float) -> float:
    """How many equal weights carry as much information as some with these sums, and at least 2."""
    return max(float(divide(total**2, squares)), 2.0)


@dataclass(frozen=True)
class Scores:
    """A term for each unit. The effect is sum(top) / sum(bottom), in any group of units."""

    top: Floats
    bottom: Floats
    squared_error: Floats  # of the outcome's model
    # Its mean is the variance of the weights that the estimate gives outcomes (Riesz representer).
    weight_variance: Floats


@dataclass(frozen=True)
class Estimated:
    effect: Influence
    most_bias: (
        Influence  # from a confounder of strength 1 (Chernozhukov, Cinelli, Newey and others)
    )
    unit_errors: Callable[[], Floats]  # of the units here, where there are no clusters


def estimated(found: Sequence[Scores], cluster: Codes | None = None) -> list[Estimated]:
    def sums() -> Floats:
        return np.array([(s.top.sum(), s.bottom.sum(), s.bottom @ s.bottom) for s in found])

    tops, totals, squares = shards.total("scores", sums).T
    weights = [each.bottom for each in found]
    if cluster is not None:
        own = [np.bincount(cluster, each, 1) for each in weights]
        weights = list(shards.total("clusters' weights", lambda: np.array(own), padded_sum))
    await_totals("all scores")
    counts = list(map(effective_count, totals, squares))
    # The few units that settle an effect pull it to themselves, and so hide their own errors.
    stretches = {
        place: divide(1.0, 1 - weights[place] / totals[place])
        for place, count in enumerate(counts)
        if count < FEW_EFFECTIVE_UNITS
    }

    def terms(rows: slice) -> Iterator[Term]:
        yield from ((each.top[rows], each.bottom[rows]) for each in found)
        ones = np.ones(len(found[0].top[rows]))
        yield from ((each.squared_error[rows], ones) for each in found)
        yield from ((each.weight_variance[rows], ones) for each in found)

    parts, results = means("effects", len(found[0].top), terms, cluster, stretches), []
    for place, scores in enumerate(found):
        effect, noise, spread = parts[place :: len(found)]
        if place in stretches:
            effect = replace(effect, df=min(effect.df, counts[place] - 1))
        value = float(np.sqrt(noise.value * spread.value))
        errors = noise.errors * spread.value + spread.errors * noise.value
        bias = Influence(value, errors / (2 * value or 1.0), noise.df)
        own_errors = partial(
            _unit_errors, scores, tops[place], totals[place], stretches.get(place, 1.0)
        )
        results.append(Estimated(effect, bias, own_errors))
    return results


def _unit_errors(scores: Scores, top: float, total: float, stretch: Floats | float) -> Floats:
    return (scores.top - top / total * scores.bottom) / total * stretch


def partially_linear(outcome_residual: Floats, treatment_residual: Floats) -> Scores:
    """As `interactive`, it builds on totals, which shards must await: `estimated` does."""
    top, bottom = outcome_residual * treatment_residual, treatment_residual**2
    tops, total, units = shards.total(
        "slope", lambda: np.array([top.sum(), bottom.sum(), len(top)])
    )
    left = outcome_residual - divide(tops, total) * treatment_residual
    inverse = divide(units, total)
    return Scores(top, bottom, left**2, 2 * inverse - bottom * inverse**2)


def interactive(
    outcome: Floats, treated: Floats, expected: Floats, chance: Floats, share: float | None
) -> Scores:
    """`expected` has a row for the outcome without the treatment, and one for it with.

    Given the `share` of all units that were treated, the effect is that on the treated.
    """
    residual = outcome - np.where(treated == 1, expected[1], expected[0])
    counted, target = np.ones(len(outcome)), np.ones(len(outcome))
    if share is not None:
        counted, target = treated / share, chance / share
    weights = target * (treated / chance - (1 - treated) / (1 - chance))
    top = counted * (expected[1] - expected[0]) + weights * residual
    variance = 2 * counted * target / (chance * (1 - chance)) - weights**2
    # The debiased form can fall below 0 where chances are poorly fitted.
    is_sound = shards.total("weights' variance", variance.sum) > 0
    return Scores(top, counted, residual**2, variance if is_sound else weights**2)

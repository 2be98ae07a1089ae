"""For whom? Effects are learned on half of the units, and groups and a rule judged on the rest."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from abkit import shards
from abkit.arrays import Codes, Floats, Mask, divide
from abkit.causal.columns import Features
from abkit.causal.folds import Folds, Unshipped, learn, own_draws
from abkit.causal.learner import Model, fit_model
from abkit.causal.means import Term, means
from abkit.causal.quantities import quantity
from abkit.causal.remainder import widened
from abkit.causal.results import ForWhom, Group, Learner, Quantity, Rule
from abkit.causal.ridge import Basis
from abkit.causal.rules import Policy
from abkit.causal.tallies import count_of
from abkit.errors import InputError
from abkit.spec import Spec
from abkit.stats.influence import Influence

GROUPS, FEWEST_UNITS, FEWEST_CLUSTERS, PROFILED = 4, 400, 40, 3
MOST_TRAINING_UNITS, MOST_RULE_UNITS = 250_000, 50_000


@dataclass(frozen=True)
class _Learned:
    """Nothing here has seen a held-out unit's outcome."""

    model: Model
    predicted: Unshipped[Floats]
    cuts: list[float]
    profiles: list[dict[str, float]]
    policy: Policy | None
    conditions: list[str]


def for_whom(
    scores: Callable[[], Floats],
    weights: Floats | None,
    features: Features,
    cluster: Codes | None,
    learner: Learner,
    spec: Spec,
    cost: float,
    notes: list[str],
    remainder: float = 0.0,
    **names: Any,
) -> ForWhom:
    """A group's effect is its sum of `scores` over its sum of `weights`.

    Doubly robust scores have no weights (the DR-learner). A partially linear model's have (the
    R-learner), and give no rule, for an amount is not given or withheld.
    """
    units, values = len(features.values), features.values
    if not features.names:
        raise InputError("Effects for whom need covariates. Name some with --covariate.")
    if not count_of("for whom", np.ones(units, bool), cluster).reaches(
        FEWEST_UNITS, FEWEST_CLUSTERS
    ):
        raise InputError(
            f"Effects for whom need {FEWEST_UNITS} units, and {FEWEST_CLUSTERS} clusters if there "
            "are clusters. Leave out --for-whom and --cost."
        )
    random = np.random.default_rng([spec.seed, 2])
    folds = Folds.draw(units, random, cluster)
    if folds.census.sides is None:
        held: Mask = own_draws(random).permutation(units) % 2 == 1
    else:
        held = random.permutation(len(folds.census.sides))[cluster] % 2 == 1
    bottom = np.ones(units) if weights is None else weights
    fit = partial(_fit, features.names, learner, cost if weights is None else None)
    learned = learn("effects", [folds], lambda: [values, scores(), bottom, held], fit, notes)

    @cache
    def scored() -> tuple[Floats, list[Mask], Mask]:
        predicted = learned.predicted.or_else(lambda: learned.model.predict(values))
        treats = learned.policy.treats(values) if learned.policy else np.zeros(units, bool)
        return predicted, _members(learned.cuts, predicted, held), treats

    def tally() -> Floats:
        predicted, members, treats = scored()
        return np.array([(m.sum(), predicted[m].sum(), treats[m].sum()) for m in members])

    def terms(rows: slice) -> Iterator[Term]:
        top, (_, members, treats) = scores()[rows], scored()
        for among in members:
            yield top * among[rows], bottom[rows] * among[rows]
        for gain in (top - cost) * treats[rows], (cost - top) * ~treats[rows]:
            yield gain * held[rows], bottom[rows] * held[rows]

    def shown(effect: Influence, estimand: str, size: float) -> Quantity:
        return quantity(
            widened(effect, remainder), spec.alpha, estimand=estimand, n=int(size), **names
        )

    sizes, predicted, treated = shards.total("groups", tally).T
    *effects, over_nobody, over_everybody = means("groups' effects", units, terms, cluster)
    groups = [
        Group(shown(effect, "group", size), float(total / size), profile)
        for effect, size, total, profile in zip(
            effects, sizes, predicted, learned.profiles, strict=True
        )
    ]
    gap = effects[-1] - effects[0] if len(effects) > 1 else None
    rule = None
    if learned.policy:
        rule = Rule(
            learned.conditions,
            cost,
            float(treated.sum() / sizes.sum()),
            shown(over_nobody, "rule_over_nobody", sizes.sum()),
            shown(over_everybody, "rule_over_everybody", sizes.sum()),
        )
    validated = gap is not None and widened(gap, remainder).sign(spec.alpha) > 0
    gap_shown = shown(gap, "group_gap", sizes[0] + sizes[-1]) if gap else None
    return ForWhom(names["metric"], names.get("arm"), validated, groups, gap_shown, rule)


def _fit(
    names: list[str],
    learner: Learner,
    cost: float | None,
    draws: list[Folds],
    values: Floats,
    scores: Floats,
    bottom: Floats,
    held: Mask,
) -> _Learned:
    """With no `cost` there is no rule."""
    (folds,), features = draws, Features(names, values)
    rows = folds.order[~held[folds.order]][:MOST_TRAINING_UNITS]
    target = divide(scores[rows], bottom[rows])
    model = fit_model(values[rows], target, folds.stopping[rows], learner, weights=bottom[rows])
    predicted = model.predict(values)
    cuts, rows = _cuts(predicted, held), rows[:MOST_RULE_UNITS]
    profiles = _profiles(features, _members(cuts, predicted, held))
    policy = None if cost is None else Policy.of(values[rows], predicted[rows] - cost)
    conditions = policy.described(features) if policy else []
    return _Learned(model, Unshipped(predicted), cuts, profiles, policy, conditions)


def _cuts(predicted: Floats, held: Mask) -> list[float]:
    """Quarters by predicted effect, or fewer groups where predictions tie."""
    ranked = np.sort(predicted[held])
    cuts, start, least = [], 0, len(ranked) // (4 * GROUPS)
    for place in range(1, GROUPS):
        tied = ranked[place * len(ranked) // GROUPS]
        for cut in np.searchsorted(ranked, tied, "left"), np.searchsorted(ranked, tied, "right"):
            if cut - start >= least and len(ranked) - cut >= least:
                # Midway, so that no rounding of a tied prediction moves it to the next group.
                below, above = ranked[cut - 1], ranked[cut]
                cuts.append(max((below + above) / 2, np.nextafter(below, above)))
                start = int(cut)
                break
    return cuts


def _members(cuts: list[float], predicted: Floats, held: Mask) -> list[Mask]:
    group = np.searchsorted(cuts, predicted, "right")
    return [held & (group == place) for place in range(len(cuts) + 1)]


def _profiles(features: Features, members: list[Mask]) -> list[dict[str, float]]:
    basis = Basis.of(features.values[:MOST_RULE_UNITS])
    means = np.array([Basis.of(features.values[among]).centre for among in members])
    gaps = np.ptp(means, axis=0) * basis.scale
    chosen = [place for place in np.argsort(-gaps)[:PROFILED] if gaps[place] > 0]
    return [{features.names[place]: float(row[place]) for place in chosen} for row in means]

"""Quantiles of several samples: by sorting, or on shards by two passes."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from abkit import shards
from abkit.arrays import Floats
from abkit.stats.quantiles import Curve
from abkit.stats.runs import Bracket, Runs
from abkit.threads import in_order

Made = TypeVar("Made")
Weighted = tuple[Floats, Floats | None]
Samples = Callable[[int], Weighted]  # by place, so that only one need be in memory

MOST_RUNS, MOST_RUNS_A_SAMPLE, FEWEST_RUNS = 1 << 20, 1 << 14, 1 << 8
# The second pass looks this far to each side: past the first's error, and any interval's end.
REACH, REACH_IN_ERRORS = 0.005, 10


def curves_of(sample: Samples, probabilities: Sequence[float]) -> list[Curve | None]:
    """A curve for each probability's sample, or None if that is empty or not finite."""
    return _ranked("curves", sample, probabilities, Curve.of, Curve.of_runs)


def caps_of(sample: Samples, probabilities: Sequence[float]) -> list[float | None]:
    """Each unweighted sample's quantile, or None if no value lies above it."""

    def exact(values: Floats, _: object, probability: float) -> float | None:
        cap = float(np.quantile(values, probability, overwrite_input=True))  # with no full sort
        return cap if cap < values.max() else None

    def of_runs(runs: Runs, probability: float) -> float | None:
        cap = Curve.of_runs(runs, probability).value
        return cap if cap < runs.values[-1] else None

    return _ranked("caps", sample, probabilities, exact, of_runs)


def _ranked(
    topic: Hashable,
    sample: Samples,
    probabilities: Sequence[float],
    exact: Callable[[Floats, Floats | None, float], Made],
    of_runs: Callable[[Runs, float], Made],
) -> list[Made | None]:
    def here(place: int) -> Made | None:
        values, weights = sample(place)
        return exact(values, weights, probabilities[place]) if _is_usable(values) else None

    if not (probabilities and shards.are_several()):
        return list(in_order(here, range(len(probabilities))))
    brackets = _pass((topic, 1), sample, probabilities, [None] * len(probabilities), _bracket)
    return _pass((topic, 2), sample, probabilities, brackets, of_runs)


def _pass(
    topic: Hashable,
    sample: Samples,
    probabilities: Sequence[float],
    brackets: Sequence[Bracket | None],
    finish: Callable[[Runs, float], Made],
) -> list[Made | None]:
    fine = max(min(MOST_RUNS // len(brackets), MOST_RUNS_A_SAMPLE), FEWEST_RUNS)

    def thinned(found: Iterable[Runs]) -> list[Runs]:
        pairs = zip(found, brackets, strict=True)
        return [runs.thinned(fine // 4, bracket, fine) for runs, bracket in pairs]

    return shards.settled(
        topic,
        lambda: thinned(Runs.of(*sample(place)) for place in range(len(brackets))),
        lambda ours, theirs: thinned(map(Runs.merge, ours, theirs)),
        lambda found: [
            finish(runs, probability) if _is_usable(runs.values) else None
            for runs, probability in zip(found, probabilities, strict=True)
        ],
    )


def _is_usable(values: Floats) -> bool:
    return len(values) > 0 and bool(np.isfinite(values).all())


def _bracket(runs: Runs, probability: float) -> Bracket:
    reach = REACH + REACH_IN_ERRORS * math.sqrt(probability * (1 - probability) / runs.n)
    ends = np.cumsum(runs.weights)
    low, high = np.searchsorted(ends, ends[-1] * (probability + np.array([-reach, reach])))
    return runs.values[max(low - 1, 0)], runs.values[min(high + 1, len(ends) - 1)]

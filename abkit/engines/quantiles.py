"""The further pass that a quantile takes: each arm's curve, and each unit's share below it."""

import numpy as np

from abkit import shards
from abkit.arrays import Array, Codes, Floats, Mask, divide
from abkit.engines.columns import Column
from abkit.engines.kernel import Outcome
from abkit.engines.labels import NONE, count_codes
from abkit.engines.ranks import Weighted, curves_of
from abkit.stats.quantiles import Curve

Curves = dict[int, dict[int, Curve]]  # by level, then by arm


def quantile_outcome(
    values: Floats,
    owner: Codes | None,
    probability: float,
    cells: Codes,
    shape: tuple[int, int, int],
) -> tuple[Outcome, Curves]:
    """The ratio of a unit's values at or below its arm's quantile to all its values, and the
    curve of each level and arm."""
    levels, arms, strata = shape
    cell = cells.copy() if owner is None else np.append(cells, cells.dtype.type(NONE))[owner]
    cell[np.isnan(values)] = NONE
    group, weights = cell, None
    if strata > 1:
        weights = _stratum_weights(cells, shape)
        group = np.where(weights[cell] > 0, cell // strata, NONE)
    order = np.argsort(group, kind="stable")
    ends = np.cumsum(count_codes(group + 1, levels * arms + 1))
    members = np.split(order, ends)[1:-1]

    def sample(place: int) -> Weighted:
        chosen = members[place]
        return values.take(chosen), None if weights is None else weights[cell[chosen]]

    ranked = curves_of(sample, [probability] * len(members))
    curves = [curve if curve and curve.n > 1 else None for curve in ranked]
    quantiles = np.array([*(curve.value if curve else np.nan for curve in curves), np.nan])
    below = Column.of(values).map(lambda v, at: v <= quantiles[at], Column.of(group))
    found = {
        level: {arm: each for arm in range(arms) if (each := curves[level * arms + arm])}
        for level in range(levels)
    }
    flags = below.gather(np.bool_), group != NONE, np.isinf(values)
    tops, counts, broken = (Column.of(per_unit(each, owner, len(cells))) for each in flags)
    return (tops.map(_numerator, counts, broken), counts.map(lambda n: n.astype(float))), found


def per_unit(flags: Mask, owner: Codes | None, units: int) -> Array:
    return flags if owner is None else count_codes(owner[flags], units)


def _numerator(below: Array, counts: Array, infinite: Array) -> Floats:
    shares = below.astype(float)
    shares[counts == 0] = np.nan
    shares[infinite > 0] = np.inf
    return shares


def _stratum_weights(cells: Codes, shape: tuple[int, int, int]) -> Floats:
    """The weight of a value in each cell, and last of one in none."""
    units: Codes = shards.settled(
        "units by cell", lambda: count_codes(cells, int(np.prod(shape))).reshape(shape)
    )
    # A quantile is not a weighted mean of strata, so all arms must be read on the same ones.
    shared = ((units > 0) | ~units.any(axis=2, keepdims=True)).all(axis=1, keepdims=True)
    return np.append(divide(shared * units.sum(axis=1, keepdims=True), units), 0.0)

"""Covariates as numeric columns with no gaps."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from abkit import shards
from abkit.arrays import Floats, Mask
from abkit.engines.columns import Column
from abkit.engines.labels import Labels


@dataclass(frozen=True)
class Covariate:
    """One column of the regression. A category, or a number with gaps, makes several of a name."""

    name: str
    column: Column
    predicts: str | None = None  # the metric that it is a model's prediction of


def level_indicators(name: str, labels: Labels) -> list[Covariate]:
    # All levels enter, so that a penalised fit does not depend on which would be the baseline.
    levels = range(len(labels.names) if len(labels.names) > 2 else 1)
    codes = Column.of(labels.codes)
    return [Covariate(name, codes.map(partial(_is_level, level=level))) for level in levels]


def without_gaps(covariates: list[Covariate], present: Mask) -> list[Covariate]:
    """Fill each gap with the mean, and add an indicator of it, so that all units stay."""

    def tally(covariate: Covariate) -> Floats:
        values = covariate.column.gather()
        known = np.isfinite(values) & present
        return np.array([present.sum(), known.sum(), np.sum(values, where=known)])

    tallies: Floats = shards.settled("gaps", lambda: np.array([*map(tally, covariates)]))
    complete = []
    for covariate, (units, known, total) in zip(covariates, tallies, strict=True):
        if known == units:
            complete.append(covariate)
        elif known:
            fill = partial(_filled, fill=total / known)
            complete.append(replace(covariate, column=covariate.column.map(fill)))
            complete.append(replace(covariate, column=covariate.column.map(_is_gap)))
    return complete


def _is_level(codes: Floats, level: int) -> Floats:
    return np.equal(codes, level).astype(float)


def _filled(values: Floats, fill: float) -> Floats:
    return np.where(np.isfinite(values), values, fill)


def _is_gap(values: Floats) -> Floats:
    return (~np.isfinite(values)).astype(float)

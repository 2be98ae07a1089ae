"""From rows to units, by scattering each batch into arrays with a place for every unit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from abkit.arrays import Array, Codes, Floats, Mask
from abkit.engines.columns import Column
from abkit.engines.labels import NONE, Labels, count_codes
from abkit.metrics import Measure

ONE = np.int32(1)


@dataclass(frozen=True)
class Rollup:
    """Arrays here have one place more than there are units. Rows whose owner is NONE land there."""

    owner: Codes
    units: int
    weights: Codes | None = None  # how many rows each stands for; its values are their totals

    @cached_property
    def sizes(self) -> Codes:
        return count_codes(self.owner, self.units, self.weights)

    def batches(self, column: Column) -> Iterator[tuple[Codes, Array]]:
        for span, values in column.batches():
            yield self.owner[span].astype(np.intp), values

    def spread(self, by_unit: Floats) -> Column:
        """Each row's unit's value."""
        return Column.of(self.owner).map(np.append(by_unit, np.nan).take)

    def least(self, column: Column) -> Floats:
        least = np.full(self.units + 1, np.inf)
        for owner, values in self.batches(column):
            np.minimum.at(least, owner, np.fmin(values, np.inf))  # fmin.at is much slower
        return np.where(least == np.inf, np.nan, least)[:-1]

    def first(self, column: Column, eligible: Mask | None) -> Floats:
        """Each unit's first value among the eligible rows."""
        first = np.full(self.units + 1, np.nan)
        for span, values in column.batches():
            owner = self.owner[span]
            if eligible is not None:
                owner, values = owner[eligible[span]], values[eligible[span]]
            new = np.flatnonzero(np.isnan(first[owner]) & ~np.isnan(values))[::-1]
            first[owner[new]] = values[new]  # of repeated places, the last assigned stays
        return first[:-1]

    def first_labels(self, labels: Labels, eligible: Mask | None) -> Labels:
        first = self.first(Column.of(labels.codes).map(nan_for_none), eligible)
        return Labels(np.nan_to_num(first, nan=NONE).astype(labels.codes.dtype), labels.names)

    def sole_labels(self, labels: Labels) -> tuple[Labels, Mask]:
        """Each unit's label, and the units whose rows disagree."""
        codes = np.full(self.units + 1, NONE, labels.codes.dtype)
        mixed = np.zeros(self.units + 1, bool)
        for owner, values in self.batches(Column.of(labels.codes)):
            codes[owner] = values
        for owner, values in self.batches(Column.of(labels.codes)):
            mixed[owner[codes.take(owner) != values]] = True
        return Labels(codes[:-1], labels.names), mixed[:-1]

    def measured(self, column: Column, measure: Measure, zero: bool, origin: int = 0) -> Floats:
        """Each unit's value less `origin`. With `zero`, a unit with no value has 0."""
        tally, empties = Tally(self.units, measure, origin), np.zeros(self.units + 1, np.int32)
        for span, values in column.batches():
            owner, is_empty = self.owner[span].astype(np.intp), np.isnan(values)
            weights = None if self.weights is None else self.weights[span]
            tally.add(owner, values, weights)
            np.add.at(empties, owner[is_empty], ONE if weights is None else weights[is_empty])
        found = tally.values()
        if zero:
            return np.where(np.isnan(found), 0.0, found)
        return np.where(empties[:-1] == self.sizes, np.nan, found) if empties.any() else found


class Tally:
    """Running totals of one measure. Values in and out are less `origin`."""

    def __init__(self, units: int, measure: Measure, origin: int = 0) -> None:
        self._measure, self._origin = measure, float(origin)
        self._totals = np.zeros(units + 1)
        counted = origin or not measure.adds_up
        self._counts = np.zeros(units + 1, np.int32) if counted else None

    @np.errstate(invalid="ignore", over="ignore")
    def add(self, owner: Codes, values: Floats, weights: Codes | None = None) -> None:
        matters = np.abs(values) > 0 if self._counts is None else ~np.isnan(values)
        if not matters.all():
            rows = np.flatnonzero(matters)
            owner, values = owner.take(rows), values.take(rows)
        np.add.at(self._totals, owner, values)
        if self._counts is not None:
            np.add.at(self._counts, owner, ONE if weights is None else weights[matters])

    def values(self) -> Floats:
        totals = self._totals[:-1]
        if self._counts is None:
            return (totals > 0).astype(float) if self._measure.aggregate == "any" else totals.copy()
        counts = self._counts[:-1]
        if self._measure.adds_up:
            return totals + (counts - 1) * self._origin
        return np.where(counts > 0, totals / np.maximum(counts, 1), np.nan)


def nan_for_none(codes: Codes) -> Floats:
    return np.where(codes == NONE, np.nan, codes)

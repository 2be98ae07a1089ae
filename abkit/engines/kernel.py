"""The one kernel: it folds batches of units into moments."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, reduce
from itertools import accumulate
from typing import cast

import numpy as np

from abkit import limits, shards
from abkit.arrays import Codes, Floats
from abkit.engines.columns import Block, Column, by_part
from abkit.stats.moments import Moments
from abkit.threads import in_order

# A batch should stay in the processor's cache, yet be long beside its cells' own arrays.
BATCH_VALUES = 1 << 20
BATCH_ROWS = (1 << 12, 1 << 16)
BUNDLE_OUTCOMES = 26

Outcome = tuple[Column, ...]


class CovariateGaps(Exception):
    """A covariate has empty cells. Few have, so they are looked for only once this is raised."""


@dataclass(frozen=True)
class Folded:
    """Moments for each set of outcomes that share their missing units, with the covariates."""

    groups: dict[tuple[int, ...], Moments]
    widths: list[int]

    def merge(self, other: "Folded") -> "Folded":
        if self.groups.keys() == other.groups.keys():
            groups = {key: ours.merge(other.groups[key]) for key, ours in self.groups.items()}
            return Folded(groups, self.widths)
        ours, theirs = self._group_of(), other._group_of()
        finer: dict[tuple[int, int], list[int]] = {}
        for outcome in range(len(self.widths)):
            finer.setdefault((id(ours[outcome]), id(theirs[outcome])), []).append(outcome)
        groups = {
            tuple(members): self._select(ours[members[0]], members).merge(
                other._select(theirs[members[0]], members)
            )
            for members in finer.values()
        }
        return Folded(groups, self.widths)

    def group(self, outcome: int) -> tuple[int, ...]:
        return next(members for members in self.groups if outcome in members)

    def moments(self, outcome: int) -> Moments:
        """Of this outcome and the covariates, over the units that have the outcome."""
        return self._select(self.group(outcome), [outcome])

    def _group_of(self) -> dict[int, tuple[int, ...]]:
        return {outcome: members for members in self.groups for outcome in members}

    def _select(self, group: tuple[int, ...], members: Sequence[int]) -> Moments:
        moments, places = self.groups[group], _places(group, self.widths)
        own = [place for member in members for place in places[member]]
        return moments.select(own, range(moments.outcomes, moments.mean.shape[-1]))


def fold(
    outcomes: Sequence[Outcome], covariates: Sequence[Column], cells: Codes, shape: tuple[int, ...]
) -> Folded:
    """Moments by cell. An outcome is a column, both sides of a ratio, or () for all units."""

    @cache
    def own() -> Folded | None:
        with suppress(CovariateGaps):
            return _fold_in_bundles(outcomes, covariates, cells, shape)
        return None

    if covariates and shards.anywhere("covariates have gaps", lambda: not own()):
        raise CovariateGaps
    topic = "moments", shape, len(covariates), *map(len, outcomes)
    return shards.total(topic, cast(Callable[[], Folded], own), Folded.merge)


def _fold_in_bundles(
    outcomes: Sequence[Outcome], covariates: Sequence[Column], cells: Codes, shape: tuple[int, ...]
) -> Folded:
    # No estimate needs products of two metrics, so many metrics are folded a bundle at a time.
    bundles = math.ceil(len(outcomes) / max(BUNDLE_OUTCOMES, len(covariates)))
    members = [each.tolist() for each in np.array_split(np.arange(len(outcomes)), bundles)]
    parts = in_order(
        lambda own: _fold([outcomes[m] for m in own], covariates, cells, shape), members
    )
    groups = {
        tuple(own[place] for place in group): moments.reshaped(*shape)
        for own, part in zip(members, parts, strict=True)
        for group, moments in part.groups.items()
    }
    return Folded(groups, [len(outcome) for outcome in outcomes])


def _fold(
    outcomes: Sequence[Outcome], covariates: Sequence[Column], cells: Codes, shape: tuple[int, ...]
) -> Folded:
    widths = [len(outcome) for outcome in outcomes]
    columns = [*(column for outcome in outcomes for column in outcome), *covariates]
    size, first_covariate = math.prod(shape), sum(widths)
    everything = tuple(range(len(outcomes)))
    places, all_partners = _places(everything, widths), _partners(widths)
    limits.require(
        size * len(columns) ** 2,
        limits.CROSS_PRODUCTS,
        f"cross-products for {len(columns)} metric and covariate columns in {size:,} cells",
        "Use fewer metrics, covariates, strata or segment levels.",
    )

    def of_batch(values: Floats, counts: Codes) -> Folded:
        suspect = ~np.isfinite(values.sum(axis=1))
        if not suspect.any():
            return Folded({everything: Moments.of(values, counts, all_partners)}, widths)
        if suspect[first_covariate:].any():
            raise CovariateGaps
        sharing: dict[bytes, list[int]] = {}
        for outcome, own in places.items():
            gaps = np.isnan(values[own]).any(axis=0) if suspect[own].any() else np.zeros(0, bool)
            sharing.setdefault(gaps.tobytes() if gaps.any() else b"", []).append(outcome)
        cell, groups = np.repeat(np.arange(size), counts), {}
        for pattern, members in sharing.items():
            rows = [place for member in members for place in places[member]]
            part, part_counts = values[[*rows, *range(first_covariate, len(columns))]], counts
            if pattern:
                known = ~np.frombuffer(pattern, bool)
                part, part_counts = part.compress(known, 1), np.bincount(cell[known], None, size)
            partners = _partners([widths[member] for member in members])
            groups[tuple(members)] = Moments.of(part, part_counts, partners)
        return Folded(groups, widths)

    def of_part(blocks: Iterator[Block]) -> Folded:
        space = np.empty(len(columns) * batch_rows)

        def of_block(block: Block) -> Folded:
            codes = cells[block[0]]
            order = np.argsort(codes, kind="stable")
            bounds = np.searchsorted(codes.take(order), np.arange(size + 1, dtype=codes.dtype))
            order = order[bounds[0] :]  # without the units that are left out
            values = space[: len(columns) * len(order)].reshape(len(columns), len(order))
            for row, column in zip(values, columns, strict=True):
                column.read(block).take(order, out=row, mode="wrap")  # "raise" would buffer
            return of_batch(values, np.diff(bounds))

        with np.errstate(invalid="ignore", over="ignore"):  # infinities are reported, not raised
            return reduce(Folded.merge, map(of_block, blocks))

    if not len(cells):
        return of_batch(np.zeros((len(columns), 0)), np.zeros(size, int))
    batch_rows = int(np.clip(max(BATCH_VALUES // max(len(columns), 1), 200 * size), *BATCH_ROWS))
    return reduce(Folded.merge, by_part([Column.of(cells), *columns], of_part, batch_rows))


def _places(members: Sequence[int], widths: Sequence[int]) -> dict[int, list[int]]:
    ends = accumulate(widths[member] for member in members)
    return {m: list(range(end - widths[m], end)) for m, end in zip(members, ends, strict=True)}


def _partners(widths: Sequence[int]) -> Codes:
    places = _places(range(len(widths)), widths).values()
    return np.array([place for own in places for place in reversed(own)], dtype=int)

"""True effects, from the outcomes of every customer under every arm."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TypedDict

import numpy as np

from recommenders.arrays import Ints
from simulations.design import Design
from simulations.history import SEGMENTS, START_DAY, Columns, outcome_columns
from simulations.records import FOLLOWED
from simulations.shop import Visits

METRICS = ("sales", "profit", "composite_sales", "orders", "clicks/impressions")
BRANCHES = ("stays_on", "stops")
COHORT_LAST_ENTRY = 7  # the day by which the fixed cohort has entered


class Effect(TypedDict):
    metric: str
    arm: str
    control_mean: float | None
    arm_mean: float | None
    effect: float | None
    lift: float | None


Group = tuple[str | int, ...]  # some customers, over some days


class Truth:
    """For each group, running totals of its outcomes under each policy and of its units."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.totals: dict[tuple[Group, str], Any] = defaultdict(int)
        self.units: dict[tuple[Group, str], int] = defaultdict(int)

    def add(self, policy: str, visits: Visits, entry: Ints, traits: Columns) -> None:
        """What some customers would do during the experiment under a policy."""
        design, everyone = self.design, np.ones(len(entry), dtype=bool)
        by_customer = visits.totals(visits.rows, len(entry))
        is_by_visit = design.randomise == "visit"
        units = np.bincount(visits.rows, minlength=len(entry)) if is_by_visit else everyone
        self._add(("all",), policy, by_customer.sum(axis=0), units.sum())
        self._add(("customers",), policy, by_customer.sum(axis=0), len(entry))
        for segment, levels in SEGMENTS.items():
            for level in levels:
                chosen = traits[segment] == level
                self._add(
                    (segment, level), policy, by_customer[chosen].sum(axis=0), units[chosen].sum()
                )

        own_weeks = (visits.days - START_DAY - entry[visits.rows]) // 7
        cells = entry[visits.rows] * design.weeks + own_weeks
        by_entry = visits.totals(cells, design.days * design.weeks)
        so_far = by_entry.reshape(design.days, design.weeks, -1).cumsum(axis=0)
        entered = np.bincount(entry, minlength=design.days).cumsum()
        for week in range(design.weeks):
            last = design.days - 7 * (week + 1)  # the last entry that leaves this week whole
            self._add(("week", week), policy, so_far[last, week], entered[last])
            if last >= COHORT_LAST_ENTRY:
                totals = so_far[COHORT_LAST_ENTRY, week]
                self._add(("cohort", week), policy, totals, entered[COHORT_LAST_ENTRY])
        for branch in BRANCHES:
            self.add_calendar(policy, branch, visits, len(entry), range(design.weeks))

    def add_calendar(
        self, policy: str, branch: str, visits: Visits, customers: int, weeks: range
    ) -> None:
        totals = visits.totals((visits.days - START_DAY) // 7, weeks.stop)
        for week in weeks:
            self._add((branch, week), policy, totals[week], customers)

    def absorb(self, other: "Truth") -> None:
        """Add other customers. Totals are whole numbers, so the order leaves no trace."""
        for key, totals in other.totals.items():
            self._add(*key, totals, other.units[key])

    def effects(self) -> list[Effect]:
        """For each unit randomised, over the experiment."""
        return self._effects([("all",)], METRICS)

    def document(self) -> dict[str, Any]:
        design, weeks = self.design, range(self.design.weeks)
        document = {
            "effects": self.effects(),
            "per_customer": self._effects([("customers",)], METRICS),
            "by_segment": [
                {"segment": segment, "level": level, **effect}
                for segment, levels in SEGMENTS.items()
                for level in levels
                for effect in self._effects([(segment, level)], METRICS)
            ],
            "by_week": self._by_week("week", weeks),
            "by_week_fixed_cohort": self._by_week("cohort", weeks[:-1]),
            "by_calendar_week": self._by_week("stays_on", weeks),
        }
        if design.horizon:
            document["horizon"] = {"weeks": design.horizon} | self._at(design.horizon)
        return document

    def _at(self, horizon: int) -> dict[str, Any]:
        whole, later = range(horizon), range(self.design.weeks, horizon)
        parts = {}
        for branch in BRANCHES:
            parts[branch] = self._effects([(branch, week) for week in whole], FOLLOWED) + [
                effect | {"metric": f"later_{effect['metric']}"}
                for effect in self._effects([(branch, week) for week in later], FOLLOWED)
            ]
            parts[f"{branch}_by_calendar_week"] = self._by_week(branch, whole)
        return parts

    def _by_week(self, kind: str, weeks: range) -> list[Any]:
        control = self.design.policies[self.design.control]
        return [
            {"week": week + 1, "customers": self.units[(kind, week), control], **effect}
            for week in weeks
            for effect in self._effects([(kind, week)], FOLLOWED)
        ]

    def _add(self, group: Group, policy: str, totals: Ints, units: int) -> None:
        self.totals[group, policy] = self.totals[group, policy] + totals
        self.units[group, policy] += int(units)

    def _effects(self, groups: list[Group], metrics: Iterable[str]) -> list[Effect]:
        """Several groups are the same customers in different weeks."""
        arms = [arm for arm in self.design.policies if arm != self.design.control]
        return [self._effect(groups, metric, arm) for metric in metrics for arm in arms]

    def _effect(self, groups: list[Group], metric: str, arm: str) -> Effect:
        control, treated = (self._mean(groups, metric, each) for each in (self.design.control, arm))
        effect = None if control is None or treated is None else treated - control
        return Effect(
            metric=metric,
            arm=arm,
            control_mean=control,
            arm_mean=treated,
            effect=effect,
            lift=effect / abs(control) if effect is not None and control else None,
        )

    def _mean(self, groups: list[Group], metric: str, arm: str) -> float | None:
        """The mean per unit, or the ratio of totals; None where that divides by zero."""
        policy = self.design.policies[arm]
        totals = outcome_columns(np.sum([self.totals[group, policy] for group in groups], axis=0))
        numerator, _, denominator = metric.partition("/")
        divisor = totals[denominator] if denominator else self.units[groups[0], policy]
        return float(totals[numerator] / divisor) if divisor else None

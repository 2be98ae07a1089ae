"""One cohort's part of an experiment. It depends on no other, so any process may work it out."""

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from recommenders.arrays import Bools, Ints
from recommenders.draws import subkeys, uniform
from simulations.arms import branched
from simulations.assignment import assign
from simulations.design import Design
from simulations.history import Columns, Past
from simulations.ledger import Ledger
from simulations.records import Records, entry_days, visit_ids
from simulations.shop import Arm, OnDay, Visits
from simulations.shopping import Trips
from simulations.truth import Truth


class Part(NamedTuple):
    tables: dict[str, pd.DataFrame]
    truth: Truth


class Trial:
    """A design, its fitted arms by policy, and the tables wanted. Running it changes nothing."""

    def __init__(self, design: Design, arms: dict[str, Arm | None], tables: Collection[str]):
        self.design, self.arms, self.tables = design, arms, tables
        self.control = design.policies[design.control]

    @property
    def days_to_run(self) -> int:
        """How often `run` calls `on_day`."""
        runs = len(self.arms) + (self.design.randomise == "visit")
        return runs * self.design.days + (2 * runs - 1) * self.design.later_days

    def run(self, past: Past, on_day: OnDay) -> Part:
        """Every customer under every policy. The tables keep only what their own arm showed."""
        design, traits, truth = self.design, past.covariates(), Truth(self.design)
        is_by_visit = design.randomise == "visit"
        future = partial(self._future, past, traits, truth, on_day)
        if is_by_visit:
            for policy in self.arms:
                future(policy)
            mixed = partial(self._by_visit, past, {k: branched(v) for k, v in self.arms.items()})
            visits = past.shop.fork().run(design.days, mixed, on_day)
            arms = self._assigned(visit_ids(past, visits.rows, visits.days))
        else:
            assigned = self._assigned(past.people.ids)
            policies = np.array([*map(list(self.arms).index, design.policies.values())])[assigned]
            visits = Visits.joined(
                each.take(policies[each.rows] == place)
                for place, each in enumerate(map(future, self.arms))
            )
            arms = assigned[visits.rows]
        names = pd.Categorical.from_codes(arms, list(design.policies))
        logged = (names == design.control) | ~self._is_lost(past, visits)
        records = Records(past, traits, visits, names, logged)
        events = partial(records.by_visit, is_by_visit)
        results = (lambda: events().drop(columns="time")) if is_by_visit else records.by_customer
        makers: dict[str, Callable[[], pd.DataFrame]]
        makers = {"results": results, "events": events, "purchases": past.purchases}
        return Part({name: make() for name, make in makers.items() if name in self.tables}, truth)

    def follow(self, past: Past, on_day: OnDay) -> Part:
        """Customers of an earlier year, who had the control and were followed to the horizon."""
        design, shop, control = self.design, past.shop.fork(), branched(self.arms[self.control])
        visits = shop.run(design.days, control, on_day)
        later = shop.run(design.later_days, control, on_day)
        arms = pd.Categorical.from_codes(np.zeros_like(visits.rows), [design.control])
        records = Records(past, past.covariates(), visits, arms, visits.rows >= 0)
        return Part({"history": records.by_customer(later)}, Truth(design))

    def _future(
        self, past: Past, traits: Columns, truth: Truth, on_day: OnDay, policy: str
    ) -> Visits:
        """Give everyone one policy, and count what they do towards the truth."""
        design, shop, own = self.design, past.shop.fork(), branched(self.arms[policy])
        visits = shop.run(design.days, own, on_day)
        truth.add(policy, visits, entry_days(visits, past), traits)
        if design.horizon:
            stays_on = stops = shop.fork().run(design.later_days, own, on_day)
            if policy != self.control:
                stops = shop.run(design.later_days, branched(self.arms[self.control]), on_day)
            weeks = range(design.weeks, design.horizon)
            for branch, later in {"stops": stops, "stays_on": stays_on}.items():
                truth.add_calendar(policy, branch, later, len(past.people), weeks)
        return visits

    def _by_visit(
        self,
        past: Past,
        arms: dict[str, Arm | None],
        trips: Trips,
        ledger: Ledger,
        day: int,
        slots: int,
    ) -> Ints:
        slates = np.full((len(trips.rows), slots), -1)
        assigned = self._assigned(visit_ids(past, trips.rows, day))
        for place, policy in enumerate(self.design.policies.values()):
            if (arm := arms[policy]) and (chosen := assigned == place).any():
                slates[chosen] = arm(trips.take(chosen), ledger, day, slots)
        return slates

    def _assigned(self, ids: Ints) -> Ints:
        return assign(ids.tolist(), list(self.design.shares.values()), self.design.salt)

    def _is_lost(self, past: Past, visits: Visits) -> Bools:
        """A fault that loses the less frequent customers sooner, and so flatters an arm."""
        keys = past.people.keys[visits.rows]
        if self.design.randomise == "visit":
            keys = subkeys(keys, visits.days)
        share = self.design.scenario.faults.lost_share
        tilt = min(share, 1 - share) * np.sign(past.shop.customers.traffic.score[visits.rows])
        is_lost: Bools = uniform(keys, "lost") < share - tilt
        return is_lost

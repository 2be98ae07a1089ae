"""A whole experiment: draw the customers, fit the policies, and run one cohort after another."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import count
from threading import Lock

import pandas as pd

from recommenders.policy import Progress, silent
from simulations.arms import learning_policies, make_arm
from simulations.catalog import catalog_of
from simulations.cohort import Part, Trial
from simulations.design import Design
from simulations.history import HISTORY_DAYS, Past, People, pasts
from simulations.shop import OnDay, unwatched
from simulations.truth import Effect, Truth

MOST_LEARNERS = 20_000  # the first customers, from whom policies learn
MOST_LEARNED_CELLS = 10_000_000  # those customers x categories
SHOPPING, RUNNING, FOLLOWING = "Shopping history", "Running every arm", "An earlier cohort"

# As `map`, but in other processes. Its last argument is to be told how many are done, of how many.
Spread = Callable[
    [Callable[[People], Part], Sequence[People], Callable[[int, int], None]], Iterator[Part]
]


def run_experiment(
    design: Design, progress: Progress = silent
) -> tuple[pd.DataFrame, list[Effect]]:
    """The results, a row a unit, and the true effects on those customers, in memory."""
    experiment = Experiment(design, progress)
    return experiment.frames("results")["results"], experiment.truth.effects()


class Experiment:
    """`truth` is complete once `parts` or `frames` has run to its end. Run it once."""

    def __init__(self, design: Design, progress: Progress = silent):
        self.design, self.progress = design, progress
        self.truth, self._reporting = Truth(design), Lock()
        self.catalog = catalog_of(design.scenario.catalog)
        names = dict.fromkeys(design.policies.values())
        self.arms = {name: make_arm(name, self.catalog, design.seed) for name in names}

    def frames(self, *tables: str) -> dict[str, pd.DataFrame]:
        """Whole tables, by the names that `parts` takes."""
        parts = list(self.parts(tables))
        return {
            table: pd.concat([frame for name, frame in parts if name == table], ignore_index=True)
            for table in tables
        }

    def parts(
        self, tables: Collection[str], spread: Spread | None = None
    ) -> Iterator[tuple[str, pd.DataFrame]]:
        """The tables, a cohort of customers at a time: any of results, events, purchases, products
        and, with a horizon, history. They are the same with a `spread` as without."""
        trial = Trial(self.design, self.arms, tables)
        stages = [self._run(trial, spread), *[self._follow(trial, spread)] * ("history" in tables)]
        for stage in stages:
            for part in stage:
                self.truth.absorb(part.truth)
                while part.tables:  # so that none is held while the next cohort runs
                    yield part.tables.popitem()
        if "products" in tables:
            yield "products", self.catalog.products

    def _run(self, trial: Trial, spread: Spread | None) -> Iterator[Part]:
        people, with_lines = self._people(), "purchases" in trial.tables
        cohorts = list(people.cohorts(self.design.later_days))
        learners = people.take(slice(min(MOST_LEARNERS, MOST_LEARNED_CELLS // len(self.catalog))))
        # Then the learners' past need not be lived twice.
        first_teaches = spread is None and len(learners) == len(cohorts[0])
        if not first_teaches and learning_policies(self.arms.values()):
            self._fit(Past(learners, self._counter("History to learn from", HISTORY_DAYS)))
        if spread:
            work = partial(_from_the_start, trial.run, with_lines)
            yield from spread(work, cohorts, partial(self.progress, RUNNING))
            return
        on_past_day = self._counter(SHOPPING, len(cohorts) * HISTORY_DAYS)
        on_day = self._counter(RUNNING, len(cohorts) * trial.days_to_run)
        for past in pasts(cohorts, on_past_day, with_lines):
            if first_teaches and past.people is cohorts[0]:
                self._fit(past)
            yield trial.run(past, on_day)

    def _follow(self, trial: Trial, spread: Spread | None) -> Iterator[Part]:
        design = self.design
        people = self._people(years_ago=math.ceil((design.horizon or design.weeks) / 52))
        cohorts = list(people.cohorts(design.later_days))
        if spread:
            work = partial(_from_the_start, trial.follow, False)
            yield from spread(work, cohorts, partial(self.progress, FOLLOWING))
            return
        days = HISTORY_DAYS + design.days + design.later_days
        on_day = self._counter(FOLLOWING, len(cohorts) * days)
        for past in pasts(cohorts, on_day):
            yield trial.follow(past, on_day)

    def _people(self, years_ago: int = 0) -> People:
        design = self.design
        return People.drawn(design.scenario, design.seed, design.customers, design.days, years_ago)

    def _fit(self, past: Past) -> None:
        for policy in learning_policies(self.arms.values()):
            policy.fit(past.shop.ledger.histories, self.progress)

    def _counter(self, stage: str, total: int) -> OnDay:
        done = count(1)

        def tick() -> None:
            with self._reporting:
                self.progress(stage, next(done), total)

        return tick


def _from_the_start(step: Callable[[Past, OnDay], Part], with_lines: bool, people: People) -> Part:
    return step(Past(people, with_lines=with_lines), unwatched)

"""Who comes to the shop on which day."""

from collections.abc import Iterator

import numpy as np

from recommenders.arrays import Floats, Ints, Keys
from recommenders.draws import subkeys, uniform
from simulations import luck
from simulations.catalog import DAYS_PER_YEAR, seasonal
from simulations.errors import SimulationError
from simulations.scenario import Visits

WEEKDAY_OF_DAY_ZERO = 3
FURTHEST_SCORE = 2.5
MOST_CANDIDATES_AT_ONCE = 50_000
MOST_CANDIDATES_EACH, FAIR_TRIAL = 200, 10_000


def weekday(days: Ints | int) -> Ints:
    """From 0 on Monday."""
    return np.asarray((days + WEEKDAY_OF_DAY_ZERO) % 7)


def rate_scores(count: int) -> Floats:
    """The normal scores at which a scenario's visit rates stand."""
    return np.linspace(-FURTHEST_SCORE, FURTHEST_SCORE, count)


class Traffic:
    """People who are customers for all or part of a period."""

    def __init__(self, visits: Visits, keys: Keys, period: range) -> None:
        self.visits, self.keys = visits, keys
        self.score = luck.normal(keys, "visit rate")
        self.rate = np.exp(
            np.interp(self.score, rate_scores(len(visits.rates)), np.log(visits.rates))
        )
        # A point before the period is someone who was there from the start.
        points = uniform(keys, "joins") * (1 + visits.joining * len(period) / DAYS_PER_YEAR) - 1
        self.joins = period.start + np.maximum(points, 0) * DAYS_PER_YEAR / max(
            visits.joining, 1e-9
        )
        years = luck.exponential(keys, "leaves") / max(visits.leaving, 1e-9)
        self.leaves = self.joins + DAYS_PER_YEAR * years

    def urges(self, days: range) -> Iterator[Floats]:
        """For each day, a number for each customer: they visit if it is over 1."""
        visits = self.visits
        # Busy and quiet spells keep past spend from predicting future spend too well. Each
        # customer glides from one level to the next, on days of their own.
        offsets = uniform(self.keys, "spell offset")
        own_weekday = (7 * uniform(self.keys, "weekday")).astype(np.int64)
        spell_keys, day_keys = subkeys(self.keys, "spells"), subkeys(self.keys, "visits")
        ends, known = np.empty((2, len(self.keys))), np.full(len(self.keys), np.nan)
        for day in days:
            spells = np.floor(place := day / visits.spell_days + offsets)
            rows, known = np.flatnonzero(spells != known), spells
            ends[:, rows] = luck.normal(spell_keys[rows], spells[rows].astype(int) + np.c_[:2])
            gone = place - spells
            scores = ((1 - gone) * ends[0] + gone * ends[1]) / np.sqrt(1 - 2 * gone * (1 - gone))
            level = self.rate * luck.lognormal(scores, visits.spell_spread)
            crowd = visits.weekdays[weekday(day)] * seasonal(day, visits.season, visits.peak_day)
            is_customer = (self.joins <= day) & (day < self.leaves)
            routine = 1 + visits.routine * (7 * (own_weekday == weekday(day)) - 1)
            yield level * crowd * routine * is_customer / uniform(day_keys, day)


def entrants(visits: Visits, name: str, wanted: int, period: range, days: range) -> Ints:
    """The numbers, in the stream of this name, of the first people who visit on any of `days`."""
    found: list[Ints] = []
    size = min(2 * wanted, MOST_CANDIDATES_AT_ONCE)
    for first in range(0, wanted * MOST_CANDIDATES_EACH, size):
        numbers = np.arange(first, first + size)
        urges = Traffic(visits, luck.stream(name, numbers), period).urges(days)
        found.append(numbers[sum(urge > 1 for urge in urges) > 0])
        if sum(map(len, found)) >= wanted:
            return np.concatenate(found)[:wanted]
        if first > FAIR_TRIAL and sum(map(len, found)) * MOST_CANDIDATES_EACH < first:
            break
    raise SimulationError(
        f"Under 1 customer in {MOST_CANDIDATES_EACH} visits during the experiment. "
        "Raise the scenario's `rates`, or run for more weeks."
    )

"""Statistics of a log, each of which mostly shows one of the shop's parameters."""

from dataclasses import dataclass

import numpy as np
from scipy.special import i0, i1, ndtr

from recommenders.arrays import Floats
from recommenders.histories import places
from simulations.calibration.likeness import PERIOD_DAYS, recall, spend_correlation
from simulations.calibration.sample import Sample
from simulations.catalog import DAYS_PER_YEAR
from simulations.scenario import MOST_SPREAD
from simulations.traffic import rate_scores, weekday

RATE_COUNT = 11
MISSED_VISITS = 6  # at a customer's own pace, after which they count as not there
SEASONAL_DAYS = 350  # a shorter log cannot tell a season from a trend
SEASON_EVIDENCE = 20.0  # chance would give 1, were a customer's purchases independent


@dataclass(frozen=True)
class Signs:
    visits: Floats  # the mean number of baskets around each of the scenario's quantiles
    weekdays: Floats  # shares of baskets
    joined: float  # shares of customers
    left: float
    routine: float  # the share of a customer's pairs of visits that are on one weekday
    persistence: float  # of spend, over half the log
    momentum: float  # how much more spend persists from one period to the next
    recall: float  # P-Top's
    household_variance: float  # of log basket size, between customers
    bulk_variance: float  # of log units a purchase, likewise
    trip_variance: float  # of log basket size, within customers
    trip_skew: float
    size_by_rate: float
    variety_by_size: float  # how a purchase's number of products goes with log basket size
    steadiness: float  # of tastes, from one half of the log to the other
    # By category:
    popularity: Floats  # the share of baskets
    devotion: Floats  # the mean log of how often a purchase's buyer bought the category
    regularity: Floats  # the mean log of the days between purchases
    repeats: Floats  # how many such gaps there are
    lines: Floats
    quantity: Floats

    @classmethod
    def of(cls, sample: Sample) -> "Signs":
        customers, logs = sample.basket_customers, np.log(sample.sizes)
        usual = np.bincount(customers, logs) / sample.visits
        within = logs - usual[customers]
        order, pairs = sample.habits
        devotion = np.empty(len(order))
        devotion[order] = np.log(np.bincount(pairs))[pairs]
        categories, gaps = sample.repurchases
        repeats = np.bincount(categories, minlength=len(sample.names)).astype(float)
        lines, units = sample.by_category(sample.lines), sample.by_category(sample.units)
        bulk = np.bincount(sample.customers, sample.units) / np.bincount(sample.customers)
        joined, left = _absences(sample)
        visits, by_weekday = sample.visits, np.bincount(7 * customers + weekday(sample.basket_days))
        persistence = spend_correlation(sample, len(sample.period) // PERIOD_DAYS // 2)
        return cls(
            visits=_around_quantiles(np.sort(sample.visits)),
            weekdays=np.bincount(weekday(sample.basket_days), minlength=7) / len(logs),
            joined=joined,
            left=left,
            routine=float(np.sum(by_weekday**2 - by_weekday) / np.sum(visits**2 - visits)),
            persistence=persistence,
            momentum=spend_correlation(sample) - persistence,
            recall=recall(sample, "ptop"),
            household_variance=float(usual.var()),
            bulk_variance=float(np.log(bulk).var()),
            trip_variance=float(within.var()),
            trip_skew=float(np.mean(within**3) / (within.var() + 0.01) ** 1.5),
            size_by_rate=float(np.cov(usual, np.log(sample.visits))[0, 1]),
            variety_by_size=float(np.cov(sample.lines, logs[sample.baskets])[0, 1]),
            steadiness=_steadiness(sample),
            popularity=(sample.purchases + 0.5) / len(logs),
            devotion=sample.by_category(devotion) / np.maximum(sample.purchases, 1),
            regularity=np.bincount(categories, np.log(gaps), len(repeats)) / np.maximum(repeats, 1),
            repeats=repeats,
            lines=np.maximum(lines, 1) / np.maximum(sample.purchases, 1),
            quantity=np.maximum(units, 1) / np.maximum(lines, 1),
        )


def seasons(sample: Sample) -> tuple[Floats, Floats]:
    """The strength and peak day of each category's season, and last those of visits."""
    if len(sample.period) < SEASONAL_DAYS:
        return np.zeros(len(sample.names) + 1), np.zeros(len(sample.names) + 1)
    turns = np.exp(2j * np.pi * sample.days / DAYS_PER_YEAR)
    traffic = np.exp(2j * np.pi * sample.basket_days / DAYS_PER_YEAR).mean()
    calendar = np.exp(2j * np.pi * np.array(sample.period) / DAYS_PER_YEAR).mean()
    sums = sample.by_category(turns.real) + 1j * sample.by_category(turns.imag)
    leanings = np.append(sums / np.maximum(sample.purchases, 1) - turns.mean(), traffic - calendar)
    evidence = np.append(sample.purchases, len(sample.sizes)) * np.abs(leanings) ** 2
    strengths = np.linspace(0, MOST_SPREAD, 200)
    shrunk = np.abs(leanings) * evidence / (evidence + SEASON_EVIDENCE)
    peaks = np.angle(leanings) % (2 * np.pi) * DAYS_PER_YEAR / (2 * np.pi)
    return np.interp(shrunk, i1(strengths) / i0(strengths), strengths), peaks


def _around_quantiles(ordered: Floats) -> Floats:
    scores = rate_scores(RATE_COUNT)
    edges = np.concatenate([[0], ndtr((scores[1:] + scores[:-1]) / 2), [1]])
    totals = np.interp(
        edges * len(ordered), np.arange(len(ordered) + 1), np.append(0, ordered.cumsum())
    )
    means: Floats = np.diff(totals) / np.diff(edges * len(ordered))
    return means


def _absences(sample: Sample) -> tuple[float, float]:
    """The shares of customers who are silent for too long at the start, and at the end."""
    ends = np.cumsum(sample.visits)
    first, last = sample.basket_days[ends - sample.visits], sample.basket_days[ends - 1]
    pace = (sample.visits - 1) / (last - first + 28)
    silences = first - sample.period.start, sample.period.stop - 1 - last
    early, late = (float(np.mean(pace * days > MISSED_VISITS)) for days in silences)
    return early, late


def _steadiness(sample: Sample) -> float:
    """What the halves of each customer's baskets share, against what the odd and even ones do."""
    order, pairs = sample.habits
    numbers = places(sample.visits)[sample.baskets[order]]

    def shared(is_one_side: np.ndarray) -> float:
        one, other = np.bincount(pairs, is_one_side), np.bincount(pairs, ~is_one_side)
        return float(np.minimum(one, other).sum() + 1)

    return shared(2 * numbers < sample.visits[sample.customers[order]]) / shared(numbers % 2 == 0)

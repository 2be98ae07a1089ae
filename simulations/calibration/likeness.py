"""How alike two logs are."""

from typing import NamedTuple

import numpy as np

from recommenders import make_policy
from recommenders.arrays import Floats, Ints
from recommenders.ranking import top_items
from simulations.calibration.sample import Sample, simulated
from simulations.scenario import Scenario

PERIOD_DAYS = 28
DEPTH = 10
BASKETS_COMPARED = 500_000
CURVE_POINTS = 200


class Distribution(NamedTuple):
    measure: str
    similarity: float
    real_median: float
    simulated_median: float
    points: Floats
    real_shares: Floats  # at or below each point
    simulated_shares: Floats


class Likeness(NamedTuple):
    distributions: list[Distribution]
    figures: dict[str, tuple[float, float]]  # real and simulated


def compared(real: Sample, scenario: Scenario, seed: int = 0) -> Likeness:
    """The log against customers of the shop whom no fit has seen."""
    ours = simulated(scenario, real, BASKETS_COMPARED, f"score {seed}")
    curves, theirs = [], distributions(real)
    for name, values in distributions(ours).items():
        pair = theirs[name], values
        points = np.unique([np.quantile(each, np.linspace(0, 1, CURVE_POINTS)) for each in pair])
        medians = float(np.median(pair[0])), float(np.median(values))
        shares = shares_up_to(pair[0], points), shares_up_to(values, points)
        curves.append(Distribution(name, similarity(*pair), *medians, points, *shares))
    ours_by_name = figures(ours)
    return Likeness(curves, {k: (value, ours_by_name[k]) for k, value in figures(real).items()})


def distributions(sample: Sample) -> dict[str, Floats | Ints]:
    is_return = np.diff(sample.basket_customers) == 0
    return {
        "visits per customer": sample.visits,
        "days between visits": np.diff(sample.basket_days)[is_return],
        "categories per basket": sample.sizes,
        "items per basket": np.bincount(sample.baskets, sample.lines),
        "spend per customer": np.bincount(sample.customers, sample.money),
        "category popularity": sample.purchases[sample.purchases > 0] / len(sample.sizes),
        "days between purchases of a category": sample.repurchases[1],
    }


def figures(sample: Sample) -> dict[str, float]:
    return {
        "share of repeat purchases": len(sample.repurchases[1]) / len(sample.baskets),
        f"P-Top's recall@{DEPTH}": recall(sample, "ptop"),
        f"bestsellers' recall@{DEPTH}": recall(sample, "bestsellers"),
        "correlation of 4-week spend": spend_correlation(sample),
        "variation of 4-week spend": spend_variation(sample),
    }


def similarity(first: Floats | Ints, second: Floats | Ints) -> float:
    """1 less the Kolmogorov-Smirnov distance."""
    points = np.union1d(first, second)
    return 1 - float(np.abs(shares_up_to(first, points) - shares_up_to(second, points)).max())


def shares_up_to(values: Floats | Ints, points: Floats) -> Floats:
    return np.searchsorted(np.sort(values), points, side="right") / max(len(values), 1)


def recall(sample: Sample, name: str) -> float:
    """On the last basket of each customer who has three or more."""
    earlier, last = sample.histories().hold_out_last_basket()
    policy = make_policy(name)
    policy.fit(earlier)
    tested = np.flatnonzero(last.lengths)
    last = last.take(tested)
    slates, _ = top_items(policy, earlier.take(tested), last.days[last.start], DEPTH)
    rows, _, items = last.purchases()
    hits = (slates[rows] == items[:, None]).any(axis=1)
    return float(np.mean(np.bincount(rows, hits) / last.lengths))


def spend_correlation(sample: Sample, apart: int = 1) -> float:
    """Between a customer's whole periods this far apart, over all customers and periods."""
    spend = _period_spend(sample)
    return float(np.corrcoef(spend[:-apart].ravel(), spend[apart:].ravel())[0, 1])


def spend_variation(sample: Sample) -> float:
    """The standard deviation over the mean, among a period's buyers. It sizes an experiment."""
    spend = _period_spend(sample)
    return float(spend[spend > 0].std() / spend[spend > 0].mean())


def _period_spend(sample: Sample) -> Floats:
    periods, customers = len(sample.period) // PERIOD_DAYS, len(sample.visits)
    cells = (sample.days - sample.period.start) // PERIOD_DAYS * customers + sample.customers
    spend = np.bincount(cells, sample.money, periods * customers)[: periods * customers]
    return spend.reshape(periods, customers).astype(float)

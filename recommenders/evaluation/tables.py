"""Means with paired intervals, overall and by kind of customer, basket and item."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from recommenders.arrays import Floats, Ints
from recommenders.evaluation.outcomes import METRICS, Outcomes

CONFIDENCE = 0.95
TENURE_STEPS = (1, 2, 4, 8, 16, 32, 64)
SIZE_STEPS = (1, 5, 10, 15, 31)
MATCHED_RANKS = 10


def paired(values: Floats, baseline: Floats) -> dict[str, float]:
    """A mean over customers, and its difference and lift from the baseline's on the same ones."""
    count, differences = len(values), values - baseline
    mean, gain, base = (float(terms.mean()) for terms in (values, differences, baseline))
    # The covariances of the three means, each times the squared critical value.
    spread = np.full((3, 3), np.nan)
    if count > 1:
        critical = stdtrit(count - 1, (1 + CONFIDENCE) / 2)
        spread = np.cov([values, differences, baseline]) / count * critical**2
    # Fieller's interval for the lift, which excludes 0 just when the difference's does. There is
    # no lift unless the baseline's mean is clearly above 0.
    a, b, c = base**2 - spread[2, 2], gain * base - spread[1, 2], gain**2 - spread[1, 1]
    lifts = (b / a, np.sqrt(max(b**2 - a * c, 0)) / a) if a > 0 else (np.nan, np.nan)
    record: dict[str, float] = {"customers": count}
    for name, value, (centre, reach) in [
        ("mean", mean, (mean, np.sqrt(spread[0, 0]))),
        ("difference", gain, (gain, np.sqrt(spread[1, 1]))),
        ("lift", gain / base if a > 0 else np.nan, lifts),
    ]:
        record |= {name: value, f"{name}_low": centre - reach, f"{name}_high": centre + reach}
    return record


def metrics(outcomes: Outcomes, baseline: str, ks: Iterable[int]) -> pd.DataFrame:
    """A row for each k, metric and model."""
    return pd.DataFrame(
        {"model": model, "metric": name, "k": k}
        | paired(outcomes.metric(name, model, k), outcomes.metric(name, baseline, k))
        for k in ks
        for name in METRICS
        for model in outcomes.ranks
    )


def recall_curve(outcomes: Outcomes, most: int) -> pd.DataFrame:
    """Each model's mean recall with every number of candidates up to `most`."""
    return pd.DataFrame(
        {"model": model, "k": k, "recall": outcomes.metric("recall", model, k).mean()}
        for model in outcomes.ranks
        for k in range(1, most + 1)
    )


def recall_by(
    outcomes: Outcomes, baseline: str, k: int, values: Ints, steps: Sequence[int]
) -> pd.DataFrame:
    """Recall in groups of customers, whose `values` run from each step to just below the next."""
    recalls = {model: outcomes.metric("recall", model, k) for model in outcomes.ranks}
    groups = {
        _span(low, high): (values >= low) & (values < high)
        for low, high in pairwise([*steps, np.inf])
    }
    return pd.DataFrame(
        {"model": model, "group": group} | paired(recall[members], recalls[baseline][members])
        for group, members in groups.items()
        if members.any()
        for model, recall in recalls.items()
    )


def _span(low: float, high: float) -> str:
    return f"{low}+" if high == np.inf else str(low) if high == low + 1 else f"{low}-{high - 1}"


def repeats(outcomes: Outcomes, baseline: str, k: int) -> pd.DataFrame:
    """Recall of items bought before and of new ones, among customers whose basket has any."""
    records = []
    for group, is_counted in {"repeat": outcomes.is_repeat, "new": ~outcomes.is_repeat}.items():
        counts = np.bincount(outcomes.rows, is_counted)
        if not counts.any():
            continue
        recalls = {
            model: np.bincount(outcomes.rows, is_counted & (ranks <= k))[counts > 0]
            / counts[counts > 0]
            for model, ranks in outcomes.ranks.items()
        }
        for model, recall in recalls.items():
            served = pd.Series(outcomes.served_repeats[model][:k]).mean()
            shares = {
                "share_of_basket": (counts / outcomes.sizes).mean(),
                "share_of_slate": served if group == "repeat" else 1 - served,
            }
            records.append(
                {"model": model, "group": group} | paired(recall, recalls[baseline]) | shares
            )
    return pd.DataFrame(records)


def boxes(outcomes: Outcomes, ks: Iterable[int]) -> pd.DataFrame:
    """Tukey's box of customers' recalls, for each model and k. Outliers are listed once each."""
    records = []
    for k in ks:
        for model in outcomes.ranks:
            recall = outcomes.metric("recall", model, k)
            q1, median, q3 = np.quantile(recall, [0.25, 0.5, 0.75])
            is_inside = (recall >= q1 - 1.5 * (q3 - q1)) & (recall <= q3 + 1.5 * (q3 - q1))
            low, high = recall[is_inside].min(initial=q1), recall[is_inside].max(initial=q3)
            outliers = np.unique(recall[~is_inside].round(2)).tolist()
            box = {"low": low, "q1": q1, "median": median, "q3": q3, "high": high}
            records.append({"model": model, "k": k, **box, "outliers": outliers})
    return pd.DataFrame(records)


def rank_matrix(outcomes: Outcomes, model: str) -> Floats:
    """How often a basket's i-th item by volume was served j-th, for ranks up to 10.

    Items of equal volume share their ranks evenly.
    """
    by_basket = pd.Series(-outcomes.volumes).groupby(outcomes.rows)
    first, last = (by_basket.rank(method=method).to_numpy() for method in ("min", "max"))
    is_served = outcomes.ranks[model] <= MATCHED_RANKS
    first, last = first[is_served], last[is_served]
    served = outcomes.ranks[model][is_served].astype(np.int64) - 1
    return np.array(
        [
            np.bincount(
                served, ((first <= rank) & (rank <= last)) / (last - first + 1), MATCHED_RANKS
            )
            for rank in range(1, MATCHED_RANKS + 1)
        ],
        dtype=np.float64,
    )


def rank_matching(outcomes: Outcomes) -> pd.DataFrame:
    """Each model's matrix, and the shares of it on the diagonal and within one rank of it."""
    distance = np.abs(np.subtract.outer(*[np.arange(MATCHED_RANKS)] * 2))
    records = []
    for model in outcomes.ranks:
        matrix = rank_matrix(outcomes, model)
        total = matrix.sum() or np.nan
        exact, near = (matrix[distance <= most].sum() / total for most in (0, 1))
        records.append(
            {"model": model, "exact": exact, "within_one": near, "matrix": matrix.tolist()}
        )
    return pd.DataFrame(records)

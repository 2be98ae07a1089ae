"""Whether like units differ in their treatment. Where none do, there is no effect to estimate."""

import numpy as np

from abkit import shards
from abkit.arrays import Codes, Floats, divide
from abkit.causal.results import Overlap
from abkit.causal.tallies import covariance
from abkit.errors import InputError
from abkit.result import Check, Status

# A unit has no overlap where its odds of treatment are this many times the overall odds, or less.
MOST_ODDS_RATIO = 50.0
OUTSIDE_WARNS, OUTSIDE_REFUSED = 0.01, 0.05
LEFT_WARNS, LEFT_REFUSED = 0.10, 0.02
BINS = 20


def binary_overlap(treated: Floats, chance: Floats, share: float) -> tuple[Overlap, Overlap]:
    """For the effect on all, and for that on the treated, which needs overlap on one side only."""

    def counts() -> Codes:
        odds, others = chance * (1 - share), (1 - chance) * share
        lonely = odds > MOST_ODDS_RATIO * others
        outside = np.sum(lonely | (others > MOST_ODDS_RATIO * odds)), lonely[treated == 1].sum()
        bins = (np.histogram(chance[treated == side], BINS, (0, 1))[0] for side in (0, 1))
        return np.column_stack([np.array([*bins]), outside])

    (*untreated, of_all), (*taken, of_treated) = shards.total("overlap", counts).tolist()
    shares = of_all / (sum(untreated) + sum(taken)), float(divide(of_treated, sum(taken)))
    return Overlap(untreated, taken, shares[0]), Overlap(untreated, taken, shares[1])


def share_left(treatment: Floats, expected: Floats) -> float:
    """Of the treatment's variance, that the covariates do not explain."""
    units, spread = covariance("treatment's variance", treatment)
    squares = shards.total("treatment left", lambda: np.sum((treatment - expected) ** 2))
    return float(divide(squares, units * spread[0, 0]))


def overlap_check(overlap: Overlap, closest: str, name: str, on_treated: bool) -> Check:
    whom = "treated units" if on_treated else "units"
    finding = f"{overlap.outside:.1%} of {whom} are of a kind in which {name!r} almost never varies"
    if overlap.outside > OUTSIDE_REFUSED:
        other = "" if on_treated else ", or ask for the effect on the treated with --estimand att"
        raise InputError(
            f"No overlap: {finding}, so their effect cannot be estimated. {_mend(closest)}{other}."
        )
    if overlap.outside > OUTSIDE_WARNS:
        return Check("overlap", "warn", None, f"{finding}. For them the effect is extrapolated.")
    return Check("overlap", "pass", None, f"{finding}.")


def variation_check(left: float, closest: str, name: str) -> Check:
    finding = f"covariates leave {min(left, 1):.1%} of the variance of {name!r} unexplained"
    if left < LEFT_REFUSED:
        raise InputError(
            f"No overlap: the {finding}, so like units hardly differ in it. {_mend(closest)}."
        )
    status: Status = "warn" if left < LEFT_WARNS else "pass"
    return Check("overlap", status, None, f"The {finding}.")


def _mend(closest: str) -> str:
    return (
        f"The closest covariate is {closest!r}. Leave out any that follow from the treatment, "
        "or keep with --where the units that could have gone either way"
    )

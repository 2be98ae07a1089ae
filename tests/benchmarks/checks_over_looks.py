"""How often a sound experiment is called invalid on any of 60 days.

python tests/benchmarks/checks_over_looks.py

Each day's counts and covariate totals are drawn, and the checks' tests are held to the levels that
`analyze` uses: the split overall, by day and in 4 segments, 10 covariates, and empty values.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from abkit.analysis.checks import IMBALANCE_FAILS_BELOW
from abkit.analysis.sample_ratio import FAIL_BELOW
from abkit.analysis.watching import check_level
from abkit.spec import Looks, Spec

DAYS, SEGMENTS, COVARIATES, DAILY, BATCH = 60, 4, 10, 2000, 2000
WAYS = {
    "one look": (Spec(), [60]),
    "daily, plain": (Spec(), range(1, 61)),
    "sequential": (Spec(sequential=True), range(1, 61)),
    "4 looks": (Spec(looks=Looks((15, 30, 45, 60))), [15, 30, 45, 60]),
}


def split_p(treated, units):
    return chdtrc(1, (2 * treated - units) ** 2 / units)


def invalid_rates(random, runs, treated_share=0.5):
    day, each = np.arange(1, DAYS + 1), DAILY // SEGMENTS
    treated = random.binomial(each, treated_share, (runs, SEGMENTS, DAYS))
    daily, units = treated.sum(axis=1), DAILY * day
    slices = np.minimum(
        np.minimum.accumulate(split_p(daily, DAILY), axis=1),
        split_p(treated.cumsum(axis=2), each * day).min(axis=1),
    )
    sizes = np.array([daily, DAILY - daily])
    empty, sizes = random.binomial(sizes, 0.1).cumsum(axis=2), sizes.cumsum(axis=2)
    shares = empty / sizes
    gap = (shares[0] - shares[1]) ** 2 / (shares * (1 - shares) / sizes).sum(axis=0)
    tests = [split_p(sizes[0], units), slices * (day + SEGMENTS), chdtrc(1, gap)]
    totals = random.normal(size=(runs, COVARIATES, DAYS)).cumsum(axis=2)
    p_values = {
        FAIL_BELOW: np.min(tests, axis=0),
        IMBALANCE_FAILS_BELOW: chdtrc(COVARIATES, (totals**2).sum(axis=1) / day),
    }
    rates = {}
    for name, (spec, days) in WAYS.items():
        fails = [
            p[:, at - 1] < check_level(spec, level, units[at - 1])
            for level, p in p_values.items()
            for at in days
        ]
        rates[name] = np.any(fails, axis=0).mean()
    return rates


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=20_000)
    runs, random = parser.parse_args().runs, np.random.default_rng(0)
    for share, batches in (0.5, runs // BATCH), (0.495, 1), (0.49, 1):
        found = pd.DataFrame([invalid_rates(random, BATCH, share) for _ in range(batches)])
        print(f"{share:.1%} treated, percent invalid:", (100 * found.mean()).round(2).to_dict())

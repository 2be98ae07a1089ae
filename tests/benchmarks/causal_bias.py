"""The bias that the models leave in `impact` on many units, against its standard error.

python tests/benchmarks/causal_bias.py [DESIGN ...] [--units 100000 300000 1000000] [--draws 3]

A draw's bias is its estimate less the one that the true models give on the same units. That takes
out the units' noise, so a few draws are enough.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

import abkit


def bends(random, units):
    """The confounding of the coverage study, on which the learner was developed."""
    x = random.normal(size=(5, units))
    shared = np.sin(1.5 * x[0]), x[2] > 0.5, np.tanh(x[0] * x[3])
    pull = np.dot([0.8, 0.6, 0.3], shared) + 0.7 * (np.abs(x[1]) - 0.8) - 0.2
    return x, pull, np.dot([1.5, 1, 0.5], shared) + 0.6 * x[1] ** 2 + 0.5 * x[4], 1.0


def customers(random, units):
    """Skewed and correlated covariates, a tier with two conditions, and a season."""
    keen, *rest = random.normal(size=(4, units))
    spend, visits = np.exp(0.7 * keen + 0.7 * rest[0]), random.poisson(np.exp(1 + 0.5 * keen))
    age, day = random.uniform(18, 80, units), random.integers(365, size=units)
    tier, season = (spend > 2) & (visits >= 4), np.cos(day * 2 * np.pi / 365)
    young = np.log1p(spend) * (age < 35)
    pull = 0.8 * tier + 0.4 * season + 0.5 * young + 0.3 * np.sqrt(visits) - 1
    base = 1.5 * tier + 0.7 * season + young + np.sqrt(spend) + 0.02 * age + 0.3 * rest[1]
    return np.array([spend, visits, age, day, *rest[1:]]), pull, base, 0.5


def stores(random, units):
    """Twelve regions, a hump, a ratio and a threshold among eight covariates."""
    x = random.random((8, units))
    x[0] = random.integers(12, size=units)
    region, hump = np.sin(2.4 * x[0]), np.exp(-8 * ((x[1] - 0.4) ** 2 + (x[2] - 0.6) ** 2))
    ratio, is_free = x[3] / (0.3 + x[4]), x[5] + x[6] > 1.2
    pull = 0.4 * region + hump - 0.4 * ratio + 0.5 * is_free
    return x, pull, 0.6 * region + 2 * hump + 0.5 * ratio + is_free + x[7], 2.0


def subscribers(random, units):
    """Ten covariates: a saturating product, a recency, a window and a larger of two. Held out."""
    x = random.normal(size=(10, units))
    x[1], x[2] = 0.6 * x[0] + 0.8 * x[1], random.exponential(30, units)
    keen, recent = expit(x[0] + x[1] * x[3]), np.exp(-x[2] / 14)
    window, best = (np.abs(x[4]) < 0.5) & (x[5] > 0), np.maximum(x[6], x[7])
    pull = 1.2 * keen + recent + 0.5 * window + 0.3 * best - 1.5
    return x, pull, 2 * keen + 1.5 * recent + window + 0.5 * best + 0.5 * x[8], 1.0


def straight(random, units):
    """Nothing for trees to find: what the allowance costs where it is not needed."""
    x = random.normal(size=(5, units))
    return x, 0.5 * x[0] - 0.3 * x[1], x[0] - x[1] + x[2], 1.0


DESIGNS = {each.__name__: each for each in (bends, customers, stores, subscribers, straight)}


def draw(design, seed, units, binary):
    """The bias, the error, the standard error, and that which the true models would give."""
    random = np.random.default_rng([seed, units])
    x, pull, base, effect = design(random, units)
    noise = 1.5 * random.normal(size=units)
    if binary:
        chance = expit(pull)
        action = 1.0 * (random.random(units) < chance)
        weights = (action - chance) / (chance * (1 - chance)) / units
    else:
        action = pull + random.normal(size=units)
        weights = (action - pull) / np.sum((action - pull) ** 2)
    frame = pd.DataFrame(x.T).add_prefix("pre_x")
    frame = frame.assign(action=action, outcome=base + effect * action + noise)
    found = abkit.impact(frame, treatment="action", outcome="outcome").effects[0]
    error = found.estimate - effect
    return error - weights @ noise, error, found.se, np.linalg.norm(weights * noise)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("designs", nargs="*", metavar="DESIGN", help=", ".join(DESIGNS))
    parser.add_argument("--units", type=int, nargs="+", default=[100_000, 300_000, 1_000_000])
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--binary", type=int, nargs="+", default=[0, 1], help="0 is an amount")
    options = parser.parse_args()
    for name, units, binary in product(options.designs or DESIGNS, options.units, options.binary):
        draws = [draw(DESIGNS[name], seed, units, binary) for seed in range(options.draws)]
        bias, error, se, noise = np.array(draws).T
        print(
            f"{name}, {units:,}, {'two values' if binary else 'an amount'}: "
            f"bias {bias.mean():+.4f} ({bias.min():+.4f} to {bias.max():+.4f}), "
            f"standard error {se.mean():.4f}, of the units alone {noise.mean():.4f}, "
            f"covers {np.sum(np.abs(error) < 1.96 * se)} of {len(se)}",
            flush=True,
        )

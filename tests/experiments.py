"""Small seeded experiments, and ways to read a result, that many tests share."""

import numpy as np
import pandas as pd


def shoppers(n=600, seed=0, effect=1.0, arms=("control", "new"), shares=None):
    """A row a customer. `pre_sales`, `age` and `country` predict `sales`."""
    random = np.random.default_rng(seed)
    arm = random.choice(len(arms), n, p=shares)
    before, age = random.gamma(4, 5, n), random.normal(40, 10, n)
    country = random.choice(["DE", "FR", "US"], n)
    views = 1 + random.poisson(before / 4)
    sales = 10 + 0.8 * before + 0.2 * age + 4 * (country == "US") + random.normal(0, 4, n)
    return pd.DataFrame(
        {
            "user_id": random.permutation(n),
            "arm": np.array(arms)[arm],
            "sales": sales + effect * (arm > 0) * before / 20,
            "views": views,
            "clicks": random.binomial(views, 0.2 + 0.002 * before),
            "pre_sales": before,
            "age": age,
            "country": country,
        }
    )


def two_arms(control, new, name="y"):
    arms = ["control"] * len(control) + ["new"] * len(new)
    return pd.DataFrame({"arm": arms, name: np.concatenate([control, new])})


def check(result, name):
    return next(each for each in result.checks if each.name == name)


def numbers(result):
    """Every effect's counts, estimates and standard errors, to compare two results by."""
    columns = ["n_control", "n_arm", "raw_estimate", "raw_se", "estimate", "se"]
    return result.to_pandas()[columns].to_numpy(float)

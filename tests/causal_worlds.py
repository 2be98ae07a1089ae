"""Simulated data whose causal effects are known exactly, for tests and studies."""

import numpy as np
import pandas as pd
from scipy.special import expit


def covariates(random, units, count, prefix="x"):
    values = random.normal(size=(units, count))
    return pd.DataFrame(values, columns=[f"{prefix}{at}" for at in range(count)]), values.T


def weekly(seed, units=1500, effects=(1.0,) * 6, staggered=True, as_lift=False, count=3):
    """Frequent shoppers enter first, and so alone reach the later weeks. Week 1 holds a visit more.

    Each visit's basket gains the week's effect, or that fraction with `as_lift`. `truth` has each
    unit's expected effect in each week.
    """
    random = np.random.default_rng(seed)
    frame, x = covariates(random, units, count, "pre_x")
    rate = np.exp(0.4 * x[0] + 0.3 * np.abs(x[1]) + 0.3 * random.normal(size=units))
    entry = np.minimum(random.exponential(1.5 / rate), len(effects) - 1).astype(int) * staggered
    treated = random.random(units) < 0.5
    frame["arm"], truth = np.where(treated, "new", "control"), {}
    for week, effect in enumerate(effects, 1):
        visits = random.poisson(rate) + (week == 1)
        gain = 10 * effect if as_lift else effect
        seen = np.where(entry + week <= len(effects), 1.0, np.nan)
        noise = 3 * np.sqrt(visits) * random.normal(size=units)
        frame[f"sales_w{week}"] = seen * (visits * (10 + gain * treated) + noise)
        truth[week] = seen * gain * (rate + (week == 1))
    return frame, pd.DataFrame(truth)


def as_log(frame):
    """Each unit has a row at entry, and one in each week with sales."""
    weeks = list(frame.filter(like="sales_w"))
    entry = 7 * frame[weeks].isna().sum(axis=1)
    frame = frame.assign(user_id=frame.index, entry=entry)
    log = frame.melt(["user_id", "arm", "entry"], weeks, "name", "sales")
    log["day"] = log.entry + 7 * (log.name.str[-1].astype(int) - 1)
    log.loc[log.name != weeks[0], "day"] += 6
    log = log[log.sales.fillna(0) != 0]
    dates = pd.Timestamp("2024-03-04 09:00") + pd.to_timedelta(log.day, "D")
    return log[["user_id", "arm", "sales"]].assign(time=dates).sample(frac=1, random_state=0)


SURROGATE_EFFECT = 2 * 0.5 + 0.3 + 0.5 * 0.5**2


def surrogates(seed, units=2000, past=2000, direct=0.0):
    """An experiment and a history. The arm moves `later` through s0 and s1, and by `direct`."""
    random = np.random.default_rng(seed)

    def cohort(size, share, drift):
        frame, x = covariates(random, size, 2, "pre_x")
        frame["pre_x0"] = x0 = x[0] + drift
        treated = random.random(size) < share
        own = 0.5 * treated + random.normal(size=size)
        s0, s1 = 0.5 * x[1] + own, 0.5 * x0 + 0.3 * treated + random.normal(size=size)
        noise = direct * treated + 3 * random.normal(size=size)
        later = 10 + 2 * s0 + s1 + 0.5 * s0**2 + np.abs(x0) + noise
        middle = 5 + s0 + direct * treated + random.normal(size=size)
        arm = np.where(treated, "new", "control")
        return frame.assign(arm=arm, s0=s0, s1=s1, middle=middle, later=later)

    return cohort(units, 0.5, 0.0).drop(columns="later"), cohort(past, 0.0, 0.2).drop(columns="arm")


def confounded(seed, units=2000, count=5, binary=True):
    """Bends, a step and a product drive both treatment and outcome. `effect` is each unit's."""
    random = np.random.default_rng(seed)
    frame, x = covariates(random, units, count)
    pull = 0.8 * np.sin(1.5 * x[0]) + 0.7 * (np.abs(x[1]) - 0.8) + 0.6 * (x[2] > 0.5) - 0.2
    pull += 0.3 * np.tanh(x[0] * x[3])
    base = 1.5 * np.sin(1.5 * x[0]) + 0.6 * x[1] ** 2 + (x[2] > 0.5) + 0.5 * np.tanh(x[0] * x[3])
    noise = random.normal(size=units)
    action = 1.0 * (random.random(units) < expit(pull)) if binary else pull + noise
    effect = 1 + 0.5 * x[0] * binary
    outcome = base + 0.5 * x[4] + effect * action + 1.5 * random.normal(size=units)
    return frame.assign(action=action, outcome=outcome, effect=effect)


def widget(seed, units=4000):
    """Keen customers both use the widget and spend more. Using it adds 2."""
    random = np.random.default_rng(seed)
    frame, x = covariates(random, units, 2, "pre_x")
    keen, treated = random.normal(size=units), random.random(units) < 0.5
    used = treated & (keen + 0.5 * x[0] > 0.3)
    spend = 10 + 2 * used + 2 * keen + 2 * np.abs(x[0]) + random.normal(size=units)
    return frame.assign(arm=np.where(treated, "widget", "control"), used=used, spend=spend)


PANEL_EFFECTS = (0.2, 0.4, 1.0)


def panel(seed, units=1000):
    """A discount adds 1 at once and raises a state, which draws later discounts and spending."""
    random = np.random.default_rng(seed)
    state, periods = random.normal(size=units), []
    for month in range(3):
        discount = np.tanh(state) + random.normal(size=units)
        spend = discount + state + random.normal(size=units)
        columns = {"month": month, "state": state, "discount": discount, "spend": spend}
        periods.append(pd.DataFrame({"customer_id": range(units), **columns}))
        state = 0.5 * state + 0.4 * discount + 0.5 * random.normal(size=units)
    return pd.concat(periods, ignore_index=True)

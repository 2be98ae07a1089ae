"""The method of simulated moments: run the shop, nudge each parameter by its own sign, repeat."""

from typing import Any

import numpy as np
from msgspec.structs import asdict

from recommenders.arrays import Floats
from recommenders.policy import Progress, silent
from simulations.calibration.sample import Sample, simulated
from simulations.calibration.signs import Signs, seasons
from simulations.scenario import LEAST_RATE, MOST_RATE, MOST_SPREAD, Scenario
from simulations.scenario_files import changed

ROUNDS = 24
FULL_STEPS = 12  # after which steps shrink, so that the noise of each round averages out
BASKETS_A_ROUND = 120_000
PRIOR_REPEATS = 150  # a category with this many repeats is half its own and half the shop's
SHORTEST_CYCLE = 0.05

Parameters = dict[str, Any]  # by the scenario's key: a number, or one for each category
BOUNDS = {
    "rates": (LEAST_RATE, MOST_RATE),
    "weekdays": (0, 7),
    "joining": (0, 5),
    "leaving": (0, 5),
    "routine": (0, 0.9),
    "spell_days": (7, 200),
    "spell_spread": (0.05, 1.5),
    "whim_share": (0, 1),
    "household_spread": (0, 2),
    "bulk_spread": (0, 1.5),
    "size_by_rate": (-1, 1),
    "variety_by_size": (-1, 1),
    "big_shop_share": (0.1, 0.9),
    "big_shop_ratio": (1, 200),
    "drift_spread": (0, 2.5),
    "popularity": (1e-8, 100),
    "spread": (0.3, MOST_SPREAD),
    "cycle_days": (SHORTEST_CYCLE, 120),
    "lines": (1, 100),
    "quantity": (1, 1_000),
}
BY_CATEGORY = ("popularity", "spread", "cycle_days", "lines", "quantity")


def fit(real: Sample, base: Scenario, seed: int = 0, progress: Progress = silent) -> Scenario:
    """The world of `real`, with what a log cannot show, such as the widget, taken from `base`."""
    target, start = Signs.of(real), _fixed_part(real, base)
    parameters = _first_guess(target, len(real.period))
    for done in range(ROUNDS):
        progress("Fitting the shop", done, ROUNDS)
        sample = simulated(
            _scenario(start, parameters), real, BASKETS_A_ROUND, f"fit {seed} {done}"
        )
        aims = _aims(parameters, target, Signs.of(sample))
        step = 1 / max(1, (done - FULL_STEPS) / 2 + 1.5)
        parameters = {
            key: np.clip(value + step * (aims[key] - value), *BOUNDS[key])
            for key, value in parameters.items()
        }
    progress("Fitting the shop", ROUNDS, ROUNDS)
    return _scenario(start, parameters)


def _first_guess(real: Signs, days: int) -> Parameters:
    return {
        "rates": np.clip(real.visits / days, LEAST_RATE, MOST_RATE),
        "weekdays": 7 * real.weekdays,
        "joining": 0.05,
        "leaving": 0.05,
        "routine": 0.1,
        "spell_days": 90.0,
        "spell_spread": 0.4,
        "whim_share": 0.3,
        "household_spread": 0.7,
        "bulk_spread": 0.4,
        "size_by_rate": 0.0,
        "variety_by_size": 0.2,
        "big_shop_share": 0.5,
        "big_shop_ratio": 6.0,
        "drift_spread": 1.2,
        "popularity": 1.5 * real.popularity,
        "spread": np.full(len(real.popularity), 1.0),
        "cycle_days": np.full(len(real.popularity), 2.0),
        "lines": np.minimum(real.lines, BOUNDS["lines"][1]),
        "quantity": np.clip(real.quantity, *BOUNDS["quantity"]),
    }


def _aims(now: Parameters, real: Signs, ours: Signs) -> Parameters:
    """Where each parameter would go if its sign answered to it alone, at about the usual slope."""

    def gap(sign: str) -> Any:
        return getattr(real, sign) - getattr(ours, sign)

    def surplus(sign: str) -> Any:
        return np.log((getattr(real, sign) - 0.99) / (getattr(ours, sign) - 0.99))

    def scaled(value: Any, log_change: Any) -> Any:
        return value * np.exp(np.clip(log_change, -0.7, 0.7))

    def widened(spread: Any, variance_change: Any) -> Any:
        return np.sqrt(np.maximum(spread**2 + np.clip(variance_change, -2, 2), 0))

    trust = np.minimum(real.repeats, ours.repeats)
    trust = trust / (trust + PRIOR_REPEATS)

    def pooled(values: Floats) -> Floats:
        """Rare categories follow the rest."""
        mean = np.average(values, weights=trust + 1e-9)
        return np.asarray(mean + np.sqrt(trust) * (values - mean))

    shortfall = np.log(real.popularity / ours.popularity)
    weekdays = now["weekdays"] * (real.weekdays + 1e-6) / (ours.weekdays + 1e-6)
    spreads = widened(now["spread"], 4 * (gap("devotion") - 0.6 * shortfall))
    cycles = scaled(now["cycle_days"], 4 * (gap("regularity") + 0.7 * gap("devotion")))
    return {
        "rates": np.sort(scaled(now["rates"], np.log(real.visits / ours.visits))),
        "weekdays": weekdays / weekdays.mean(),
        "joining": now["joining"] + gap("joined") * (1 + now["joining"]),
        "leaving": now["leaving"] + gap("left") * (1 + now["leaving"]),
        "routine": widened(now["routine"], 1.5 * gap("routine")),
        "spell_days": scaled(now["spell_days"], 8 * np.nan_to_num(gap("momentum"))),
        "whim_share": now["whim_share"] - np.clip(5 * gap("recall"), -0.2, 0.2),
        "spell_spread": widened(now["spell_spread"], -1.5 * np.nan_to_num(gap("persistence"))),
        "household_spread": widened(now["household_spread"], 3 * gap("household_variance")),
        "bulk_spread": widened(now["bulk_spread"], 1.5 * gap("bulk_variance")),
        "size_by_rate": now["size_by_rate"] + np.clip(gap("size_by_rate"), -0.3, 0.3),
        "variety_by_size": now["variety_by_size"]
        + np.clip(gap("variety_by_size") / (real.lines.mean() - 0.9), -0.2, 0.2),
        "big_shop_share": now["big_shop_share"] - 0.3 * np.clip(gap("trip_skew"), -0.5, 0.5),
        "big_shop_ratio": scaled(now["big_shop_ratio"], 1.5 * gap("trip_variance")),
        "drift_spread": widened(now["drift_spread"], -10 * gap("steadiness")),
        "popularity": scaled(now["popularity"], shortfall),
        "spread": pooled(spreads),
        "cycle_days": np.exp(pooled(np.log(cycles))),
        "lines": 1 + scaled(now["lines"] - 1, surplus("lines") * trust),
        "quantity": 1 + scaled(now["quantity"] - 1, surplus("quantity") * trust),
    }


def _fixed_part(real: Sample, base: Scenario) -> Scenario:
    """What can be read straight off the log. A category that `base` has keeps its margin."""
    known = {category.name: category for category in base.catalog.categories}
    strengths, peaks = seasons(real)
    prices = real.by_category(real.money) / np.maximum(real.by_category(real.units), 1)
    categories = []
    for name, price, strength, peak in zip(real.names, prices, strengths, peaks, strict=False):
        category = {"name": name, "department": name, "popularity": 1.0}
        if (same := known.get(name)) is not None:
            goes_with = same.goes_with if same.goes_with in real.names else None
            category |= {"department": same.department, "margin": same.margin}
            category |= {"goes_with": goes_with}
        category |= {"price": round(max(float(price), 0.01), 2)}
        if strength >= 0.05:
            category |= {"season": _rounded(strength), "peak_day": round(peak)}
        categories.append(category)
    return changed(
        base,
        visits={"season": _rounded(strengths[-1]), "peak_day": round(peaks[-1])},
        faults={"lost_share": 0},
        tastes={"spread_scale": 1, "cycle_scale": 1},
        catalog={"categories": categories, "products": max(base.catalog.products, len(categories))},
    )


def _scenario(start: Scenario, parameters: Parameters) -> Scenario:
    values = {key: _rounded(value) for key, value in parameters.items()}
    tables: dict[str, Any] = {
        name: {key: value for key, value in values.items() if hasattr(getattr(start, name), key)}
        for name in ("visits", "baskets", "tastes")
    }
    categories = [
        asdict(category) | {key: values[key][place] for key in BY_CATEGORY}
        for place, category in enumerate(start.catalog.categories)
    ]
    return changed(start, catalog={"categories": categories}, **tables)


def _rounded(value: Any) -> Any:
    """To three digits, which is more than a fit supports and few enough to read."""
    return [*map(_rounded, value)] if np.ndim(value) else float(f"{value:.3g}")

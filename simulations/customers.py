"""Customers' hidden traits, each a function of the customer's key alone."""

from functools import partial

import numpy as np

from recommenders.arrays import Floats, Ints, Keys
from recommenders.draws import uniform
from simulations import luck
from simulations.catalog import DAYS_PER_YEAR, Catalog
from simulations.scenario import Scenario
from simulations.traffic import Traffic


class Customers:
    def __init__(self, scenario: Scenario, catalog: Catalog, keys: Keys, period: range) -> None:
        baskets, tastes, widget = scenario.baskets, scenario.tastes, scenario.widget
        self.keys = keys
        self.traffic = Traffic(scenario.visits, keys, period)

        def trait(purpose: str, spread: float) -> Floats:
            return luck.lognormal(luck.normal(keys, purpose), spread)

        liking = partial(luck.weibull_rows, keys)

        self.household = liking("household", 1, baskets.household_spread)[:, 0] * luck.lognormal(
            self.traffic.score, baskets.size_by_rate
        )
        self.bulk = trait("bulk", baskets.bulk_spread)
        lasting = liking("lasting taste", len(catalog), tastes.spread_scale * catalog.spread)
        lasting *= liking("departments", len(catalog.departments), tastes.department_spread)[
            :, catalog.department
        ]
        lasting *= catalog.popularity
        # Appetite drifts between two tastes in the course of a year.
        self.taste = lasting * liking("first taste", len(catalog), tastes.drift_spread)
        self.drift = (
            lasting * liking("second taste", len(catalog), tastes.drift_spread) - self.taste
        )
        self.drift_phase = uniform(keys, "taste phase")

        # The chances of leaving out a needed category, and of noticing the widget's first slot.
        self.forgetfulness = baskets.forgetfulness * trait("forgets", baskets.forgetfulness_spread)
        self.uses_app = uniform(keys, "channel") < widget.app_share
        attention = widget.attention * np.where(self.uses_app, 1, widget.web_attention)
        self.attention = np.minimum(attention * trait("attention", widget.attention_spread), 1)

    def appetite(self, rows: Ints, day: int) -> Floats:
        """How much these customers like each category today."""
        angle = 2 * np.pi * (self.drift_phase[rows] + day / DAYS_PER_YEAR)
        appetite: Floats = self.drift[rows]
        appetite *= (0.5 + 0.5 * np.cos(angle)).astype(np.float32)[:, None]
        appetite += self.taste[rows]
        return appetite

"""What fills the widget in each arm."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from recommenders import POLICY_NAMES, Policy, Recommender, logs, make_policy, saving
from recommenders.arrays import Floats, Ints
from recommenders.histories import Histories
from recommenders.policy import Progress, silent
from recommenders.ranking import top_items
from recommenders.registry import imported_policy
from simulations.catalog import Catalog
from simulations.errors import SimulationError
from simulations.ledger import Ledger
from simulations.portable import Portable
from simulations.shop import Arm
from simulations.shopping import Trips

NO_WIDGET, ORACLE = "none", "oracle"
ARM_NAMES = (*POLICY_NAMES, ORACLE, NO_WIDGET)
LEAST_KNOWN_SHARE = 0.5  # of the shop's demand, that a saved model's items must cover


def is_arm(name: str) -> bool:
    """A built-in name, a saved model's folder or `module:Class`."""
    return name in ARM_NAMES or ":" in name or _is_folder(name)


def make_arm(name: str, catalog: Catalog, seed: int) -> Arm | None:
    if name in (NO_WIDGET, ORACLE):
        return oracle if name == ORACLE else None
    if name in POLICY_NAMES:
        return Ranked(make_policy(name, seed, preset="quick"))
    if not _is_folder(name):
        return Ranked(Guest(name, imported_policy(name)))
    model = saving.load(Path(name).expanduser())
    priced = [column for column in ("price", "quantity") if column in model.optional_columns]
    return Ranked(Trained(name, model, catalog), priced)


def learning_policies(arms: Iterable[Arm | None]) -> list[Policy]:
    """Those that have to be fitted."""
    policies = [arm.policy for arm in arms if isinstance(arm, Ranked)]
    return [policy for policy in policies if not isinstance(policy, Trained)]


def guest_modules(arms: Iterable[Arm | None]) -> list[str]:
    """Where the user's own policies are defined."""
    guests = [policy for policy in learning_policies(arms) if isinstance(policy, Guest)]
    return [type(guest.policy).__module__ for guest in guests]


class Ranked(Portable):
    """A policy's best categories that are not in the basket."""

    def __init__(self, policy: Policy, amount_columns: Sequence[str] = ()) -> None:
        self.policy, self.amount_columns = policy, amount_columns

    def __call__(self, trips: Trips, ledger: Ledger, day: int, slots: int) -> Ints:
        histories = ledger.histories.take(trips.rows)
        if self.amount_columns:  # the model learned from how much was bought, so it is told
            amounts = ledger.money if "price" in self.amount_columns else ledger.units
            histories = replace(histories, amounts=amounts)
        days = np.full(len(histories), day)
        return _slates(*top_items(self.policy, histories, days, slots, trips.basket), slots)


class Guest:
    """A user's policy, which may keep state or write to what it is given."""

    def __init__(self, name: str, policy: Policy) -> None:
        self.name, self.policy = name, policy

    def fit(self, histories: Histories, progress: Progress = silent) -> None:
        self.policy.fit(deepcopy(histories), progress)

    def score(self, histories: Histories, days: Ints) -> Floats:
        own = Histories.from_purchases(
            histories.keys.copy(), *histories.purchases(), histories.n_items
        )
        return self.policy.score(own, days.copy())


def branched(arm: Arm | None) -> Arm | None:
    """The arm for one possible future, so that nothing it learns there reaches another."""
    if not (isinstance(arm, Ranked) and isinstance(arm.policy, Guest)):
        return arm
    try:
        return deepcopy(arm)
    except TypeError as error:
        raise SimulationError(
            f"Cannot copy {arm.policy.name} for each arm's future: {error}. Give it a __deepcopy__."
        ) from error


def oracle(trips: Trips, ledger: Ledger, day: int, slots: int) -> Ints:
    """Is shown the hidden needs: what was forgotten, then what was nearest to being needed."""
    scores = np.where(trips.basket, -np.inf, trips.forgotten - np.exp(-trips.interest, dtype=float))
    best = np.argsort(-scores, axis=1, kind="stable")[:, :slots]
    return _slates(best, np.take_along_axis(scores, best, axis=1), slots)


class Trained(Portable):
    """A saved model as it stands, its items matched to the shop's categories by name."""

    def __init__(self, name: str, model: Recommender, catalog: Catalog) -> None:
        self.policy, self.n_items = model.policy, len(model.items)
        self.places = logs.numbers_in(model.items, pd.Series(catalog.names))
        known = catalog.popularity[self.places >= 0].sum() / catalog.popularity.sum()
        if known < LEAST_KNOWN_SHARE or not model.dated:
            fault = f"knows {known:.0%} of what the shop sells" if model.dated else "had no dates"
            raise SimulationError(
                f"The model in {name} {fault}. Train it on the shop's own log (simulate "
                "--purchases), or give --scenario a shop calibrated to the log it was trained on."
            )

    def fit(self, histories: Histories, progress: Progress = silent) -> None:
        """It has learned all it will."""

    def score(self, histories: Histories, days: Ints) -> Floats:
        rows, at = histories.positions()
        is_known = self.places[histories.items[at]] >= 0
        rows, at = rows[is_known], at[is_known]
        own = Histories.from_purchases(
            histories.keys,
            rows,
            histories.days[at],
            self.places[histories.items[at]],
            self.n_items,
            amounts=None if histories.amounts is None else histories.amounts[at],
        )
        return np.where(self.places >= 0, self.policy.score(own, days)[:, self.places], -np.inf)


def _slates(items: Ints, scores: Floats, slots: int) -> Ints:
    slates = np.full((len(items), slots), -1)
    slates[:, : items.shape[1]] = np.where(scores > -np.inf, items, -1)
    return slates


def _is_folder(name: str) -> bool:
    return bool(name) and Path(name).expanduser().is_dir()

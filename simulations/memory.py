"""What the past has left in each customer. Only the pantry changes without a widget or loyalty."""

import numpy as np

from recommenders.arrays import Bools, Floats, Keys
from simulations import luck

LOYAL_CENTS = 10_000
USUAL_DAYS_SINCE_STOCKED = 30


class Memory:
    """Matrices are customers x categories."""

    def __init__(self, keys: Keys, categories: int, today: int) -> None:
        shape = (len(keys), categories)
        # Pantries open part used, or everyone's first basket would be huge.
        ages = 1 + USUAL_DAYS_SINCE_STOCKED * luck.exponential_rows(keys, "pantry", categories)
        self.stocked_on: Floats = today - ages
        self.has_bought: Bools = np.zeros(shape, dtype=bool)
        self.has_habit: Bools = np.zeros(shape, dtype=bool)
        self.bought_ahead: Bools = np.zeros(shape, dtype=bool)
        self.first_shown = np.full(len(keys), np.inf)  # the day
        self.patience = np.ones(len(keys))
        self.has_left = np.zeros(len(keys), dtype=bool)
        self.cents_spent = np.zeros(len(keys))  # since the experiment began

    def keenness(self, loyalty: float) -> Floats:
        """What multiplies each customer's rate of visits."""
        keenness: Floats = (1 + self.cents_spent / LOYAL_CENTS) ** loyalty * ~self.has_left
        return keenness

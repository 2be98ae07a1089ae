"""A strong rival for T-REX: LightGBM on the repeat head's own features and samples."""

import lightgbm
import numpy as np
import torch

from recommenders.policy import silent
from recommenders.trex import TRex
from recommenders.trex.splitting import Splitter

SAMPLES, VALIDATION_SHARE = 40_000, 0.1
SETTINGS = {"objective": "cross_entropy", "learning_rate": 0.08, "num_leaves": 63}
SETTINGS |= {"min_data_in_leaf": 500, "feature_fraction": 0.5, "max_bin": 63, "verbose": -1}


class BoostedHabits:
    """Predicts the share of the next basket of each item bought before. Bestsellers fill in."""

    def __init__(self, seed=0):
        self.seed = seed

    def fit(self, histories, progress=silent):
        trex = TRex(seed=self.seed)
        trex.prepare(histories)
        draw, self.reader = Splitter(histories, trex.reader).draw, trex.reader
        self.shares = np.exp(trex.bestseller_scores)
        rng = np.random.default_rng(self.seed)
        learning = self.dataset(draw(rng, SAMPLES))
        self.trees = lightgbm.train(
            SETTINGS | {"seed": self.seed},
            learning,
            500,
            valid_sets=[self.dataset(draw(rng, int(VALIDATION_SHARE * SAMPLES)), learning)],
            callbacks=[lightgbm.early_stopping(15, verbose=False)],
        )

    def score(self, histories, days):
        past = self.reader.past(histories, days)
        scores = np.tile(0.1 * self.shares, (len(histories), 1))
        scores[past.habits.rows, past.habits.items] = self.trees.predict(self.features(past))
        return scores

    def features(self, past):
        rows, items = past.habits.rows, past.habits.items
        columns = [past.habits.pairs, past.habits.customers[rows]]
        columns += [torch.tensor(self.shares).float()[items, None]]
        columns += [] if past.trends is None else [past.trends[rows, :, items]]
        return torch.cat(columns, dim=1).numpy()

    def dataset(self, sample, reference=None):
        shares = torch.zeros(len(sample.targets), len(self.shares))
        shares[sample.basket_rows, sample.basket_items] = sample.basket_shares
        labels = shares[sample.past.habits.rows, sample.past.habits.items].numpy()
        return lightgbm.Dataset(self.features(sample.past), labels, reference=reference)

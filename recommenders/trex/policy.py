"""T-REX behind the policy interface."""

from dataclasses import replace

import numpy as np
import torch

from recommenders import devices
from recommenders.arrays import Floats, Ints
from recommenders.errors import RecommenderError
from recommenders.histories import Histories, places
from recommenders.neural import SCORING_TOKENS, NeuralPolicy
from recommenders.policy import Arrays
from recommenders.trainer import Lessons
from recommenders.trex.config import PRESETS, TRexConfig
from recommenders.trex.inputs import Reader
from recommenders.trex.model import Ensemble
from recommenders.trex.splitting import Splitter, with_two_days
from recommenders.trex.trends import Trends

MOST_ITEMS = 200_000  # every step updates them all, and every slate scores them all


class TRex(NeuralPolicy):
    """A score is the log of the item's expected share of the basket."""

    name, title = "trex", "T-REX"
    config: TRexConfig
    model: Ensemble

    def __init__(self, config: TRexConfig = PRESETS["default"], seed: int = 0) -> None:
        super().__init__(config, seed)

    def prepare(self, histories: Histories) -> Lessons:
        config = self.config
        if histories.n_items > MOST_ITEMS:
            raise RecommenderError(
                f"T-REX takes at most {MOST_ITEMS:,} items and the log has {histories.n_items:,}. "
                "Map them to categories."
            )
        learners = with_two_days(histories)
        smoothed = histories.popularity() + 1
        self.bestseller_scores = np.log(smoothed / smoothed.sum())
        _, days, _ = histories.purchases()
        half_lives = config.trend_half_lives if histories.dated else ()
        self._build(Trends.of(histories, half_lives, int(days.min()), int(days.max())))

        taught, validation = self.set_aside(
            np.arange(len(learners)),
            lambda rows: Splitter(learners.take(rows), self.reader).lessons,
        )
        splitter = Splitter(learners.take(taught), self.reader)
        if config.repeat_width:
            prior = torch.from_numpy(np.log(splitter.usual_shares()))
            for member in self.model.members:
                member.prior[: len(prior)] = prior
        return replace(splitter.lessons, validation=validation)

    def score(self, histories: Histories, days: Ints) -> Floats:
        return self.score_with_cart(histories, days, np.empty((len(histories), 0), np.int64))

    def score_with_cart(self, histories: Histories, days: Ints, carts: Ints) -> Floats:
        scores = np.tile(self.bestseller_scores, (len(histories), 1))
        # Like lengths go together, to pad less. With nothing to go on, bestsellers' scores stay.
        order = np.argsort(histories.lengths, kind="stable")
        order = order[((histories.lengths > 0) | (carts >= 0).any(axis=1))[order]]
        batch_size = max(1, SCORING_TOKENS[self.device.type] // self.config.history_tokens)
        # In float32 on a GPU too: half precision would round close scores into ties.
        with torch.inference_mode():
            for first in range(0, len(order), batch_size):
                rows = order[first : first + batch_size]
                emitted, steps = self._latest_in_cart(carts[rows])
                asked = np.tile(days[rows, None], emitted.shape[1] + 1)
                inputs = (
                    self.reader.past(histories.take(rows), days[rows]),
                    self.reader.prompt(emitted, asked, days[rows]),
                    torch.from_numpy(steps),
                )
                scores[rows] = self.model.next_item(*devices.moved(inputs, self.device)).cpu()
        return scores

    def arrays(self) -> Arrays:
        trends = self.reader.trends
        arrays = {
            "bestseller_scores": self.bestseller_scores,
            "trends": trends.table,
            "days": np.array([trends.first_day, trends.last_day]),
        }
        return self.weights() | arrays

    def restore(self, arrays: Arrays) -> None:
        arrays = dict(arrays)
        self.bestseller_scores = arrays.pop("bestseller_scores")
        self._build(Trends(arrays.pop("trends"), *arrays.pop("days").tolist()))
        self.load_weights(arrays)

    def _build(self, trends: Trends) -> None:
        self.reader = Reader(self.config, len(self.bestseller_scores), trends)
        with devices.seeded(self.seed % 2**64, torch.device("cpu")):
            self.model = Ensemble(self.reader).to(self.device)

    def _latest_in_cart(self, carts: Ints) -> tuple[Ints, Ints]:
        """The last items of each cart, as many as the decoder was taught to read, and how many."""
        sizes = (carts >= 0).sum(axis=1)
        counts = np.minimum(sizes, self.config.target_tokens - 1)
        rows, columns = np.repeat(np.arange(len(carts)), counts), places(counts)
        emitted = np.zeros((len(carts), counts.max()), np.int64)
        emitted[rows, columns] = carts[rows, columns + (sizes - counts)[rows]]
        return emitted, counts

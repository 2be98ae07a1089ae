"""MARS behind the policy interface."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy import sparse

from recommenders import devices
from recommenders.arrays import Floats, Ints
from recommenders.blocks import Layout
from recommenders.errors import RecommenderError
from recommenders.histories import Histories, spans
from recommenders.mars.batches import Batch, Steps, Teacher
from recommenders.mars.config import PRESETS, MarsConfig
from recommenders.mars.model import Ensemble
from recommenders.mars.repeats import Sightings
from recommenders.mars.sequences import Sequences
from recommenders.neural import SCORING_TOKENS, NeuralPolicy
from recommenders.policy import Arrays, VectorScores
from recommenders.trainer import Lessons
from recommenders.vectors import ItemVectors


class Mars(NeuralPolicy):
    """A score is a logit: only differences within a customer's slate mean anything."""

    name, title = "mars", "MARS"
    config: MarsConfig
    model: Ensemble

    def __init__(self, config: MarsConfig = PRESETS["default"], seed: int = 0) -> None:
        super().__init__(config, seed)

    @property
    def reads_moments(self) -> bool:
        return self.config.within_day

    def prepare(self, histories: Histories) -> Lessons:
        config = self.config
        self._build(histories.popularity())
        sequences = Sequences.of(histories, self.numbers)
        learners = np.flatnonzero(sequences.lengths > 1)
        if not len(learners):
            raise RecommenderError(
                "MARS needs a customer with different items at two times, among items seen "
                f"min_count={config.min_count} times or more. Check the customer and time columns."
            )
        taught, validation = self.set_aside(learners, partial(self.lessons, sequences))
        return replace(self.lessons(sequences, taught), validation=validation)

    def lessons(self, sequences: Sequences, rows: Ints) -> Lessons:
        """Batches of these rows. Each member goes through them in an order of its own."""
        teacher = Teacher(sequences, rows, self.counts[self.known], self.config, self.seed)
        members = range(len(self.model.members))

        def draw(rng: np.random.Generator, positions: int, turn: int) -> list[Batch]:
            return [teacher.draw(rng, positions, turn, member) for member in members]

        return Lessons(draw, teacher.positions)

    @torch.inference_mode()
    def finish(self) -> None:
        learned = self.model.item_vectors().cpu().numpy()
        self.vectors = ItemVectors(learned, self.known, self.counts)

    def score(self, histories: Histories, days: Ints) -> Floats:
        return self.vector_score(histories, days).dense()

    @torch.inference_mode()
    def vector_score(self, histories: Histories, days: Ints) -> VectorScores:
        config, sequences = self.config, Sequences.of(histories, self.numbers)
        lengths = np.minimum(sequences.lengths, config.length)
        states = np.zeros((len(histories), self.vectors.width), np.float32)
        personal = sparse.csr_array((len(histories), histories.n_items), dtype=np.float32)
        # Like lengths go together, to pad less.
        order = np.argsort(lengths, kind="stable")[np.count_nonzero(lengths == 0) :]
        batches = np.cumsum(lengths[order]) // SCORING_TOKENS[self.device.type]
        for rows in np.split(order, np.flatnonzero(np.diff(batches)) + 1) if len(order) else []:
            read = lengths[rows]
            items, tokens = sequences.contents(spans(sequences.bounds[rows + 1] - read, read))
            inputs = (Steps.of(items, tokens, read, config.length), Layout.of(read, 1))
            # In float32 on a GPU too: half precision would round close scores into ties.
            states[rows] = self.model.latest_states(*devices.moved(inputs, self.device)).cpu()
            if config.repeats:
                ends, seen, cells = Sightings(items, tokens, read).at_ends()
                places = (np.repeat(rows, read)[ends], self.known[seen])
                offsets = self.model.offsets().cpu().numpy()[cells]
                personal += sparse.csr_array((offsets, places), personal.shape)
        return self.vectors.scores(states, lengths > 0, personal)

    def position_vectors(self, histories: Histories) -> Floats:
        """The embeddings of the positions that training on these histories reaches."""
        reached = min(self.config.length, Sequences.of(histories, self.numbers).lengths.max() - 1)
        return self.model.position_vectors()[-reached:].detach().cpu().numpy()

    def arrays(self) -> Arrays:
        return self.weights() | {"counts": self.counts}

    def restore(self, arrays: Arrays) -> None:
        arrays = dict(arrays)
        self._build(arrays.pop("counts"))
        self.load_weights(arrays)

    def _build(self, counts: Floats) -> None:
        self.counts, self.known = counts, np.flatnonzero(counts >= self.config.min_count)
        self.numbers = np.full(len(counts), -1)
        self.numbers[self.known] = np.arange(len(self.known))
        with devices.seeded(self.seed % 2**64, torch.device("cpu")):
            self.model = Ensemble(len(self.known), self.config).to(self.device)

"""Learned item vectors, made ready to serve every customer and item."""

import numpy as np
from scipy import sparse

from recommenders.arrays import Bools, Floats, Ints
from recommenders.policy import VectorScores

UNLEARNED = -1_000.0  # below any learned score


class ItemVectors:
    """Items without a vector come last, and customers without one get bestsellers.

    Two more columns do both, so that a score is still one product.
    """

    def __init__(self, learned: Floats, known: Ints, counts: Floats) -> None:
        self.known, self.width = known, learned.shape[1]
        log_shares = np.log((counts + 1) / np.sum(counts + 1))
        self.table = np.zeros((len(counts), learned.shape[1] + 2), np.float32)
        self.table[:, -2], self.table[:, -1] = UNLEARNED + log_shares, log_shares
        self.table[known, :-2], self.table[known, -2] = learned, 0

    @property
    def learned(self) -> Floats:
        """A row for each of `known`."""
        return self.table[self.known, :-2]

    def scores(
        self, states: Floats, has_state: Bools, personal: sparse.csr_array | None = None
    ) -> VectorScores:
        """`states` is zero for the rows that have none."""
        queries = np.column_stack([states, has_state, ~has_state]).astype(np.float32)
        if personal is None:
            personal = sparse.csr_array((len(queries), len(self.table)), dtype=np.float32)
        return VectorScores(queries, self.table, personal)

"""Matrix factorisation for implicit feedback (Hu, Koren and Volinsky 2008), by `implicit`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
from scipy import sparse

from recommenders.arrays import Floats, Ints
from recommenders.errors import RecommenderError
from recommenders.histories import Histories
from recommenders.policy import Arrays, Progress, VectorScores, silent
from recommenders.settings import Settings
from recommenders.tuning import tuned
from recommenders.vectors import UNLEARNED, ItemVectors

CHOICES: dict[str, tuple[int, ...]] = {
    "penalty": (3, 10, 30, 100, 300, 1_000, 3_000, 10_000),
    "confidence": (3, 10, 30, 100),
    "factors": (32, 64, 128, 256),  # last, for the larger ones are slow
}
USUAL = {"penalty": 100, "confidence": 30, "factors": 64}
ITEMS_PER_FACTOR = 8  # at least; with fewer, the factors only copy each history
SEARCH_SWEEPS = 5
RARE_REPEATS = 0.01  # of purchases


@dataclass(frozen=True, kw_only=True)
class FactorisationConfig(Settings):
    """`fit` chooses each setting that is 0 or "auto"."""

    MAY_BE_ZERO: ClassVar[tuple[str, ...]] = tuple(CHOICES)
    AT_MOST: ClassVar[dict[str, float]] = {"factors": 2_048, "confidence": 1e6, "sweeps": 1_000}

    factors: int = 0
    confidence: float = 0.0  # an item seen n times weighs 1 + this * log2(1 + n); others weigh 1
    penalty: float = 0.0  # on the squares of the factors
    sweeps: int = 15
    seen: Literal["auto", "scored", "last"] = "auto"  # where a customer's own items rank


class Factorisation:
    """Order plays no part. A customer's factors are solved anew from the history being served."""

    name = "mf"

    def __init__(self, config: FactorisationConfig | None = None, seed: int = 0) -> None:
        self.config, self.seed = config or FactorisationConfig(), seed

    def fit(self, histories: Histories, progress: Progress = silent) -> None:
        def report(sweep: int, *_: object) -> None:
            progress("Factorising", sweep + 1, self.config.sweeps)

        self.config = self._chosen(histories, progress)
        with _one_blas_thread():
            solver = self._solver()
            solver.fit(self._confidences(histories), show_progress=False, callback=report)
        self.restore({"factors": solver.item_factors, "counts": histories.popularity()})

    def vector_score(self, histories: Histories, days: Ints) -> VectorScores:
        with _one_blas_thread():
            rows = np.arange(len(histories))
            states = self.solver.recalculate_user(rows, self._confidences(histories))
        setback = None
        if self.config.seen == "last":
            setback = (histories.sparse_tally().sign() * UNLEARNED).astype(np.float32)
        return self.vectors.scores(states, histories.lengths > 0, setback)

    def score(self, histories: Histories, days: Ints) -> Floats:
        return self.vector_score(histories, days).dense()

    def arrays(self) -> Arrays:
        return {"factors": self.solver.item_factors, "counts": self.counts}

    def restore(self, arrays: Arrays) -> None:
        with _one_blas_thread():
            self.solver = self._solver()
        self.solver.item_factors, self.counts = np.array(arrays["factors"]), arrays["counts"]
        self.vectors = ItemVectors(arrays["factors"], np.arange(len(self.counts)), self.counts)

    def _chosen(self, histories: Histories, progress: Progress) -> FactorisationConfig:
        def brief(config: FactorisationConfig) -> Factorisation:
            sweeps = min(config.sweeps, SEARCH_SWEEPS)
            return Factorisation(replace(config, sweeps=sweeps), self.seed)

        config = self.config
        if config.seen == "auto":
            # Factors rebuild a history, so its items would fill slates even where none recurs.
            repeats = 1 - histories.sparse_tally().nnz / max(1, histories.lengths.sum())
            config = replace(config, seen="last" if repeats < RARE_REPEATS else "scored")
        most = max(histories.n_items // ITEMS_PER_FACTOR, CHOICES["factors"][0])
        choices = CHOICES | {"factors": tuple(n for n in CHOICES["factors"] if n <= most)}
        unset = {name: values for name, values in choices.items() if not getattr(config, name)}
        if not unset:
            return config
        start = config.changed({name: min(USUAL[name], unset[name][-1]) for name in unset})
        return tuned(start, unset, brief, histories, progress, "Tuning mf", rounds=1)

    def _solver(self) -> Any:
        from implicit.cpu.als import AlternatingLeastSquares

        config = self.config
        return AlternatingLeastSquares(
            config.factors, config.penalty, iterations=config.sweeps, random_state=self.seed % 2**32
        )

    def _confidences(self, histories: Histories) -> sparse.csr_matrix:
        table = histories.sparse_tally()
        weights = (1 + self.config.confidence * np.log2(1 + table.data)).astype(np.float32)
        # `implicit` takes only the older matrix class, with 32-bit indices.
        places = (table.indices.astype(np.int32), table.indptr.astype(np.int32))
        return sparse.csr_matrix((weights, *places), table.shape)


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """`implicit` runs threads of its own, and BLAS's would fight them."""
    try:
        import implicit  # noqa: F401 (its BLAS must be loaded to be limited)
        from threadpoolctl import threadpool_limits
    except ImportError as error:
        raise RecommenderError(f"mf cannot run: {error}. Run pip install implicit.") from error
    with threadpool_limits(1, "blas"):
        yield

"""The policy interface, and what a policy may offer beyond it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

from numpy.typing import NDArray
from scipy import sparse

from recommenders.arrays import Floats, Ints
from recommenders.histories import Histories
from recommenders.settings import Settings

Progress = Callable[[str, int, int], None]  # what is being done, steps done, steps in all
Arrays = dict[str, NDArray[Any]]


def silent(stage: str, done: int, total: int) -> None:
    """The progress callback that reports nothing."""


@runtime_checkable
class Policy(Protocol):
    def fit(self, histories: Histories, progress: Progress = silent) -> None:
        """Learn from every customer's purchases."""

    def score(self, histories: Histories, days: Ints) -> Floats:
        """A rows-by-items matrix, higher for items likelier in the row's basket on its day.

        The histories end before those days: `top_items` sees to that.
        """


class SparseScores(NamedTuple):
    """Scores that are `personal + shared`, without the matrix."""

    personal: sparse.csr_array  # rows x items, never negative
    shared: Floats  # one for each item


@runtime_checkable
class ScoresSparsely(Protocol):
    def sparse_score(self, histories: Histories, days: Ints) -> SparseScores:
        """The same scores as `score` gives."""


class VectorScores(NamedTuple):
    """Scores that are `queries @ items.T + personal`, without the matrix."""

    queries: Floats  # rows x width
    items: Floats  # items x width
    personal: sparse.csr_array  # rows x items

    def dense(self) -> Floats:
        scores: Floats = self.queries @ self.items.T + self.personal.toarray()
        return scores


@runtime_checkable
class ScoresByVectors(Protocol):
    def vector_score(self, histories: Histories, days: Ints) -> VectorScores:
        """The same scores as `score` gives."""


@runtime_checkable
class ReadsMoments(Protocol):
    @property
    def reads_moments(self) -> bool:
        """Whether, in a log that names no baskets, each time of a day is a basket of its own."""


@runtime_checkable
class ReadsCarts(Protocol):
    def score_with_cart(self, histories: Histories, days: Ints, carts: Ints) -> Floats:
        """As `score`, given the items in each row's basket so far, padded on the right with -1."""


@runtime_checkable
class Resumable(Protocol):
    def resume_from(self, path: Path, every_seconds: float) -> None:
        """Have `fit` keep its progress in this file, and go on from it if it is there."""


@runtime_checkable
class BuiltIn(Policy, Protocol):
    """A policy that the registry can make again, and that can therefore be saved."""

    name: str
    seed: int

    @property
    def config(self) -> Settings: ...

    def arrays(self) -> Arrays:
        """All that `fit` learned, apart from settings."""

    def restore(self, arrays: Arrays) -> None:
        """Stand in for `fit`."""

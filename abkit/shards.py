"""One program for rows that are all here, or spread over shards that share no unit.

Whatever the program must know of all rows, it asks through a function here. With all rows here,
that only calls `own`. Otherwise each shard runs the program and gives its own part of each answer,
and the driver, which has no rows, runs it on the merged parts: see `abkit.spark.passes`.

Shards and driver must ask the same topics in the same order, so they may branch only on answers.
`own` asks nothing itself. A `merge` is associative and leaves its arguments as they are.
"""

import operator
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    from abkit.tables.typed import Conversion, Typed

Part = TypeVar("Part")
Made = TypeVar("Made")
Merge = Callable[[Part, Part], Part]


def as_is(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Question:
    topic: Hashable
    own: Callable[[], Any] | None
    merge: Merge[Any] = operator.add
    finish: Callable[[Any], Any] = as_is
    guess: Callable[[Any], Any] | None = None  # from its own part, what a shard goes on with
    binding: bool = True  # whether a wrong guess spoils what a shard did after it


class Place(Protocol):
    """Where the program is running: on a shard, or on the driver."""

    number: int

    def answer(self, question: Question) -> Any: ...

    def load(self, conversion: "Conversion", unit: str | None) -> "Typed": ...


PLACE: ContextVar[Place | None] = ContextVar("place", default=None)


def are_several() -> bool:
    """Whether parts travel, and so must be of bounded size."""
    return PLACE.get() is not None


def number() -> int:
    """This shard's number from 0, by which its random draws differ from the others'."""
    place = PLACE.get()
    return place.number if place else 0


def total(topic: Hashable, own: Callable[[], Part], merge: Merge[Part] = operator.add) -> Part:
    """For what is only reported: no later `own` may depend on the answer, but through `decided`.

    A shard goes on with its own part, so any number of totals take one pass over the rows.
    """
    answer: Part = _answer(Question(topic, own, merge, guess=as_is, binding=False))
    return answer


def agreed(
    topic: Hashable,
    own: Callable[[], Part],
    merge: Merge[Part],
    finish: Callable[[Part], Made] = as_is,
) -> Made:
    """For a plain value, such as a flag or a set, that each shard's own part mostly gives too.

    A shard goes on with finish(own). Where that proves wrong, the rest takes another pass.
    """
    answer: Made = _answer(Question(topic, own, merge, finish, guess=finish))
    return answer


def settled(
    topic: Hashable,
    own: Callable[[], Part],
    merge: Merge[Part] = operator.add,
    finish: Callable[[Part], Made] = as_is,
) -> Made:
    """For what shards must wait for, such as a cap or a model. Each takes a pass.

    `finish` runs on the driver alone, as if all rows were there.
    """
    answer: Made = _answer(Question(topic, own, merge, finish))
    return answer


def once(topic: Hashable, make: Callable[[], Made]) -> Made:
    """For work that needs no shard's rows. The driver does it, as it does a `finish`."""
    answer: Made = _answer(Question(topic, None, finish=lambda _: make()))
    return answer


def expected(topic: Hashable, own: Callable[[], object]) -> bool:
    """Whether it is so on any shard. One where it is not goes on as if it were."""
    return bool(_answer(Question(topic, lambda: bool(own()), operator.or_, guess=lambda _: True)))


def decided(topic: Hashable, choice: Made) -> Made:
    """For a plain value that was chosen by totals, and on which later `own`s depend."""
    answer: Made = _answer(Question(topic, lambda: choice, _first, lambda _: choice, as_is))
    return answer


def anywhere(topic: Hashable, own: Callable[[], object] | object) -> bool:
    """Whether it is so on any shard. `own` may be the flag itself, where that costs nothing."""
    return agreed(topic, lambda: bool(own() if callable(own) else own), operator.or_, bool)


def count(topic: Hashable, own: Any) -> int:
    return total(topic, lambda: int(own))


def each(merge: Merge[Part]) -> Merge[list[Part]]:
    """A merge of lists, place by place."""
    return lambda ours, theirs: [merge(*pair) for pair in zip(ours, theirs, strict=True)]


def _first(ours: Part, theirs: Part) -> Part:
    return ours


def _answer(question: Question) -> Any:
    place = PLACE.get()
    return place.answer(question) if place else question.finish(question.own and question.own())

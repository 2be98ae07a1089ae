"""A program's questions (see `abkit.shards`), answered by passes over all shards.

In a pass, each shard runs the program from its start. It is told the answers so far, and for each
later question it records its part and goes on with a guess. The records are merged up to the first
wrong guess that matters. Shards keep nothing between passes, so a lost one is simply run again.
"""

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from abkit.errors import InputError
from abkit.shards import PLACE, Merge, Place, Question
from abkit.tables.typed import Conversion, Typed

Answer = tuple[Hashable, Any]


@dataclass(frozen=True)
class Entry:
    topic: Hashable
    part: Any
    merge: Merge[Any]
    guess: Any = None  # kept only where it is binding


@dataclass(frozen=True)
class Record:
    """The parts that some shards gave, in the order they were asked for."""

    entries: list[Entry]
    refusal: str | None = None  # of bad input, met before any guess

    def merge(self, other: "Record") -> "Record":
        entries = []
        for ours, theirs in zip(self.entries, other.entries, strict=False):
            if ours.topic != theirs.topic:
                break
            entries.append(replace(ours, part=ours.merge(ours.part, theirs.part)))
            if ours.guess != theirs.guess:
                break
        return Record(entries, self.refusal or other.refusal)


class _MustWait(BaseException):
    """The shard cannot go on without an answer. No handler in the program is meant to see it."""


@dataclass
class _Shard:
    number: int
    tables: deque[Typed]
    answers: deque[Answer]
    entries: list[Entry] = field(default_factory=list)
    is_asking: bool = False

    def load(self, conversion: Conversion, unit: str | None) -> Typed:
        return replace(self.tables.popleft(), source=conversion.table)

    def answer(self, question: Question) -> Any:
        assert not self.is_asking, f"{question.topic} was asked within another question"
        if self.answers:
            topic, answer = self.answers.popleft()
            assert topic == question.topic, f"the driver asked {topic}, not {question.topic}"
            return answer
        if question.own is None:
            raise _MustWait
        self.is_asking = True
        part = question.own()
        self.is_asking = False
        guess = question.guess(part) if question.guess else None
        kept = guess if question.binding else None
        self.entries.append(Entry(question.topic, part, question.merge, kept))
        if not question.guess:
            raise _MustWait
        return guess


def run_shard(
    program: Callable[[], Any], number: int, tables: Sequence[Typed], answers: Sequence[Answer]
) -> Record:
    shard = _Shard(number, deque(tables), deque(answers))
    try:
        run_at(shard, program)
    except _MustWait:
        pass
    except Exception as error:
        # After a guess it may be this shard's alone, as with one arm's rows. A later pass tells.
        if not shard.entries:
            if not isinstance(error, InputError):
                raise
            return Record([], str(error))
    return Record(shard.entries)


class Driver:
    """`make_pass` gives all shards' merged record, given their tables and the answers so far."""

    number = 0

    def __init__(
        self, make_pass: Callable[[list[tuple[Conversion, str | None]], list[Answer]], Record]
    ) -> None:
        self._make_pass = make_pass
        self._loads: list[tuple[Conversion, str | None]] = []
        self._answers: list[Answer] = []
        self._entries: deque[Entry] = deque()

    def load(self, conversion: Conversion, unit: str | None) -> Typed:
        assert not self._answers, "tables are dealt to shards together, before any question"
        self._loads.append((conversion, unit))
        return conversion.holding([])

    def answer(self, question: Question) -> Any:
        entry = self._next(question.topic) if question.own else None
        answer = run_at(None, lambda: question.finish(entry and entry.part))
        if not (entry and question.guess) or (question.binding and answer != entry.guess):
            self._entries.clear()
        self._answers.append((question.topic, answer))
        return answer

    def _next(self, topic: Hashable) -> Entry:
        if not self._entries or self._entries[0].topic != topic:
            record = self._make_pass(self._loads, self._answers)
            if record.refusal:
                raise InputError(record.refusal)
            self._entries = deque(record.entries)
        assert self._entries, f"some shard did not ask {topic}"
        entry = self._entries.popleft()
        assert entry.topic == topic, f"the shards asked {entry.topic}, not {topic}"
        return entry


def run_at(place: Place | None, program: Callable[[], Any]) -> Any:
    token = PLACE.set(place)
    try:
        return program()
    finally:
        PLACE.reset(token)

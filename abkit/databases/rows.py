"""A relation's rows, typed as the analysis needs them, when every one of them has to travel."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from sqlglot import exp

from abkit.databases.fields import Sql
from abkit.databases.relations import Relation
from abkit.databases.transfer import Output, fetch
from abkit.engines.rows import Rows
from abkit.spec import Spec
from abkit.tables.arrow import is_text
from abkit.tables.numbers import EXACT_INTEGERS, floats
from abkit.tables.plan import Plan
from abkit.tables.table import Table
from abkit.tables.typed import Conversion, Need, Typed, Use


class Fetched(Typed):
    def head(self, use: Use, column: str) -> pa.Array:
        """Numbers are judged by the relation's first rows, not by the first groups."""
        first = self.source.head[column]
        return first if use != "text" and not is_text(first.type) else super().head(use, column)


class FetchedRows(Rows):
    table: Relation

    def __init__(self, table: Relation, ids: tuple[str | None, ...], plan: Plan) -> None:
        super().__init__(table, ids)
        self.plan, self._zone = plan, plan.spec.timezone
        self.typed = Fetched(table, table, {})  # clocks and origins shape the query

    def load(self, spec: Spec, scratch: Path, local: bool = False, unit: str | None = None) -> None:
        self._refuse_at_first_sight()
        outputs = {n: self._output(n, self.table.field(n[1]).value) for n in self._needs}
        self._fetch(self.table.slices(), outputs, scratch)

    def _refuse_at_first_sight(self) -> None:
        table, spec = self.table, self.plan.spec
        Conversion(table, self._needs, spec, local=False)
        if words := [n for n in self._needs if n[0] == "number" and table.kind(n[1]) == "text"]:
            trial = Conversion(table, words, spec, local=False)
            next(trial.batches(table.pieces[0], iter([table.head])))

    def _fetch(self, parts: list[exp.Select], outputs: dict[Need, Output], scratch: Path) -> None:
        name = self.table.name
        fetched = Table(
            name, [fetch(self.table.session, name, parts, [*outputs.values()], scratch)]
        )
        needs = {need: (need[0], each.name) for need, each in outputs.items()}
        typed = Conversion(fetched, needs.values(), self.plan.spec, local=False).typed(scratch)
        names = {need: typed.names[own] for need, own in needs.items()}
        self.typed = Fetched(self.table, typed.stored, names)

    def _output(self, need: Need, value: Sql) -> Output:
        use, column = need
        field = self.table.field(column)
        if use == "number" and field.is_number and not self._is_huge(column):
            return Output(column, field.as_float(value))
        name = f"{column} (as text)" if use == "text" else column
        return Output(name, field.sent(value), field.received)

    def _is_huge(self, column: str) -> bool:
        """Whether it would lose digits as floats."""
        return bool((np.abs(floats(self.table.head[column])) >= EXACT_INTEGERS / 8).any())

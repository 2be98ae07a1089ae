"""What `long-term` was asked, resolved against the tables and their stored roles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from abkit.causal import weeks
from abkit.causal.backtest import Question
from abkit.causal.lasting import Future
from abkit.causal.results import Forecast, Learner
from abkit.causal.stored import StoredRoles, require_same_run
from abkit.errors import InputError, listed, unknown
from abkit.names import column_key, words
from abkit.spec import MetricSpec, Spec
from abkit.tables import roles
from abkit.tables.table import Table


@dataclass(frozen=True)
class Request:
    metrics: list[str]
    history: Table | None
    stored: StoredRoles  # in the history
    outcome: str | None
    surrogates: list[str]
    backtests: list[str]
    margin: float | None
    direct_effects: Sequence[float]
    horizon: int | None
    cost: float | None  # None unless effects for whom are wanted
    learner: Learner
    split_declared: bool


def metrics_of(table: Table, spec: Spec, request: Request) -> dict[str, dict[int, str]]:
    """Each metric to follow, with its columns by week, or none if it comes from a log."""
    families = weeks.weekly_families(table.columns)
    stored = [each.name or each.value for each in spec.metrics if each.role == "primary"]
    stored = [name for name in stored if column_key(name) in families or not families]
    names = request.metrics or stored or [name for name, each in families.items() if len(each) > 1]
    names = names or ([] if request.history else list(families))
    for name in names:
        if families and column_key(name) not in families and not spec.time:
            raise InputError(f"{table.name}: {unknown('weekly metric', name, families)}")
    return {name: families.get(column_key(name), {}) for name in names}


def question_of(
    table: Table, history: Table, request: Request, metrics: dict[str, dict[int, str]]
) -> Question:
    require_same_run(history, table)
    stored = request.stored
    outcome, surrogates = request.outcome or stored.outcome, request.surrogates or stored.surrogates
    if not (outcome and surrogates):
        raise InputError(
            f"Name the later outcome in {history.name} with --outcome, and the early measures that "
            f"both tables have with --surrogate. It has {listed(history.columns)}."
        )
    require_columns(history, [outcome], "outcome", "Check --outcome.")
    for each in (table, history):
        require_columns(each, surrogates, "surrogate", "Both tables need every surrogate.")
        require_columns(each, request.backtests, "back-test", "Both tables need its outcome.")
    surrogates = list(dict.fromkeys(map(table.column, surrogates)))
    tests = [*request.backtests, outcome] if table.find(outcome) else request.backtests
    tests = list(dict.fromkeys(map(table.column, tests)))
    if both := [name for name in tests if name in surrogates]:
        raise InputError(f"{listed(both)} cannot be both a surrogate and a later outcome.")
    related = [family for name, family in metrics.items() if _is_of(outcome, name)]
    family = next(iter(related or metrics.values()), {})
    weekly = {week: name for week, name in family.items() if history.find(name)}
    dated = {name: found[1] for name in surrogates if (found := weeks.week_of(name))}
    families = weeks.weekly_families(table.columns)
    for name in surrogates:  # a total over the experiment stands for its weeks
        parts = families.get(column_key(name), {})
        dated |= {column: week for week, column in parts.items() if history.find(column)}
    options = request.margin, request.direct_effects
    return Question(outcome, surrogates, tests, weekly, dated, *options)


def require_columns(table: Table, names: Sequence[str], role: str, mend: str) -> None:
    if absent := [name for name in names if not table.find(name)]:
        raise InputError(
            f"{table.name} has no column for the {role} {listed(absent)}. {mend} "
            f"It has {listed(table.columns)}."
        )


def _is_of(outcome: str, metric: str) -> bool:
    return set(words(metric)) <= set(words(outcome))


def future_of(metric: str, seen: int, request: Request, found: list[Forecast]) -> Future | None:
    if not (request.history or request.horizon):
        return None
    stored = request.stored
    horizon = request.horizon or stored.horizon or 2 * seen
    if horizon <= seen:
        raise InputError(f"The horizon, week {horizon}, must lie after the {seen} weeks observed.")
    future = Future(range(seen + 1, horizon + 1))
    # Only a history that states its weeks is known to cover exactly these.
    is_same_span = (stored.weeks, stored.horizon) == (seen, horizon)
    if (
        is_same_span
        and found
        and column_key(found[0].effect.metric) == f"later_{column_key(metric)}"
    ):
        return replace(future, baseline=found[0].baseline)
    return future


def spec_for(table: Table, spec: Spec, names: list[str], is_log: bool) -> Spec:
    """With these metrics alone, and the times that only weeks need."""
    known = {each.name or each.value: each for each in spec.metrics}
    metrics = tuple(known.get(name, MetricSpec(name)) for name in dict.fromkeys(names))
    spec = msgspec.structs.replace(spec, metrics=metrics)
    if spec.time is not None or roles.usual(table, roles.TIME_NAMES):
        return spec
    usual = roles.usual(table, ["week weeknumber" if is_log else "entryday"])
    return msgspec.structs.replace(spec, time=usual[0]) if usual and not spec.assigned_at else spec

"""Where to cut a column's values, so that rows between the same cuts need not be told apart.

Nothing is translated. A group carries one of its real values, on which the usual code decides.
"""

import re
from contextlib import suppress
from datetime import datetime

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from abkit.databases.fields import DECIMALS, INTEGERS, MOMENTS, Field, Sql, cast, is_null, matches

COMPARISONS: tuple[type[Sql], ...] = (
    exp.EQ,
    exp.NEQ,
    exp.GT,
    exp.GTE,
    exp.LT,
    exp.LTE,
    exp.Between,
    exp.In,
    exp.Is,
)
MOST_CUTS = 20
# Written so, these mean the same to DuckDB and to PostgreSQL.
NUMBER = r"-?(?=[\d.]{1,15}$)\d+(\.\d+)?"
DAY = r"'\d{4}-\d\d-\d\d'"
MOMENT = r"'\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?'"
TIME = rf"{MOMENT}|CAST\({MOMENT} AS TIMESTAMP\)|CAST\({DAY} AS DATE\)"


def condition_cuts(condition: str, name: str, field: Field) -> list[Sql] | None:
    """None unless the condition only compares this column with constants."""
    try:
        columns = [*sqlglot.parse_one(condition, dialect="duckdb").find_all(exp.Column)]
    except (SqlglotError, RecursionError):
        return None
    constants: list[Sql | None] = []
    uses = [each for each in columns if each.name.lower() == name.lower()]
    for use in uses:
        if not (use.parent and isinstance(use.parent, COMPARISONS)):
            return None
        others = (each for each in use.parent.iter_expressions() if each is not use)
        constants += [_constant(each, field) for each in others if not isinstance(each, exp.Null)]
    known = [each for each in constants if each is not None]
    is_ordered = field.kind in (*INTEGERS, *DECIMALS, *MOMENTS, "float8")
    if not (uses and is_ordered) or len(known) < len(constants) or len(known) > MOST_CUTS:
        return None
    value = field.addend if field.kind == "float8" else field.value
    if field.kind in DECIMALS and not field.digits:
        value = field.as_float(value)
    return [is_null(value), *(side for each in known for side in (value < each, value > each))]


def emptiness_cuts(field: Field) -> list[Sql] | None:
    """No word for an empty cell has five letters, so all that do can share a group."""
    if field.is_time or field.kind in ("uuid", *INTEGERS):
        return [is_null(field.value)]
    if field.is_number or field.kind == "bytea":
        return None
    is_long = matches(field.value, "[!-~]{5}")
    return [exp.case().when(is_long, exp.convert("filled")).else_(field.value)]


def _constant(node: Sql, field: Field) -> Sql | None:
    text = node.sql("duckdb")
    if field.kind not in MOMENTS:
        return exp.Literal.number(text) if re.fullmatch(NUMBER, text) else None
    if re.fullmatch(TIME, text) and (written := node.find(exp.Literal)):
        with suppress(ValueError):
            in_utc = f"{datetime.fromisoformat(written.name)}+00"
            return cast(exp.convert(in_utc), field.kind)
    return None

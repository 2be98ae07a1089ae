"""What --table and --query name, as something to select from."""

from itertools import accumulate
from typing import NamedTuple

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

from abkit.databases.session import Session
from abkit.errors import InputError, unknown

READING = {"SELECT", "WITH", "VALUES", "TABLE", "("}
CATALOGUE = """
SELECT n.nspname::text, c.relname::text, pg_table_is_visible(c.oid),
CASE WHEN c.relkind IN ('r', 'm') THEN c.relpages ELSE 0 END
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relpersistence <> 't'
AND n.nspname NOT IN ('pg_catalog', 'information_schema') ORDER BY c.relispartition, 2, 1
"""


class Origin(NamedTuple):
    source: exp.Table | exp.Subquery
    pages: int = 0  # of a table that stores its own rows, when it was last counted


def table_origin(session: Session, name: str) -> Origin:
    """The name as it stands in the catalogue, or else as SQL would read it."""
    listing = session.table(exp.select("*").from_(_verbatim(CATALOGUE, "listing")))
    spellings: dict[str, tuple[str, str, int]] = {}
    offered = []
    columns = (column.to_pylist() for column in listing.columns)
    for schema, table, is_visible, pages in zip(*columns, strict=True):
        offered.append(table if is_visible else f"{schema}.{table}")
        spellings[offered[-1]] = spellings[f"{schema}.{table}"] = schema, table, pages
    found = spellings.get(name) or spellings.get(_as_sql_reads(name))
    if not offered:
        raise InputError(f"{session.address} has no tables. Check the database's name.")
    if found is None:
        raise InputError(f"{session.address}: {unknown('table', name, offered)}")
    return Origin(exp.table_(found[1], found[0], quoted=True), found[2])


def query_origin(query: str) -> Origin:
    """The server reads the text itself, as a subquery, so it must be one statement."""
    try:
        tokens = sqlglot.tokenize(query, "postgres")
    except SqlglotError:
        raise InputError("The query has a quote or a comment that never ends.") from None
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    kinds = [token.token_type for token in tokens]
    if not tokens or tokens[0].text.upper() not in READING or TokenType.SEMICOLON in kinds:
        raise InputError("A query must be one SELECT statement: abkit only reads.")
    depths = [*accumulate((k == TokenType.L_PAREN) - (k == TokenType.R_PAREN) for k in kinds)]
    if min(depths) < 0 or depths[-1]:
        raise InputError("The query's parentheses do not match.")
    return Origin(_verbatim(query[: tokens[-1].end + 1], "query"))


def _verbatim(query: str, name: str) -> exp.Subquery:
    return exp.Subquery(
        this=exp.Var(this=query), alias=exp.TableAlias(this=exp.to_identifier(name))
    )


def _as_sql_reads(name: str) -> str:
    try:
        parts = exp.to_table(name, dialect="postgres").parts
    except (SqlglotError, ValueError):
        return name
    return ".".join(part.name if part.args.get("quoted") else part.name.lower() for part in parts)

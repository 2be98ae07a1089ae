"""Whether a call names a database, and opening it. The drivers are imported only if it does."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from abkit.addresses import EXAMPLE, Address, address_of, refuse_databases
from abkit.engines.units import Remote
from abkit.errors import InputError
from abkit.tables.sources import each_source

OPTIONS = ("table", "query", "assignments_table", "assignments_query")
LIBRARIES = ("adbc_driver_manager", "adbc_driver_postgresql", "sqlglot")


@contextmanager
def opened(data: Any, options: Mapping[str, Any]) -> Iterator[tuple[Any, Any]]:
    """The data and the assignments: as they were given, or as tables if they are in a database."""
    address, assignments = _address(data), options.get("assignments")
    given = [name for name in OPTIONS if options.get(name) is not None]
    refuse_databases(*(options[name] for name in given))
    if address is None:
        refuse_databases(*each_source(data), *each_source(assignments))
        if given:
            raise InputError(
                f"--{given[0].replace('_', '-')} reads from a database. Pass a PostgreSQL "
                f"address, such as {EXAMPLE}, as the one source."
            )
        yield data, assignments
        return
    if ("table" in given) == ("query" in given):
        raise InputError(f"Say which rows of {address} to read, with either --table or --query.")
    if len(given) + (assignments is not None) > 2 or address_of(assignments):
        raise InputError(
            "Give the assignments once: from the same database with --assignments-table or "
            "--assignments-query, or from a file with --assignments."
        )
    if options.get("engine") == "spark" or options.get("master"):
        raise InputError("A database does its own work. Leave out --engine spark and --master.")
    if not all(map(find_spec, LIBRARIES)):
        raise InputError(
            'Reading PostgreSQL needs an extra. In abkit\'s folder, run: pip install ".[postgres]"'
        )
    from abkit.databases.sources import sources

    wanted = {"the query": (options.get("table"), options.get("query"))}
    if len(given) > 1:
        joined = options.get("assignments_table"), options.get("assignments_query")
        wanted["the assignments' query"] = joined
    with sources(address, wanted) as (events, *roster):
        yield events, roster[0] if roster else assignments


def ungrouped(source: Any) -> Any:
    """For work that reads a log in other ways than the analysis does, and needs all its rows."""
    return source.ungrouped() if isinstance(source, Remote) else source


def _address(data: Any) -> Address | None:
    given = [] if isinstance(data, Mapping) else each_source(data)
    address = address_of(given[0]) if len(given) == 1 else None
    return address if address and address.is_postgres else None

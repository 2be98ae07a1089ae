"""The flags that many commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from abkit.planning.amounts import as_share


def column(help: str) -> Any:
    return Option(metavar="COL", help=help, show_default=False)


def metric(help: str) -> Any:
    return Option(metavar="SPEC", help=help, show_default=False)


def share(example: str, help: str) -> Any:
    return Option(metavar=example, help=help, parser=_share)


def _share(text: str) -> float:
    try:
        return as_share(text)
    except ValueError:
        raise BadParameter(f"write a fraction, as 0.02 or 2%, not {text!r}.") from None


Format = Annotated[str | None, Option(metavar="table|json|csv|markdown", help="Default: table.")]
Out = Annotated[Path | None, Option(metavar="FILE", help="Write .html, .json, .csv, .md or .txt.")]
RowsOut = Annotated[Path | None, Option(metavar="FILE", help="Write .parquet, .csv, .json or .md.")]
Strict = Annotated[bool, Option("--strict", help="Exit 1 if a check fails.")]
Alpha = Annotated[float | None, share("5%", "1 less the confidence.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet.")]
Decimal = Annotated[
    str | None, Option(metavar="point|comma", help="The decimal mark, if it is in doubt.")
]
Dates = Annotated[
    str | None, Option(metavar="day-first|month-first", help="For dates like 01/02/2024.")
]
Weights = Annotated[
    str | None,
    Option(metavar="50,50", help="The arms' weights, in order or as name=90. Default: equal."),
]
Engine = Annotated[
    str | None, Option(metavar="duckdb|spark", help="Where to work. Default: duckdb, this machine.")
]
Master = Annotated[
    str | None, Option(metavar="URL", help="Spark's master. Default: Spark's own setting.")
]

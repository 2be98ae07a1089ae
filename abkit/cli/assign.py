"""abkit assign."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from abkit.cli import options
from abkit.names import printable


def assign(
    file: Annotated[Path, Argument(metavar="FILE", help="A table with a column of ids.")],
    salt: Annotated[
        str, Option(metavar="TEXT", help="The experiment's name. Another name gives other arms.")
    ],
    arms: Annotated[str, Option(metavar="A,B", help="The arms' names.")] = "control,treatment",
    split: options.Weights = None,
    unit: Annotated[str | None, options.column("The ids. Default: a usual name.")] = None,
    layer: Annotated[
        str | None, Option(metavar="NAME", help="Experiments that must not share an id.")
    ] = None,
    slots: Annotated[
        str | None, Option(metavar="0-50", help="This experiment's part of the layer's 0 to 100.")
    ] = None,
    holdout: Annotated[
        float | None, options.share("5%", "The share kept out of every experiment. Default: none.")
    ] = None,
    holdout_salt: Annotated[
        str, Option(metavar="TEXT", help="Change it to draw a new holdout.")
    ] = "holdout",
    sheet: options.Sheet = None,
    format: options.Format = None,
    out: options.RowsOut = None,
) -> None:
    """Assign ids to arms by a hash, so that an id gets the same arm every time.

    Example: abkit assign users.csv --salt new-checkout --arms old,new --out arms.csv
    """
    from abkit.cli.output import check_output, deliver
    from abkit.readout.formats import ROW_EXTENSIONS
    from abkit.readout.listing import Listing
    from abkit.workflows.assign import assign as run

    check_output(format, out, [file], ROW_EXTENSIONS)
    table = run(
        file,
        salt=salt,
        arms=arms,
        split=split,
        unit=unit,
        layer=layer,
        slots=slots,
        holdout=holdout or 0.0,
        holdout_salt=holdout_salt,
        sheet=sheet,
    )
    for note in table.attrs["notes"]:
        print(printable(note), file=sys.stderr)
    deliver(Listing(table, "assignments"), format, out)

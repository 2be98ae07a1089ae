"""abkit simulate."""

from pathlib import Path
from typing import Annotated

from typer import Option

from abkit.cli import options


def simulate(
    arms: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help="Two or more of trex, mars, ptop, recency, tifuknn, mf, bestsellers, random, "
            "oracle (shown the hidden needs), none (no widget), a saved model's folder and "
            "module:Class. List one twice for an A/A test. Default: the scenario's; trex,ptop.",
        ),
    ] = None,
    control: Annotated[
        str | None,
        Option(metavar="ARM", help="Default: the scenario's, else ptop if listed, else the last."),
    ] = None,
    customers: Annotated[int, Option(help="How many enter: from 10 to 10,000,000.")] = 20_000,
    weeks: Annotated[int, Option(help="How long the experiment runs, from 1 to 52.")] = 4,
    split: options.Weights = None,
    scenario: Annotated[
        str,
        Option(
            metavar="NAME|FILE",
            help="default, lasts, fades, grows, reverses, surrogacy, no-effect, broken, or a TOML "
            "file such as calibrate writes.",
        ),
    ] = "default",
    horizon: Annotated[
        int | None,
        Option(
            metavar="WEEK",
            help="Also follow customers to this week from the start, and write history.parquet.",
        ),
    ] = None,
    randomise: Annotated[
        str, Option(metavar="customer|visit", help="What is assigned to an arm.")
    ] = "customer",
    placements: Annotated[
        str | None,
        Option(metavar="before,after", help="The widget's sides of the checkout. Default: both."),
    ] = None,
    purchases: Annotated[
        bool, Option("--purchases", help="Also write purchases.parquet and products.parquet.")
    ] = False,
    seed: Annotated[int, Option(help="Draws the customers, their arms and the training.")] = 0,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write to.")] = Path(),
    engine: options.Engine = None,
    master: options.Master = None,
) -> None:
    """Run an experiment on a simulated grocery shop whose true effects are known.

    Writes results.parquet, events.parquet and truth.json.

    Example: abkit simulate --arms trex,ptop --customers 20000 --out demo
    """
    given = dict(locals())
    from abkit.workflows.simulate import simulate as run

    print(run(**given, progress=True))

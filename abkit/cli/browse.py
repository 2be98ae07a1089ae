"""abkit browse."""

from pathlib import Path
from typing import Annotated

from typer import Option


def browse(
    customers: Annotated[int, Option(help="How many customers browse.")] = 5_000,
    products: Annotated[int, Option(help="How many products, in 12 classes.")] = 2_400,
    style: Annotated[
        float, Option(help="How strongly taste follows the hidden style; 0 turns it off.")
    ] = 4.0,
    seed: Annotated[int, Option(help="Draws the products, the customers and their visits.")] = 0,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write to.")] = Path(),
) -> None:
    """Simulate browsing in a furniture shop: views.parquet, orders.parquet and products.parquet.

    Example: abkit browse --customers 5000 --out shop
    """
    from abkit.cli.output import working
    from abkit.workflows.browse import browse as run

    with working("Browsing"):
        written = run(customers=customers, products=products, style=style, seed=seed, out=out)
    print(written)

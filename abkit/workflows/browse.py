"""Write a simulated browsing log, its orders and its products."""

import shlex
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from abkit.names import printable
from abkit.workflows.purchase_logs import input_errors
from abkit.workflows.stamped_files import parquet_stamp, replacing
from simulations import SimulationError, browsing

COMMAND = "browse"


@dataclass(frozen=True, repr=False)
class Browsed:
    """The three tables, and the folder that holds them if they were written."""

    views: pd.DataFrame
    orders: pd.DataFrame
    products: pd.DataFrame
    folder: Path | None

    def __repr__(self) -> str:
        lines = [
            f"{self.views['customer_id'].nunique():,} customers made {len(self.views):,} views and "
            f"{len(self.orders):,} orders among {len(self.products):,} products."
        ]
        if self.folder is not None:
            views, orders, products = map(shlex.quote, map(str, _paths(self.folder).values()))
            lines += [
                f"Wrote {views}, {orders} and {products}",
                f"Next: abkit evaluate {views} --orders {orders} --classes {products} "
                "--within-class --models mars,bestsellers,mf --k 6 --out report.html",
            ]
        return "\n".join(map(printable, lines))


def browse(
    *,
    customers: int = browsing.Browsing.customers,
    products: int = browsing.Browsing.products,
    style: float = browsing.Browsing.style,
    seed: int = 0,
    out: str | Path | None = None,
) -> Browsed:
    """Simulate browsing. With `out`, also write each table to that folder as Parquet."""
    with input_errors(also=SimulationError):
        design = browsing.Browsing(customers, products, style, seed)
    folder = None if out is None else Path(out).expanduser()
    with replacing(COMMAND, {} if folder is None else _paths(folder)) as scratch:
        frames = browsing.browse(design)
        for name, path in scratch.items():
            table = pa.Table.from_pandas(getattr(frames, name))
            stamp = parquet_stamp(COMMAND, spec={})
            parquet.write_table(table.replace_schema_metadata(stamp), path)
    return Browsed(*frames, folder)


def _paths(folder: Path) -> dict[str, Path]:
    return {name: folder / f"{name}.parquet" for name in browsing.Browsed._fields}

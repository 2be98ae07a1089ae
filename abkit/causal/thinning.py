"""A table that stays on Spark's driver, cut to a random sample of its rows if it is large."""

import numpy as np
import pyarrow as pa

from abkit.causal.folds import sample_size
from abkit.spark.frames import FrameTable
from abkit.tables.columnar import frame_piece
from abkit.tables.table import Table

BATCH_ROWS = 1 << 17


def bounded(table: Table, columns: list[str], seed: int, notes: list[str]) -> Table:
    """Text files, whose rows are not known before they are read, are kept whole."""
    most = sample_size([np.empty((0, len(columns)))])
    if isinstance(table, FrameTable):
        frame = table.select(columns)
        rows = frame.count()
        kept = frame.sample(min(most / rows, 1.0), seed).toArrow().rename_columns(columns)
    elif (rows := sum(part.rows or 0 for piece in table.pieces for part in piece.parts)) > most:
        random = np.random.default_rng([seed, 3])
        batches = (pa.table(b) for p in table.pieces for b in table.batches(p, columns, BATCH_ROWS))
        thinned = [batch.filter(random.random(len(batch)) < most / rows) for batch in batches]
        kept = pa.concat_tables(thinned, promote_options="permissive")
    else:
        return table
    if len(kept) < rows:
        notes.append(
            f"Used a random {len(kept):,} of the {rows:,} rows of {table.name}. The intervals "
            "allow for that."
        )
    return Table(table.name, [frame_piece(kept)])

"""Units with a row in each period: their rows in order, and a bounded sample of them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from abkit import limits, shards
from abkit.arrays import Array, Codes, Floats, Mask
from abkit.causal.actions import Actions
from abkit.causal.columns import Features, renumbered
from abkit.causal.folds import from_rows, sample_size
from abkit.causal.results import Impact
from abkit.causal.tallies import await_totals
from abkit.engines.ids import mixed
from abkit.errors import InputError
from abkit.result import Check
from abkit.spec import Spec

MOST_PERIODS, FEWEST_UNITS, MOST_INCOMPLETE = 12, 100, 0.05


def on_panel(
    actions: Actions, seed: int, notes: list[str], analyze: Callable[[Actions], Impact]
) -> Impact:
    """EconML needs its rows in one place, so shards send a random sample of whole units."""
    unit = actions.cluster
    if not shards.are_several() or unit is None:
        return shards.once("panel", lambda: analyze(actions))
    await_totals("the panel's rows")
    arrays = [unit, actions.time, actions.treatment, actions.outcome, actions.features.values]

    def own() -> tuple[Mask, list[Array | None]]:
        lots = mixed(mixed(unit).view(np.int64) ^ np.random.default_rng(seed).integers(1 << 62))
        return lots / 2.0**64 * actions.rows <= sample_size(arrays), arrays

    def make(
        keys: Codes, time: Floats, treatment: Floats, outcome: Floats, values: Floats
    ) -> Impact:
        if len(keys) < actions.rows:
            notes.append(
                f"The dynamic model cannot run on executors. Its estimates, intervals and checks "
                f"are of a random sample of the units, with {len(keys):,} of {actions.rows:,} rows."
            )
        sample = replace(actions, cluster=renumbered(keys), time=time, treatment=treatment)
        features = Features(actions.features.names, values)
        return analyze(replace(sample, outcome=outcome, features=features))

    return from_rows("panel", own, make)


def panel_rows(actions: Actions, source: str, spec: Spec) -> tuple[Codes, list[Check]]:
    """The row of each unit and period. EconML takes time from the order of its rows."""
    unit = actions.cluster
    if unit is None or actions.time is None:
        raise InputError(f"With --time, name the column of {source} that has the unit with --unit.")
    times, period = np.unique(actions.time, return_inverse=True)
    mend = f"Sum the rows to longer periods of {spec.time!r}, or keep the last with --where."
    limits.require(len(times), MOST_PERIODS, "periods", mend)
    rows = np.full((unit.max() + 1, len(times)), -1)
    rows[unit, period] = np.arange(len(unit))
    if twice := len(unit) - np.count_nonzero(rows >= 0):
        raise InputError(f"{twice:,} rows of {source} repeat a unit and {spec.time!r}. Sum them.")
    complete = (rows >= 0).all(axis=1)
    lacking = f"{np.sum(~complete):,} of {len(rows):,} units lack a period"
    if 1 - complete.mean() > MOST_INCOMPLETE:
        raise InputError(
            f"In {source}, {lacking}, and those that stayed are no fair sample. Add their rows, "
            "with 0 for a period without activity."
        )
    if complete.sum() < FEWEST_UNITS:
        raise InputError(f"{source} has {complete.sum()} units; {FEWEST_UNITS} are needed.")
    checks = [] if complete.all() else [Check("left_out", "warn", None, f"{lacking}: left out.")]
    return rows[complete], checks

"""The files that `simulate` writes."""

import hashlib
import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from abkit.provenance import FINGERPRINT_DIGITS, fingerprinted
from abkit.workflows.stamped_files import parquet_stamp, stamp
from simulations.design import Design
from simulations.experiment import Experiment, Spread
from simulations.history import SEGMENTS, START_DATE
from simulations.records import SURROGATES
from simulations.truth import METRICS

COMMAND, TRUTH = "simulate", "truth"


def paths_in(folder: Path, with_history: bool, with_purchases: bool) -> dict[str, Path]:
    tables = ["results", "events", *["history"] * with_history]
    tables += ["purchases", "products"] * with_purchases
    return {name: folder / f"{name}.parquet" for name in tables} | {TRUTH: folder / "truth.json"}


def write_files(paths: dict[str, Path], experiment: Experiment, spread: Spread | None) -> None:
    """Write the cohorts as they come, and then the truth."""
    tables = [name for name in paths if name != TRUTH]
    with ExitStack() as open_files:
        writers: dict[str, pq.ParquetWriter] = {}
        for name, frame in experiment.parts(tables, spread):
            table = pa.Table.from_pandas(frame, preserve_index=False)
            if name not in writers:
                schema = table.schema.with_metadata(_metadata(experiment.design, name))
                writers[name] = open_files.enter_context(pq.ParquetWriter(paths[name], schema))
            writers[name].write_table(table.cast(writers[name].schema))
    # They tie the truth to these very files, so that it is never shown beside others.
    prints = {name: fingerprinted(name, [paths[name]]).fingerprint for name in tables}
    paths[TRUTH].write_text(_truth_text(experiment, prints), encoding="utf-8")


def _metadata(design: Design, name: str) -> dict[bytes, str]:
    primary, *others = METRICS
    customers: dict[str, Any] = {"unit": "customer_id"}
    visits = {"unit": "visit_id", "cluster": "customer_id"}
    spec = (visits if design.randomise == "visit" else customers) | {
        "arm": "arm",
        "control": design.control,
        "split": design.shares,
        "segments": list(SEGMENTS),
        "metrics": [{"value": primary, "role": "primary"}, *({"value": m} for m in others)],
    }
    long_term = {"outcome": "later_sales", "surrogates": SURROGATES}
    contents = {
        "results": {"spec": spec | {"time": ""}},
        "events": {"spec": spec | {"time": "time"}},
        "history": {
            "spec": customers,
            "long_term": long_term | {"weeks": design.weeks, "horizon": design.horizon},
        },
    }
    return parquet_stamp(COMMAND, run=_run(design), **contents.get(name, {"spec": {}}))


def _run(design: Design) -> dict[str, Any]:
    """What a history must share with an experiment to forecast it. Seeds and arms may differ."""
    shop = msgspec.structs.replace(design.scenario, description="", arms=(), control="")
    digest = hashlib.sha256(msgspec.json.encode(shop, order="deterministic")).hexdigest()
    return {"weeks": design.weeks, "scenario": digest[:FINGERPRINT_DIGITS]}


def _truth_text(experiment: Experiment, fingerprints: dict[str, str]) -> str:
    design = experiment.design
    document = {
        **stamp(COMMAND),
        "scenario": design.scenario.description,
        "control": design.control,
        "policies": design.policies,
        "split": design.shares,
        "randomise": design.randomise,
        "salt": design.salt,
        "seed": design.seed,
        "customers": design.customers,
        "weeks": design.weeks,
        "files": fingerprints,
        "start": str(START_DATE),
        **experiment.truth.document(),
    }
    return json.dumps(document, indent=2, allow_nan=False) + "\n"

"""`map` on Spark's executors, for the simulator's cohorts.

A task for each item leaves its result on its executor's disk, and the driver then fetches one
result at a time. A task shares nothing with another, so Spark may run any of them again.
"""

import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TypeVar

import pyarrow as pa
from pyspark import Broadcast, StorageLevel, cloudpickle
from pyspark.sql import SparkSession

from abkit.errors import InputError
from abkit.spark.jobs import require_version, run_job
from abkit.version import VERSION

Item = TypeVar("Item")
Made = TypeVar("Made")

OUR_PACKAGES = ("abkit", "recommenders", "simulations")
INSTALLED = ("site-packages", "dist-packages")


def spread(
    spark: SparkSession,
    modules: Iterable[str],
    work: Callable[[Item], Made],
    items: Sequence[Item],
    report: Callable[[int, int], None],
) -> Iterator[Made]:
    """`work` of each item, in order. It may use the user's `modules`, which are sent along."""
    context = spark.sparkContext
    with ExitStack() as cleanup:
        sent = context.broadcast(_pickled(work, modules))
        cleanup.callback(sent.destroy)
        results = context.parallelize(items, len(items)).map(partial(_task, VERSION, sent))
        cleanup.callback(results.persist(StorageLevel.DISK_ONLY).unpersist)
        done = context.accumulator(0)
        run_job(
            spark,
            lambda: results.foreach(lambda _: done.add(1)),
            lambda: report(done.value, len(items)),
        )
        report(len(items), len(items))
        try:
            for size, packed in results.toLocalIterator(prefetchPartitions=True):
                yield pickle.loads(pa.decompress(packed, size, "zstd"))
        except EOFError as error:
            raise ConnectionError("the connection to Spark was lost") from error


def _task(version: str, sent: Broadcast[bytes], item: object) -> tuple[int, bytes]:
    require_version(version)
    # Unpickled for each task, for a worker process is used again and a policy may keep state.
    made = pickle.dumps(pickle.loads(sent.value)(item), pickle.HIGHEST_PROTOCOL)
    return len(made), pa.compress(made, "zstd", asbytes=True)


def _pickled(work: object, modules: Iterable[str]) -> bytes:
    with ExitStack() as cleanup:
        for module in _uninstalled(modules):
            cloudpickle.register_pickle_by_value(module)
            cleanup.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return bytes(cloudpickle.dumps(work))
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(
                f"Cannot send a policy to Spark's executors: {error}. Leave that part out with "
                "__getstate__, or run without --engine spark."
            ) from error


def _uninstalled(names: Iterable[str]) -> list[ModuleType]:
    """These modules and those loaded from beside them, unless executors can install them."""
    loaded = {
        name: module
        for name, module in sys.modules.copy().items()
        if "." not in name and name not in OUR_PACKAGES and isinstance(module, ModuleType)
    }
    folders = {_folder(loaded[top]) for name in names if (top := name.partition(".")[0]) in loaded}
    folders = {folder for folder in folders if folder and folder.name not in INSTALLED}
    sent_already = cloudpickle.list_registry_pickle_by_value()
    return [
        module
        for name, module in loaded.items()
        if name == module.__name__ and name not in sent_already and _folder(module) in folders
    ]


def _folder(module: ModuleType) -> Path | None:
    """The entry of `sys.path` that holds a module or package."""
    place = next(iter(vars(module).get("__path__", [])), vars(module).get("__file__"))
    return Path(place).parent if place else None

"""How `simulate` and `browse` mark their files, and write over those alone."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from abkit.errors import InputError
from abkit.files import atomic_together, refuse_foreign
from abkit.tables.columnar import FILE_FORMAT, METADATA_KEY

FIRST_BROWSE_MARK = b"abkit.browse.format"  # in files that 0.2.0 stored


def stamp(command: str) -> dict[str, Any]:
    return {"format": FILE_FORMAT, "written_by": command}


def parquet_stamp(command: str, **contents: Any) -> dict[bytes, str]:
    """A schema's metadata. Readers expect a `spec` among the contents, if only an empty one."""
    return {METADATA_KEY: json.dumps(stamp(command) | contents)}


def writer_of(path: Path) -> object:
    """The command whose stamp the file bears, if any."""
    try:
        if path.suffix == ".json":
            found = json.loads(path.read_bytes())
        elif FIRST_BROWSE_MARK in (metadata := pq.read_schema(path).metadata or {}):
            return "browse"
        else:
            found = json.loads(metadata.get(METADATA_KEY, b"{}"))
    except (OSError, ValueError, RecursionError, pa.ArrowException):
        return None
    return found.get("written_by") if isinstance(found, dict) else None


@contextmanager
def replacing(command: str, paths: dict[str, Path]) -> Iterator[dict[str, Path]]:
    """Scratch paths by the same names. No file is replaced until all are complete."""
    _check(command, paths.values())
    with atomic_together(list(paths.values())) as scratch:
        for path in scratch:
            path.touch()  # so that a read-only folder fails before the work
        yield dict(zip(paths, scratch, strict=True))
        _check(command, paths.values())  # again, for a file may have appeared during a long run


def _check(command: str, paths: Iterable[Path]) -> None:
    for path in paths:
        for folder in filter(os.path.isfile, path.parents):
            raise InputError(f"{folder} is a file, but --out names a folder. Choose another.")
        why = f"{command} did not write it"
        refuse_foreign(path, lambda found: writer_of(found) == command, why, "--out")

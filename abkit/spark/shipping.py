"""Programs and answers as bytes for the executors."""

import io
import pickle
from typing import Any

from pyspark.cloudpickle import Pickler

from abkit.spark.jobs import require_version
from abkit.tables.table import Piece, Table
from abkit.version import VERSION


class _Pickler(Pickler):
    def reducer_override(self, value: object) -> Any:
        """A table travels as its name, columns and first rows. Its other rows are dealt."""
        if not isinstance(value, Table):
            return super().reducer_override(value)  # type: ignore[no-untyped-call]
        state = {key: each for key, each in vars(value).items() if key != "_frame"}
        stub = Piece(value.name, "", [], [], spec=value.pieces[0].spec)
        return object.__new__, (Table,), state | {"pieces": [stub]}


def pack(value: object) -> bytes:
    with io.BytesIO() as file:
        pickle.dump(VERSION, file)
        _Pickler(file, pickle.HIGHEST_PROTOCOL).dump(value)  # type: ignore[no-untyped-call]
        return file.getvalue()


def unpack(packed: bytes) -> Any:
    with io.BytesIO(packed) as file:
        require_version(pickle.load(file))
        return pickle.load(file)

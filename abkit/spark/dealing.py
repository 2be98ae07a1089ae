"""What executors do to rows on their way to shards. Rows travel as Arrow bytes."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from abkit.arrays import Array, Codes
from abkit.engines.ids import NO_ID, has_repeats, key_maker, mixed
from abkit.tables.columnar import frame_piece
from abkit.tables.table import Piece
from abkit.tables.typed import Conversion, Typed

READ_ROWS, DEALT_BYTES = 1 << 17, 1 << 25

# A shard's number, and some of its rows after their place: their table, task and turn.
Parcel = tuple[int, bytes]
PLACE = struct.Struct(">3q")


@dataclass(frozen=True)
class Dealer:
    """One table's way to the shards. A unit's rows go where its id's hash says."""

    number: int
    conversion: Conversion
    unit: str | None
    id_heads: Sequence[pa.Array]  # of each table's unit, so that all make the same keys
    shards: int

    def deal_pieces(self, task: int, pieces: list[Piece]) -> Iterator[Parcel]:
        def converted(piece: Piece) -> Iterator[pa.RecordBatch]:
            source = self.conversion.table.batches(piece, self.conversion.columns, READ_ROWS)
            return self.conversion.batches(piece, source, is_whole=piece.parts[0].rows is None)

        return self._deal(task, (batch for piece in pieces for batch in converted(piece)), True)

    def deal_batches(self, task: int, batches: Iterable[pa.RecordBatch]) -> Iterator[Parcel]:
        """Of the conversion's columns, in their order."""
        conversion = self.conversion
        source = (dict(zip(conversion.columns, b.columns, strict=True)) for b in batches if len(b))
        piece = Piece(conversion.table.name, "", [], [])
        return self._deal(task, conversion.batches(piece, source, is_whole=False), False)

    def deal_ids(self, pieces: list[Piece]) -> Iterator[Parcel]:
        """The units' keys alone, of a table that needs no conversion."""
        assert self.unit
        table, make = self.conversion.table, key_maker(self.id_heads)
        batches = (b for piece in pieces for b in table.batches(piece, [self.unit], READ_ROWS))
        keys = np.concatenate([make(batch[self.unit]) for batch in batches])
        if has_repeats(keys.copy()):
            yield 0, np.zeros(2, np.int64).tobytes()  # one repeat says all that is asked
            return
        keys = keys[keys != NO_ID]
        for shard, rows in self._split(mixed(keys) % self.shards):
            yield shard, keys[rows].tobytes()

    def _deal(
        self, task: int, batches: Iterator[pa.RecordBatch], has_order: bool
    ) -> Iterator[Parcel]:
        make = key_maker(self.id_heads)
        for turn, rows in enumerate(_gathered(batches)):
            # Rows with no unit go by their place, unless a retried task could find them elsewhere.
            slices = np.arange(len(rows)) * self.shards // len(rows)
            owners = (task + slices * has_order) % self.shards
            if self.unit:
                keys = make(rows[self.conversion.names["text", self.unit]])
                owners = np.where(keys == NO_ID, owners, (mixed(keys) % self.shards).astype(int))
            for shard, chosen in self._split(owners):
                yield shard, _packed(PLACE.pack(self.number, task, turn), rows.take(chosen))

    def _split(self, owners: Array) -> Iterator[tuple[int, Codes]]:
        owners = owners.astype(np.min_scalar_type(self.shards))  # NumPy sorts small ones by radix
        order = np.argsort(owners, kind="stable")
        starts = np.searchsorted(owners[order], np.arange(1, self.shards, dtype=owners.dtype))
        return ((shard, rows) for shard, rows in enumerate(np.split(order, starts)) if len(rows))


def ids_repeat(parcels: Iterable[Parcel]) -> list[bool]:
    keys = bytearray().join(keys for _, keys in parcels)
    return [has_repeats(np.frombuffer(keys, np.int64))]


def opened(parcels: Iterable[Parcel], conversions: Sequence[Conversion]) -> list[Typed]:
    """Each table's rows on one shard, in the order that they had in the table."""
    held: list[list[pa.RecordBatch]] = [[] for _ in conversions]
    for packed in sorted((packed for _, packed in parcels), key=PLACE.unpack_from):
        held[PLACE.unpack_from(packed)[0]] += pa.ipc.open_stream(pa.py_buffer(packed)[PLACE.size :])
    return [
        conversion.holding([frame_piece(pa.Table.from_batches(own))] if own else [])
        for conversion, own in zip(conversions, held, strict=True)
    ]


def _gathered(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Few large batches, so that each shard's share of one is worth sending."""
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        if (size := size + batch.nbytes) >= DEALT_BYTES:
            yield pa.concat_batches(held)
            held, size = [], 0
    if held:
        yield pa.concat_batches(held)


def _packed(place: bytes, rows: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, rows.schema, options=options) as writer:
        writer.write_batch(rows)
    return b"".join([place, sink.getvalue()])

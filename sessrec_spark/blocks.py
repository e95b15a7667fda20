"""A DataFrame whose rows are Arrow tables.

Spark reads, shuffles, caches and retries the blocks, and NumPy works inside each. Moving a few
large rows costs a fraction of sorting and windowing tens of millions of small ones.
"""

import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import itemgetter
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession

T = TypeVar("T")
Integers = NDArray[np.int64]

_STORED = "key int, rows binary, tally binary"
_SAMPLES_PER_BLOCK = 64
_ROWS_PER_PARTITION = 200_000
_BYTES_AT_ONCE = 32 * 2**20


@dataclass(frozen=True)
class Block:
    rows: pa.Table
    key: int = 0
    # Counts ride with the data, so a retried task cannot add to them twice.
    tally: Counter[str] = field(default_factory=Counter)


Loader = Callable[[Iterable[pa.RecordBatch]], Iterator[Block]]


@dataclass(frozen=True)
class Blocks:
    """`load` makes blocks of one partition of `frame`; `count` is about how many there are."""

    frame: DataFrame
    load: Loader
    count: int

    @classmethod
    def of(cls, spark: SparkSession, tables: list[pa.Table]) -> "Blocks":
        stored = [_pack(Block(table, key)).to_pylist()[0] for key, table in enumerate(tables)]
        return cls(spark.createDataFrame(pd.DataFrame(stored), _STORED), _unpack, len(tables))

    @classmethod
    def from_frame(cls, frame: DataFrame, count: int) -> "Blocks":
        return cls(frame, lambda batches: map(Block, gathered(map(pa.table, batches))), count)

    def transform(self, change: Callable[[Block], Block]) -> "Blocks":
        load = self.load
        return replace(self, load=lambda batches: map(change, load(batches)))

    def map(self, change: Callable[[pa.Table], pa.Table]) -> "Blocks":
        return self.transform(lambda block: replace(block, rows=change(block.rows)))

    def expand(self, change: Callable[[Block], Iterable[pa.Table]]) -> "Blocks":
        """Make any number of blocks of each, for results too large to build at once."""
        load = self.load
        return replace(
            self, load=lambda batches: (Block(t, b.key) for b in load(batches) for t in change(b))
        )

    def union(self, other: "Blocks") -> "Blocks":
        return Blocks(self._stored().union(other._stored()), _unpack, self.count + other.count)

    def regroup(self, choose_key: Callable[[pa.Table], Integers], count: int) -> "Blocks":
        """Shuffle, so that each block holds all the rows of one key, from 0 to `count` - 1."""
        load = self.load

        def scatter(batches: Iterable[pa.RecordBatch]) -> Iterator[Block]:
            for block in load(batches):
                yield from _pieces(block, choose_key(block.rows), count)

        pieces = replace(self, load=scatter)._stored()
        return Blocks(pieces.repartition(count, "key").sortWithinPartitions("key"), _merge, count)

    def group_by(self, column: str, count: int | None = None) -> "Blocks":
        """Shuffle, so that the rows that agree in `column` share a block."""
        blocks = count or self.count
        if blocks == 1:
            return self.regroup(lambda rows: np.zeros(len(rows), np.int64), 1)
        return self.regroup(lambda rows: _hash(rows[column]) % blocks, blocks)

    def order_by(self, *columns: str) -> "Blocks":
        """Sort, within blocks and across their keys. The first column must hold integers."""
        leading = columns[0]
        bounds = self._bounds(leading) if self.count > 1 else np.empty(0, np.int64)
        ranged = self.regroup(
            lambda rows: np.searchsorted(bounds, rows[leading].to_numpy()), len(bounds) + 1
        )
        return ranged.map(lambda rows: rows.sort_by([(name, "ascending") for name in columns]))

    def gather(self, rows: int) -> "Blocks":
        """The same blocks in fewer partitions, if `rows` in all is little work for so many."""
        partitions = rows // _ROWS_PER_PARTITION + 1
        if partitions >= self.count:
            return self
        return Blocks(self._stored().repartition(partitions, "key"), _unpack, self.count)

    def cache(self, until: ExitStack) -> "Blocks":
        stored = self._stored().persist(StorageLevel.DISK_ONLY)
        until.callback(stored.unpersist)
        return Blocks(stored, _unpack, self.count)

    def summarise(self, summary: Callable[[Block], T]) -> dict[int, T]:
        """One small value for each block of a regrouped set, by key."""
        return dict(self.collect(lambda block: (block.key, summary(block))))

    def collect(self, summary: Callable[[Block], T]) -> list[T]:
        """One small value for each block, in the order of their keys."""

        def pickled(block: Block) -> Iterator[pa.Table]:
            key = pa.array([block.key], pa.int32())
            yield pa.table({"key": key, "value": [pickle.dumps(summary(block))]})

        values = self.to_frame(pickled, "key int, value binary").collect()
        return [pickle.loads(row.value) for row in sorted(values, key=itemgetter("key"))]

    def stream(self) -> Iterator[Block]:
        """The blocks in no set order, with one partition on the driver at a time."""
        for row in self._stored().toLocalIterator():
            stored = row.asDict() | {"rows": bytes(row.rows), "tally": bytes(row.tally)}
            yield from _unpack([pa.RecordBatch.from_pylist([stored])])

    def to_frame(self, tables: Callable[[Block], Iterable[pa.Table]], schema: str) -> DataFrame:
        """An ordinary DataFrame of the rows that `tables` makes of each block."""
        load = self.load

        def emit(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for block in load(batches):
                for table in tables(block):
                    yield from table.to_batches(max_chunksize=65_536)

        return self.frame.mapInArrow(emit, schema)

    def _stored(self) -> DataFrame:
        return self.to_frame(lambda block: [_pack(block)], _STORED)

    def _bounds(self, column: str) -> Integers:
        """Values that cut a column into ranges of like size. No result depends on them."""

        def sample(block: Block) -> Integers:
            values = block.rows[column].to_numpy()
            return values[:: max(len(values) // _SAMPLES_PER_BLOCK, 1)].copy()

        values = np.concatenate([np.empty(0, np.int64), *self.collect(sample)])
        if not len(values):
            return values
        shares = np.arange(1, self.count) / self.count
        return np.unique(np.quantile(values, shares, method="lower"))


def collect_table(frame: DataFrame) -> pa.Table:
    """A small, non-empty DataFrame as one Arrow table, on any version of Spark."""
    return pa.concat_tables(Blocks.from_frame(frame, 1).collect(lambda block: block.rows))


def gathered(pieces: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Fewer and larger tables, since a shuffle cuts each into a piece for every block."""
    held: list[pa.Table] = []
    size = 0
    for piece in pieces:
        held.append(piece)
        size += piece.nbytes
        if size >= _BYTES_AT_ONCE:
            yield pa.concat_tables(held)
            held, size = [], 0
    if held:
        yield pa.concat_tables(held)


def starts(sizes: dict[int, int]) -> dict[int, int]:
    """Where each block begins, if blocks of these sizes are laid end to end by key."""
    keys = sorted(sizes)
    return dict(zip(keys, np.cumsum([0, *map(sizes.get, keys)]).tolist(), strict=False))


def total(tallies: Iterable[Counter[str]]) -> Counter[str]:
    summed: Counter[str] = Counter()
    for tally in tallies:
        summed.update(tally)
    return summed


def _hash(values: pa.ChunkedArray) -> Integers:
    return (pd.util.hash_array(values.to_numpy()) >> np.uint64(1)).astype(np.int64)


def _pieces(block: Block, keys: Integers, count: int) -> Iterator[Block]:
    sizes = np.bincount(keys, minlength=count)
    # Narrow keys get NumPy's radix sort.
    rows = block.rows.take(np.argsort(keys.astype(np.min_scalar_type(count)), kind="stable"))
    tally, start = block.tally, 0
    for key in np.flatnonzero(sizes).tolist() or [0]:
        yield Block(rows.slice(start, sizes[key]), key, tally)
        tally, start = Counter(), start + sizes[key]


def _pack(block: Block) -> pa.Table:
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, block.rows.schema, options=options) as writer:
        writer.write_table(block.rows)
    key = pa.array([block.key], pa.int32())
    # A memoryview would save a copy, but pa.array never releases one.
    rows = pa.array([sink.getvalue().to_pybytes()], pa.binary())
    return pa.table({"key": key, "rows": rows, "tally": [pickle.dumps(block.tally)]})


def _unpack(batches: Iterable[pa.RecordBatch]) -> Iterator[Block]:
    options = pa.ipc.IpcReadOptions(use_threads=False)
    for batch in batches:
        for key, rows, tally in zip(*batch.columns, strict=True):
            table = pa.ipc.open_stream(rows.as_buffer(), options=options).read_all()
            yield Block(table, key.as_py(), pickle.loads(tally.as_py()))


def _merge(batches: Iterable[pa.RecordBatch]) -> Iterator[Block]:
    for key, group in groupby(_unpack(batches), key=lambda piece: piece.key):
        pieces = list(group)
        rows = pa.concat_tables((piece.rows for piece in pieces), promote_options="default")
        yield Block(rows.combine_chunks(), key, total(piece.tally for piece in pieces))

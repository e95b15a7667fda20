"""Blocks on one machine: tasks hand them on as Arrow files in a scratch folder.

A task maps only the files of the block that it works on, so memory follows the size of a block
and not of the input. Every operation runs at once, and its result can be read again and again,
for as long as the driver refers to it.
"""

import pickle
import shutil
import signal
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import cloudpickle
from pyspark.sql import DataFrame, SparkSession

from sessrec_spark.core.signals import on_signal
from sessrec_spark.core.tally import Tally
from sessrec_spark.engine.exchange import (
    Block,
    Exchange,
    Meeting,
    Route,
    Stream,
    Streams,
    merged,
    pieces,
)
from sessrec_spark.engine.shipping import Batches, Task


class _Folder:
    """One operation's files. They are `unused` once this object is gone; tasks hold copies."""

    def __init__(self, parent: Path, unused: list[Path]) -> None:
        self.path = parent / uuid.uuid4().hex
        self.path.mkdir()
        weakref.finalize(self, unused.append, self.path)  # deleting here would swallow a Ctrl-C


@dataclass(frozen=True)
class _Stored:
    """A block on disk: the file, offset and length of each of its pieces."""

    key: int
    tally: Tally
    places: list[tuple[str, int, int]]
    folder: _Folder | None = None  # keeps the files

    def read(self) -> Block:
        rows = merged([Block(_mapped(*place).read_all()) for place in self.places]).rows
        return Block(rows.combine_chunks(), self.key, self.tally)

    def outline(self) -> Block:
        return Block(_mapped(*self.places[0]).schema.empty_table(), self.key, self.tally)


@dataclass(frozen=True)
class _Spooled(Stream[Block]):
    stored: list[_Stored]


class Spool(Exchange):
    def __init__(
        self, spark: SparkSession, cores: int, folder: Path, lasting: Callable[[], Path]
    ) -> None:
        self.spark, self.cores, self._folder, self._lasting = spark, cores, folder, lasting
        self._done = folder / "done"  # a line for each finished task, with the number of all
        self._stop = folder / "stop"  # once it exists, no further task begins
        self._unused: list[Path] = []

    def tasks(self, count: int) -> Stream[int]:
        # A partition for each core: Sail runs all at once, and would spread fewer by itself.
        cores, done, stop = self.cores, self._done, self._stop

        def numbers(batches: Batches) -> Iterator[int]:
            for batch in batches:
                for first in batch["id"].to_pylist():
                    for number in range(first, count, cores):
                        if stop.exists():
                            raise RuntimeError("the job was interrupted")
                        yield number
                        with done.open("a") as marks:
                            marks.write(f"{count}\n")

        return Stream(self.spark.range(0, cores, 1, cores), numbers)

    def hold(self, blocks: Iterable[Block]) -> Stream[Block]:
        folder = _Folder(self._folder, self._unused)
        stored = [one for block in blocks for one in _write(folder.path, [block])]
        return self._reading([replace(one, folder=folder) for one in stored])

    def cache(self, streams: Streams) -> Stream[Block]:
        return self._reading(self._stored(streams))

    def regroup(self, streams: Streams, route: Route, count: int) -> Stream[Block]:
        folder = _Folder(self._folder, self._unused)

        def scatter(blocks: Iterator[Block]) -> Iterator[tuple[int, list[_Stored]]]:
            return ((b.key, _write(folder.path, pieces(b, route, count))) for b in blocks)

        by_key: dict[int, list[_Stored]] = {}
        written = self.collect([stream.then(scatter) for stream in streams])
        for _, stored in sorted(written, key=lambda pair: pair[0]):
            for piece in stored:
                by_key.setdefault(piece.key, []).append(piece)
        return self._reading([_joined(by_key[key], folder) for key in sorted(by_key)])

    def zip(self, sides: Sequence[Streams], count: int) -> Stream[Meeting]:
        stored = [{one.key: one for one in self._stored(streams)} for streams in sides]
        keys = sorted({key for side in stored for key in side})

        def meet(number: int) -> Meeting:
            return [side[keys[number]].read() if keys[number] in side else None for side in stored]

        return self.tasks(len(keys)).then(lambda numbers: map(meet, numbers))

    def look_up(
        self, streams: Streams, route: Route, index: Streams, count: int
    ) -> list[Stream[Iterator[Meeting]]]:
        stored = {one.key: one for one in self._stored(index)}

        def meet(block: Block) -> Iterator[Meeting]:
            for piece in pieces(block, route, count):
                found = stored[piece.key].read() if piece.key in stored else None
                yield [replace(piece, key=block.key), found]

        return [stream.then(lambda blocks: map(meet, blocks)) for stream in streams]

    def outlines(self, streams: Streams) -> list[Block]:
        """The driver knows these of stored blocks, and needs no job."""
        if not all(isinstance(stream, _Spooled) for stream in streams):
            return super().outlines(streams)
        return [one.outline() for one in self._stored(streams)]

    def to_driver(self, streams: Streams) -> Iterator[Block]:
        return (one.read() for one in self._stored(streams))

    def keep(self, stream: Stream[pa.Table], schema: pa.Schema) -> DataFrame:
        (folder := self._lasting() / uuid.uuid4().hex).mkdir()

        def write(table: pa.Table) -> None:
            rows = table.select(schema.names).cast(schema)
            pq.write_table(rows, folder / f"{uuid.uuid4().hex}.parquet")

        write(schema.empty_table())
        self.collect([stream.then(lambda tables: map(write, tables))])
        return self.spark.read.parquet(folder.as_uri())

    def _stored(self, streams: Streams) -> list[_Stored]:
        folder = _Folder(self._folder, self._unused)

        def write(blocks: Iterator[Block]) -> Iterator[_Stored]:
            return (one for block in blocks for one in _write(folder.path, [block]))

        known = [one for stream in streams if isinstance(stream, _Spooled) for one in stream.stored]
        fresh = [stream.then(write) for stream in streams if not isinstance(stream, _Spooled)]
        written = [replace(one, folder=folder) for one in self.collect(fresh)] if fresh else []
        return sorted(known + written, key=lambda one: one.key)

    def _reading(self, stored: list[_Stored]) -> _Spooled:
        blocks = self.tasks(len(stored)).then(lambda numbers: (stored[n].read() for n in numbers))
        return _Spooled(blocks.frame, blocks.load, stored)

    def _portable(self, task: Task) -> Task:
        """A task may hold a model's index, which is too large for a message to the engine."""
        file = self._folder / uuid.uuid4().hex
        file.write_bytes(cloudpickle.dumps(task))
        return lambda batches: pickle.loads(file.read_bytes())(batches)

    @contextmanager
    def _following(self) -> Iterator[None]:
        from sessrec_spark.core import console  # workers import this module, and may lack Rich

        def count() -> tuple[int, int]:
            marks = self._done.read_text().split()
            return len(marks), max(map(int, marks), default=0)

        while self._unused:
            shutil.rmtree(self._unused.pop())
        self._done.write_text("")
        with (
            console.following(count),
            on_signal(signal.SIGINT, self._stop.touch),
            on_signal(signal.SIGTERM, self._stop.touch),
        ):
            yield


def _mapped(file: str, offset: int, length: int) -> pa.RecordBatchReader:
    """No byte is copied, and the map goes with the last array that points into it."""
    with pa.memory_map(file) as mapped:
        mapped.seek(offset)
        return pa.ipc.open_stream(mapped.read_buffer(length))


def _write(folder: Path, blocks: Iterable[Block]) -> list[_Stored]:
    file, stored = str(folder / uuid.uuid4().hex), []
    try:
        with pa.OSFile(file, "wb") as sink:
            for block in blocks:
                start = sink.tell()
                with pa.ipc.new_stream(sink, block.rows.schema) as writer:
                    writer.write_table(block.rows)
                stored.append(_Stored(block.key, block.tally, [(file, start, sink.tell() - start)]))
    except OSError as error:
        raise OSError(error.errno, f"{error}; TMPDIR chooses the folder", str(folder)) from error
    return stored


def _joined(parts: Sequence[_Stored], folder: _Folder) -> _Stored:
    tally = sum((part.tally for part in parts), Tally())
    return _Stored(parts[0].key, tally, [place for part in parts for place in part.places], folder)

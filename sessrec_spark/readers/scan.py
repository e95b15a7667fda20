"""Handing an input to the engine's tasks, as chunks that each know their file and their place.

Where Python reaches the files, we plan byte ranges and row groups, and each task reads its own.
Where only Hadoop does, and for ORC, Spark's readers do the work (see `spark_scan`).
"""

from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby

import pyarrow as pa
from pyspark.sql import DataFrame

from sessrec_spark.core.errors import InputError
from sessrec_spark.engine.session import current
from sessrec_spark.engine.sharing import require_visible
from sessrec_spark.engine.tasks import map_numbers
from sessrec_spark.storage.files import Entry, Storage, changed

COMPRESSION = 6  # how much smaller than its text a compressed file tends to be
_CODECS = {"gz": "gzip", "bz2": "bz2"}
_ENOUGH_BYTES = 4 * 2**20  # of small files that are parsed together


@dataclass(frozen=True)
class Chunk:
    file: int  # its place among the inputs
    start: int  # grows within the file. In Parquet it is the number of the first row
    content: bytes | pa.Table  # whole lines, or rows


ChunkKernel = Callable[[Iterator[Chunk]], Iterable[pa.Table]]


class Scan(ABC):
    """A way to hand an input's chunks to the engine's tasks."""

    @abstractmethod
    def frame(self, kernel: ChunkKernel, schema: pa.Schema) -> DataFrame:
        """Return the rows that `kernel` makes of each task's chunks."""

    def count_rows(self) -> int | None:
        """Count the stored rows, unless the tasks themselves check that none is missed."""
        return None


class InputPart(ABC):
    """A part of an input that a task reads by itself."""

    @abstractmethod
    def chunks(self) -> Iterator[Chunk]: ...


@dataclass
class PlannedScan(Scan):
    """Parts that the driver planned. Those of a task follow each other in the input."""

    tasks: Sequence[Sequence[InputPart]]

    def frame(self, kernel: ChunkKernel, schema: pa.Schema) -> DataFrame:
        def read(number: int) -> Iterable[pa.Table]:
            return kernel(chunk for part in self.tasks[number] for chunk in part.chunks())

        return map_numbers(len(self.tasks), read, schema)


def plan_scan(files: Sequence[Entry], parts: Iterable[tuple[InputPart, int]]) -> Scan:
    """Deal parts out to tasks by their sizes, so that a thousand small files cost what one does."""
    engine, room = current(), 0
    require_visible(files)
    tasks: list[list[InputPart]] = []
    for part, size in parts:
        if size > room or not tasks:
            tasks.append([])
            room = engine.block_bytes
        tasks[-1].append(part)
        room -= size
    return PlannedScan(tasks)


def joined(chunks: Iterator[Chunk], layout: Callable[[int], object]) -> Iterator[Chunk]:
    """Join small neighbours whose files have one `layout`, in the place of the first."""

    def key(chunk: Chunk) -> object:
        return layout(chunk.file), getattr(chunk.content, "schema", None)

    for _, alike in groupby(chunks, key):
        held, size = [], 0
        for chunk in alike:
            held.append(chunk)
            content = chunk.content
            size += len(content) if isinstance(content, bytes) else content.get_total_buffer_size()
            if size >= _ENOUGH_BYTES:
                yield _as_one(held)
                held, size = [], 0
        if held:
            yield _as_one(held)


def _as_one(chunks: list[Chunk]) -> Chunk:
    first, parts = chunks[0], [chunk.content for chunk in chunks]
    if isinstance(first.content, pa.Table):
        return replace(first, content=pa.concat_tables(parts))
    ended = (part if part.endswith(b"\n") else part + b"\n" for part in parts)
    return replace(first, content=b"".join(part.removeprefix(BOM_UTF8) for part in ended))


def codec_of(file: Entry) -> str | None:
    return _CODECS.get(file.name.rpartition(".")[2].lower())


@contextmanager
def reading(storage: Storage, file: Entry, *, in_task: bool = False) -> Iterator[pa.NativeFile]:
    """Open a file, unpacked if its name ends in .gz or .bz2. Damage becomes an `InputError`.

    A task checks that the file still has the size by which its parts were planned.
    """
    with storage.open(file.location) as raw:
        if in_task and raw.size() != file.size:
            raise changed(file)
        try:
            yield pa.input_stream(raw, compression=codec_of(file)) if codec_of(file) else raw
        except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise damaged(file, str(error)) from error


def damaged(file: Entry, cause: str) -> InputError:
    problem = f"the file is truncated, damaged or in another format ({cause[:200].strip(' .')})"
    return InputError(problem, "Copy, download or write it again", file.path)

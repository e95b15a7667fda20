"""Reading files in order: as chunks that each know their file, and their place in it.

Where Python reaches the files, we plan byte ranges and row groups, and each task reads its own.
Where only Hadoop does, and for ORC, Spark's readers do the work and we check the order.
"""

import pickle
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Protocol

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame

from sessrec_spark.core.errors import InputError
from sessrec_spark.engine.exchange import Stream
from sessrec_spark.engine.tasks import map_numbers
from sessrec_spark.readers.expansion import check_row_group
from sessrec_spark.storage.files import Entry, Storage, changed

if TYPE_CHECKING:
    from sessrec_spark.engine.session import Engine

COMPRESSION = 6  # how much smaller than its text a compressed file tends to be
_CODECS = {"gz": "gzip", "bz2": "bz2"}
_LINE_END = re.compile(rb"\n|\r(?=[^\n])")
_LONGEST_LINE = 2**26
_MAX_WHOLE = 32 * 2**20  # bytes of a compressed file that is parsed at once, or 8 times its size


@dataclass(frozen=True)
class Chunk:
    file: int  # its place among the inputs
    start: int  # grows within the file. In Parquet it is the number of the first row
    content: bytes | pa.Table  # whole lines, or rows


ChunkKernel = Callable[[Iterator[Chunk]], Iterable[pa.Table]]


class Scan(ABC):
    """A way to hand an input's chunks to the engine's tasks."""

    has_no_gaps = False  # whether each chunk of a task follows the one before it in the input

    @abstractmethod
    def frame(self, kernel: ChunkKernel, schema: pa.Schema) -> DataFrame:
        """Return the rows that `kernel` makes of each task's chunks."""

    # TEMPORARY: these two let the block engine read a scan. They go with `Source.read`.
    count = 2

    @property
    def streams(self) -> list[Stream[Iterator[Chunk]]]:
        def pack(chunks: Iterator[Chunk]) -> Iterator[pa.Table]:
            return (pa.table({"chunk": [pickle.dumps(chunk)]}) for chunk in chunks)

        def unpack(batches: Iterable[pa.RecordBatch]) -> Iterator[Iterator[Chunk]]:
            yield (pickle.loads(one.as_py()) for batch in batches for one in batch[0])

        return [Stream(self.frame(pack, pa.schema({"chunk": pa.binary()})), unpack)]


class FilePart(Protocol):
    """A part of an input that a task reads by itself."""

    def chunks(self) -> Iterator[Chunk]: ...


@dataclass
class PlannedScan(Scan):
    """Parts that the driver planned, in the order of the input, and dealt out to tasks."""

    tasks: Sequence[Sequence[FilePart]]
    has_no_gaps = True

    def frame(self, kernel: ChunkKernel, schema: pa.Schema) -> DataFrame:
        def read(number: int) -> Iterable[pa.Table]:
            return kernel(chunk for part in self.tasks[number] for chunk in part.chunks())

        return map_numbers(len(self.tasks), read, schema)


@dataclass(frozen=True)
class Footer:
    """What a Parquet or ORC file says of itself."""

    schema: pa.Schema
    groups: list[tuple[int, int]]  # the rows of each row group, and its bytes once decoded

    @property
    def rows(self) -> int:
        return sum(rows for rows, _ in self.groups)


@dataclass(frozen=True)
class _Range:
    file: int
    entry: Entry
    start: int
    stop: int
    size: int


@dataclass(frozen=True)
class _Part:
    range: _Range
    read: Callable[[_Range], Iterator[Chunk]]

    def chunks(self) -> Iterator[Chunk]:
        return self.read(self.range)


def codec_of(file: Entry) -> str | None:
    return _CODECS.get(file.name.rpartition(".")[2].lower())


def text_bytes(file: Entry) -> int:
    """About how much text the file holds."""
    return file.size * (COMPRESSION if codec_of(file) else 1)


@contextmanager
def reading(storage: Storage, file: Entry) -> Iterator[pa.NativeFile]:
    """The file's bytes, unpacked if it ends in .gz or .bz2. Damage becomes an `InputError`."""
    with storage.open(file.location) as raw:
        try:
            yield pa.input_stream(raw, compression=codec_of(file)) if codec_of(file) else raw
        except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise damaged(file, str(error)) from error


def damaged(file: Entry, cause: str) -> InputError:
    problem = f"the file is truncated, damaged or in another format ({cause[:200].strip(' .')})"
    return InputError(problem, "Copy, download or write it again", file.path)


def read_footer(storage: Storage, file: Entry, kind: str) -> Footer:
    with reading(storage, file) as stream:
        if kind == "orc":
            from pyarrow.orc import ORCFile

            orc = ORCFile(stream)
            return Footer(orc.schema, [(orc.nrows, file.size * COMPRESSION)])
        parquet = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us")
        schema = in_millis = parquet.schema_arrow.remove_metadata()
        if any(column.physical_type == "INT96" for column in parquet.schema):
            in_millis = pq.ParquetFile(stream, coerce_int96_timestamp_unit="ms").schema_arrow
    groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
    sizes = [(group.num_rows, _decoded_bytes(group)) for group in groups]
    return Footer(_with_instants(schema, in_millis.remove_metadata()), sizes)


@lru_cache(maxsize=16)  # so that files which are alike share one schema, also when it is shipped
def _with_instants(schema: pa.Schema, in_millis: pa.Schema) -> pa.Schema:
    """Mark INT96 times as the instants that they are. The two schemas differ in those alone."""
    return pa.schema(map(_as_instants, schema, in_millis))


def _as_instants(field: pa.Field, in_millis: pa.Field) -> pa.Field:
    kind = field.type
    if kind == in_millis.type or pa.types.is_map(kind):  # no column is read from a map
        return field
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(map(_as_instants, kind, in_millis.type)))
    if pa.types.is_timestamp(kind):
        return field.with_type(pa.timestamp("us", "UTC"))
    return field.with_type(pa.list_(_as_instants(kind.value_field, in_millis.type.value_field)))


def scan_text(engine: "Engine", files: Sequence[Entry], *, whole: bool = False) -> Scan:
    """Chunks of whole lines, or with `whole` a chunk for each file."""
    for file in files:
        if whole and codec_of(file):
            _require_small(engine.storage, file)
    if not all(engine.storage.is_direct(file.location) for file in files):
        from sessrec_spark.readers.spark_scan import scan_text

        return scan_text(engine, files, whole=whole)
    step, ranges = engine.block_bytes, []
    for number, file in enumerate(files):
        cuts = [*range(0, file.size, file.size if whole or codec_of(file) else step), file.size]
        ranges += [
            _Range(number, file, start, stop, text_bytes(file) * (stop - start) // file.size)
            for start, stop in pairwise(cuts)
        ]
    return _scan(engine, ranges, lambda part: _read_lines(part, None if whole else step))


def _require_small(storage: Storage, file: Entry) -> None:
    limit = max(_MAX_WHOLE, 8 * file.size)
    with reading(storage, file) as stream:
        if len(stream.read(limit + 1)) > limit:
            problem = f"it is parsed whole, and unpacks to more than the limit of {limit:,} bytes"
            raise InputError(problem, "Unpack it, or write one record per line", file.path)


def scan_rows(
    engine: "Engine",
    files: Sequence[Entry],
    footers: Sequence[Footer],
    columns: Sequence[list[str]],
    kind: str,
) -> Scan:
    """Chunks of each Parquet or ORC file's `columns`."""
    if kind == "orc" or not all(engine.storage.is_direct(file.location) for file in files):
        from sessrec_spark.readers.spark_scan import scan_rows

        return scan_rows(engine, files, footers, columns, kind)
    step = engine.block_bytes
    ranges = [
        _Range(number, file, group, group + 1, size)
        for number, (file, footer) in enumerate(zip(files, footers, strict=True))
        for group, (rows, size) in enumerate(footer.groups)
        if rows
    ]
    return _scan(engine, ranges, lambda p: _read_group(p, footers[p.file], columns[p.file], step))


def _scan(
    engine: "Engine", ranges: list[_Range], read: Callable[[_Range], Iterator[Chunk]]
) -> Scan:
    """Small files share a task, so that a thousand of them cost what one does."""
    tasks: list[list[_Range]] = []
    room = 0
    for part in ranges:
        if part.size > room:
            tasks.append([])
            room = engine.block_bytes
        tasks[-1].append(part)
        room -= part.size
    engine.require_visible(list(dict.fromkeys(part.entry for part in ranges)))
    scan = PlannedScan([[_Part(part, read) for part in task] for task in tasks])
    scan.count = sum(part.size for part in ranges) // engine.block_bytes + 1
    return scan


def _read_lines(part: _Range, step: int | None) -> Iterator[Chunk]:
    with reading(Storage(), part.entry) as stream:
        if step is None:
            yield Chunk(part.file, 0, stream.read())
        elif codec_of(part.entry):
            yield from _unpacked_lines(part, stream, step)
        else:
            if stream.size() != part.entry.size:
                raise changed(part.entry)
            start, stop = (_line_start(stream, at, part.entry) for at in (part.start, part.stop))
            yield Chunk(part.file, start, stream.read_at(stop - start, start))


def _line_start(stream: pa.NativeFile, at: int, file: Entry) -> int:
    """Where the first line begins that does not begin before `at`."""
    for size in (2**12, 2**20, _LONGEST_LINE) if at else ():
        if found := _LINE_END.search(window := stream.read_at(size, at - 1)):
            return at - 1 + found.end()
        if len(window) < size:
            return file.size
    if at:
        raise _too_long(file)
    return 0


def _unpacked_lines(part: _Range, stream: pa.NativeFile, step: int) -> Iterator[Chunk]:
    start, held = 0, b""
    while more := stream.read(step):
        held += more
        end = max(held.rfind(b"\n"), held.rfind(b"\r", 0, -1)) + 1
        if len(held) - end > _LONGEST_LINE:
            raise _too_long(part.entry)
        yield Chunk(part.file, start, held[:end])
        start, held = start + end, held[end:]
    yield Chunk(part.file, start, held)


def _too_long(file: Entry) -> InputError:
    problem = f"a line is longer than {_LONGEST_LINE:,} bytes"
    return InputError(problem, "Write one record per line", file.path)


def _read_group(part: _Range, footer: Footer, columns: list[str], step: int) -> Iterator[Chunk]:
    rows, size = footer.groups[part.start]
    start = first = sum(rows for rows, _ in footer.groups[: part.start])
    schema = pa.schema(map(footer.schema.field, columns))
    with reading(Storage(), part.entry) as stream:
        if stream.size() != part.entry.size:
            raise changed(part.entry)
        parquet = pq.ParquetFile(
            stream,
            coerce_int96_timestamp_unit="us",
            pre_buffer=False,
            page_checksum_verification=True,
        )
        if part.start >= parquet.num_row_groups:
            raise changed(part.entry)
        size += check_row_group(stream, parquet.metadata, part.start, columns, part.entry.path)
        at_once = -(-rows // (size // (2 * step) + 1))
        for batch in parquet.iter_batches(at_once, [part.start], columns, use_threads=False):
            table = pa.Table.from_batches([batch]).select(columns)
            yield Chunk(part.file, start, table if table.schema == schema else table.cast(schema))
            start += len(batch)
    if start - first != rows:
        raise damaged(part.entry, f"its footer counts {rows:,} rows where {start - first:,} are")


def _decoded_bytes(group: pq.RowGroupMetaData) -> int:
    columns = map(group.column, range(group.num_columns))
    return sum(max(column.total_uncompressed_size, 8 * column.num_values) for column in columns)

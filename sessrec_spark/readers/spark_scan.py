"""Files and tables that only Spark's own readers reach."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, DataFrameReader
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from sessrec_spark.core import ragged
from sessrec_spark.core.errors import InputError
from sessrec_spark.core.spelling import setting
from sessrec_spark.engine.tasks import gathered, map_partitions, union
from sessrec_spark.readers.scan import Chunk, ChunkKernel, Footer, Scan, codec_of, damaged, reading
from sessrec_spark.storage.files import Entry, spark_path

if TYPE_CHECKING:
    from sessrec_spark.engine.session import Engine

_FILE, _BLOCK, _ROW = "_file", "_block", "_row"
_READ_FAILURE = re.compile(r"FAILED_READ_FILE|while reading file|not read footer|CANNOT_READ_FILE")


def read_catalog(engine: "Engine", name: str) -> DataFrame:
    try:
        frame = engine.spark.table(name)
        _ = frame.schema  # Connect looks the name up only now
    except AnalysisException as error:
        remedy = "Check the name, and that Spark is set up for your catalog"
        raise InputError("there is no such table", remedy, name) from error
    return frame


def scan_text(engine: "Engine", files: Sequence[Entry], *, whole: bool) -> Scan:
    for file in (file for file in files if codec_of(file) == "bz2"):
        # Spark reads bzip2 block by block, and does not notice that the last ones are gone.
        with reading(engine.storage, file) as stream:
            while stream.read(2**24):
                pass
    reader = _reader(engine, files).option("wholetext", whole)
    lines = reader.text(_paths(files)).select(
        F.col("value").cast("binary").alias("line"), *_origin(F.monotonically_increasing_id())
    )

    def chunk(file: int, block: int, first: int, rows: pa.Table) -> Chunk:
        text = b"".join(line + b"\n" for line in rows["line"].to_pylist())
        return Chunk(file, (block << 4) + first, text)  # a packed byte holds under 16 lines

    return SparkScan([lines], files, chunk)


def scan_rows(
    engine: "Engine",
    files: Sequence[Entry],
    footers: Sequence[Footer],
    columns: Sequence[list[str]],
    kind: str,
) -> Scan:
    if kind == "orc" and engine.name == "sail":
        raise InputError(
            "Sail does not read ORC", f"Use {setting('engine', 'spark')}", files[0].path
        )

    def chunk(file: int, block: int, first: int, rows: pa.Table) -> Chunk:
        start = rows[_ROW][0].as_py() if kind == "parquet" else (block << 4) + first
        schema = pa.schema(map(footers[file].schema.field, columns[file]))
        return Chunk(file, start, rows.select(columns[file]).cast(schema))

    frames = []
    # Spark takes one file's schema for all, so files that differ are read apart.
    for schema in {str(footer.schema): footer.schema for footer in footers}.values():
        own = [at for at, footer in enumerate(footers) if footer.schema == schema]
        reader = _reader(engine, files).format(kind)
        if any(map(_has_float16, schema)):
            # Spark 3 cannot even read such a file's footer.
            names = schema.names if engine.spark.version.startswith("3.") else columns[own[0]]
            reader = reader.schema(_without_float16(schema, names, files[own[0]]))
        frame = reader.load(_paths([files[at] for at in own]))
        wanted = [_column(engine, schema.field(name), kind) for name in columns[own[0]]]
        row = F.col("_metadata.row_index") if kind == "parquet" else F.monotonically_increasing_id()
        frames.append(frame.select(*wanted, *_origin(row)))
    return SparkScan(frames, files, chunk)


def _has_float16(field: pa.Field) -> bool:
    return "halffloat" in str(field.type)


def _without_float16(schema: pa.Schema, columns: list[str], file: Entry) -> StructType:
    """Spark lacks that type, and refuses the whole file unless it is told the columns to read."""
    fields = list(map(schema.field, columns))
    for field in filter(_has_float16, fields):
        problem = f"{field.name} is float16, which Spark cannot read from this file system"
        raise InputError(problem, "Save it as float32, or to a local path or s3://", file.path)
    in_nanos = [field.with_type(pa.int64()) if _is_nanos(field) else field for field in fields]
    return from_arrow_schema(pa.schema(in_nanos), prefer_timestamp_ntz=True)


def _is_nanos(field: pa.Field) -> bool:
    return getattr(field.type, "unit", None) == "ns"


def column_named(name: str) -> Column:
    """The column of exactly that name, whatever dots or spaces it has."""
    return F.col(f"`{name.replace('`', '``')}`")


def _column(engine: "Engine", field: pa.Field, kind: str) -> Column:
    values = column_named(field.name)
    if kind == "orc" and "timestamp" in str(field.type) and engine.name == "spark":
        # ORC's times have no zone, and Spark would give them Java's.
        zone = engine.spark._jvm.java.util.TimeZone.getDefault().getID()  # type: ignore[union-attr]
        values = _on_the_clock(values, field.type, zone)
    return values.alias(field.name)


def _on_the_clock(values: Column, kind: pa.DataType, zone: str) -> Column:
    """Return each time that has no zone as a clock in `zone` shows it, in lists and structs too."""
    if pa.types.is_list(kind):
        return F.transform(values, lambda value: _on_the_clock(value, kind.value_type, zone))
    if pa.types.is_struct(kind):
        fields = (_on_the_clock(values[one.name], one.type, zone).alias(one.name) for one in kind)
        return F.when(values.isNotNull(), F.struct(*fields))
    is_local = pa.types.is_timestamp(kind) and kind.tz is None
    return F.from_utc_timestamp(values, zone) if is_local else values


def _reader(engine: "Engine", files: Sequence[Entry]) -> DataFrameReader:
    """A reader that fails on a damaged or vanished file, whatever the session's settings."""
    for file in files:
        if file.name.startswith(("_", ".")) or ":" in file.name:
            problem = "Spark cannot read a name that starts with '_' or '.', or holds ':'"
            raise InputError(problem, "Rename the file", file.path)
    engine.cleanup.enter_context(_explaining_failures(files))
    reader = engine.spark.read.option("parquet.page.verify-checksum.enabled", True)
    return reader.options(ignoreCorruptFiles=False, ignoreMissingFiles=False)


def literal(location: str) -> str:
    """A full path as Spark's readers must be given it, since they take it for a glob."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", spark_path(location))


def _paths(files: Sequence[Entry]) -> list[str]:
    return [literal(file.location) for file in files]


def _origin(row: Column) -> list[Column]:
    path, block = F.col("_metadata.file_path"), F.col("_metadata.file_block_start")
    return [path.alias(_FILE), block.alias(_BLOCK), row.alias(_ROW)]


@dataclass
class SparkScan(Scan):
    """Rows from Spark's readers, each with its origin."""

    frames: list[DataFrame]
    files: Sequence[Entry]
    chunk: Callable[[int, int, int, pa.Table], Chunk]

    def frame(self, kernel: ChunkKernel, schema: pa.Schema) -> DataFrame:
        read = partial(_in_order, self.files, self.chunk)
        return union(
            [map_partitions(one, lambda t: kernel(read(t)), schema) for one in self.frames]
        )


def _in_order(
    files: Sequence[Entry],
    chunk: Callable[[int, int, int, pa.Table], Chunk],
    tables: Iterator[pa.Table],
) -> Iterator[Chunk]:
    """`chunk` gets a file, the offset of one of Spark's blocks, the rows before, and some rows."""
    numbers = {_place(file.location): number for number, file in enumerate(files)}
    seen = set()
    for origin, pieces in groupby(_by_origin(tables), key=lambda pair: pair[0]):
        first, base = 0, None
        for rows in gathered((piece for _, piece in pieces), 2**25):
            ids = rows[_ROW].to_numpy()
            base = ids[0] if base is None else base
            if origin in seen or (ids != base + first + np.arange(len(ids))).any():
                raise AssertionError("the engine did not hand a file's rows over in order")
            yield chunk(numbers[_place(unquote(origin[0]))], origin[1], first, rows)
            first += len(rows)
        seen.add(origin)


def _place(location: str) -> str:
    """What Spark's and Hadoop's spellings of one file have in common."""
    return re.sub(r"^[\w+.-]+:/*", "", location).lstrip("/")


def _by_origin(tables: Iterator[pa.Table]) -> Iterator[tuple[tuple[str, int], pa.Table]]:
    for batch in filter(len, tables):
        files, blocks = batch[_FILE], batch[_BLOCK]
        is_first = ragged.changes(blocks.to_numpy())
        is_first[1:] |= ragged.as_mask(pc.not_equal(files[1:], files[:-1]))
        rows = batch.drop_columns([_FILE, _BLOCK])
        for start, size in zip(np.flatnonzero(is_first), ragged.run_sizes(is_first), strict=True):
            yield (files[start].as_py(), blocks[start].as_py()), rows.slice(start, size)


@contextmanager
def _explaining_failures(files: Sequence[Entry]) -> Iterator[None]:
    """Turn Spark's failure to read one of `files`, in the jobs inside, into an InputError."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        message = unquote(str(error))
        named = [file for file in files if _place(file.location) in message]
        if "java.io.EOFException" in message and not named:
            named = [file for file in files if codec_of(file)]
        elif not _READ_FAILURE.search(message):
            raise
        if not named:
            raise
        causes = re.findall(r"Caused by: [\w.$]+: (.*)", message) or ["it ends early"]
        raise damaged(max(named, key=lambda file: len(file.location)), causes[-1]) from error

"""A log as Spark reads it: a DataFrame of raw rows, and a way to split each file's rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sessrec_spark import ragged
from sessrec_spark import schema as col
from sessrec_spark.errors import InputError
from sessrec_spark.log_format import LogFormat
from sessrec_spark.logs.headers import recognise
from sessrec_spark.logs.json_lines import JsonLines
from sessrec_spark.storage.delimited import Delimited
from sessrec_spark.storage.filesystem import Entry, Storage
from sessrec_spark.storage.inputs import (
    COMPRESSION,
    list_files,
    literal,
    orc_wall_clock,
    read_catalog,
    read_columnar,
    strict_reader,
    text_bytes,
)
from sessrec_spark.storage.records import Records
from sessrec_spark.storage.text import MAX_LINE_BYTES, find_columns, read_head

FILE = "_file"
BLOCK_START = "_block_start"
LINE = "_line"

_BYTES_PER_CLICK = 45  # as text

Splitter = Callable[[pa.Table], Records]


@dataclass(frozen=True)
class Source:
    frame: DataFrame  # FILE, BLOCK_START, and the raw columns
    files: list[Entry]  # none for a catalog table
    names: list[str]
    splitters: list[Splitter]  # one for each name
    heads: list[pa.Table]  # the first lines of each text file
    text_bytes: int  # an estimate, which only sizes the blocks


def open_source(
    spark: SparkSession, storage: Storage, paths: Sequence[str], log: LogFormat
) -> Source:
    if log.format == "table":
        return _catalog_table(spark, paths, log)
    files = list_files(storage, paths)
    names = [file.path for file in files]
    if log.format in ("parquet", "orc"):
        frame = read_columnar(spark, storage, paths, files, log.format)
        columns = _typed_columns(frame, log, names[0])
        kinds: list[pa.DataType | None] = [None] * len(files)
        given = frame.select(columns[col.TIME]).schema[0].dataType
        if log.format == "orc" and given == T.TimestampType():
            columns[col.TIME] = orc_wall_clock(spark, columns[col.TIME]).alias(col.TIME)
            kinds = [pa.timestamp("us")] * len(files)
        elif log.format == "parquet" and given == T.LongType():
            kinds = [_timestamp_type(storage, file, log) for file in files]
        splitters: list[Splitter] = [partial(_typed_records, time_type=kind) for kind in kinds]
        size = sum(file.size for file in files) * COMPRESSION
        rows = frame.select(*_origin(files), *columns.values())
        return Source(rows, files, names, splitters, [], size)
    heads = [read_head(storage, file) for file in files]
    layouts = [
        JsonLines(log) if log.format == "jsonl" else recognise(head, log, file.path)
        for head, file in zip(heads, files, strict=True)
    ]
    lines = strict_reader(spark).text([literal(file.path) for file in files])
    return Source(
        lines.select(*_origin(files), F.col("value").cast("binary").alias(LINE)),
        files,
        names,
        [partial(_text_records, layout=layout) for layout in layouts],
        [pa.table({LINE: pa.array(head, pa.binary())}) for head in heads],
        text_bytes(files),
    )


def _origin(files: Sequence[Entry]) -> list[Column]:
    # A path on every row is costly to carry, and needless with one file.
    path = F.col("_metadata.file_path") if len(files) > 1 else F.lit("")
    return [path.alias(FILE), F.col("_metadata.file_block_start").alias(BLOCK_START)]


def _text_records(rows: pa.Table, layout: Delimited | JsonLines) -> Records:
    lines = ragged.whole(rows[LINE]).cast(pa.binary())
    is_long = ragged.as_mask(pc.greater(pc.binary_length(lines), MAX_LINE_BYTES))
    records = layout.split(pc.if_else(is_long, b"?", lines) if is_long.any() else lines)
    later, records.faults = records.faults, []
    problem = f"the line is longer than the limit of {MAX_LINE_BYTES:,} bytes"
    records.reject(is_long[records.line], lambda _: problem, "Write one record per line")
    records.faults += later
    return records


def _typed_records(rows: pa.Table, time_type: pa.DataType | None = None) -> Records:
    fields = {name: ragged.whole(rows[name]) for name in rows.column_names}
    if time_type is not None:
        fields[col.TIME] = fields[col.TIME].cast(time_type)
    return Records(fields, np.arange(len(rows)))


def _timestamp_type(storage: Storage, file: Entry, log: LogFormat) -> pa.DataType | None:
    """If one file has nanoseconds, Spark gives all times as bare numbers, each in its own unit."""
    with storage.open(file.path) as stream:
        schema = pq.read_schema(stream)
    position = find_columns(schema.names, log.wanted, file.path).get(col.TIME)
    kind = None if position is None else schema.field(position).type
    return kind if kind and pa.types.is_timestamp(kind) else None


def _catalog_table(spark: SparkSession, names: Sequence[str], log: LogFormat) -> Source:
    if len(names) != 1:
        raise InputError("a log is one catalog table", "Join them in a view", ", ".join(names))
    table = read_catalog(spark, names[0])
    origin = F.lit("").alias(FILE), F.lit(0).alias(BLOCK_START)
    frame = table.select(*origin, *_typed_columns(table, log, names[0]).values())
    return Source(frame, [], list(names), [_typed_records], [], table.count() * _BYTES_PER_CLICK)


def _typed_columns(frame: DataFrame, log: LogFormat, path: str) -> dict[str, Column]:
    available = _leaves(frame.schema)
    positions = find_columns([name for name, _, _ in available], log.wanted, path)
    columns = {}
    for column, spellings in log.wanted.items():
        if column not in positions:
            problem = f"there is no column {spellings[0]} among {', '.join(frame.columns)}"
            raise InputError(problem, "Name yours in the protocol's [reader] table", path)
        name, values, kind = available[positions[column]]
        if isinstance(kind, T.FloatType | T.ArrayType | T.MapType):
            problem = f"{name} is {kind.simpleString()}, which cannot hold an exact id or time"
            raise InputError(problem, "Write it again from the source, as integers or text", path)
        exact = values.cast("string") if isinstance(kind, T.DecimalType) else values
        columns[column] = exact.alias(column)
    return columns


def _leaves(
    struct: T.StructType, above: tuple[str, ...] = ()
) -> list[tuple[str, Column, T.DataType]]:
    """Every column by its dotted name, those inside structs too."""
    leaves = []
    for field in struct.fields:
        path = (*above, field.name)
        if isinstance(field.dataType, T.StructType):
            leaves += _leaves(field.dataType, path)
        else:
            reference = ".".join(f"`{name.replace('`', '``')}`" for name in path)
            leaves.append((".".join(path), F.col(reference), field.dataType))
    return leaves

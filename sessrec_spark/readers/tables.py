"""An open table, and how Spark and pandas DataFrames and Arrow tables become one."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from inspect import signature
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql.pandas.types import to_arrow_type

from sessrec_spark.core import ragged
from sessrec_spark.core.errors import InputError
from sessrec_spark.engine.session import current
from sessrec_spark.engine.tasks import SentRows, gathered, map_partitions, send_tables
from sessrec_spark.readers.listing import Listing
from sessrec_spark.readers.records import Records
from sessrec_spark.readers.scan import Chunk, ChunkKernel, PlannedScan, Scan
from sessrec_spark.readers.sources import Source
from sessrec_spark.readers.spark_scan import column_named
from sessrec_spark.readers.text import Wanted, find_columns

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from sessrec_spark.engine.session import Engine

Columns = Mapping[str, str]  # for each role, the name of its column
Path = tuple[str, ...]  # a column, and the way down through its structs


@dataclass(frozen=True)
class Table:
    """An open input, before its columns are chosen."""

    path: str
    format: str
    schema: pa.Schema  # with dotted names for the fields of structs; text files have bytes
    select: Callable[[Columns], Source]
    listing: Listing = field(default_factory=Listing)
    is_numbered: bool = False  # whether `Records` give each row's number, as a keyless table needs
    separator: str = ""
    is_reordered: bool = False  # a pandas frame whose index numbers its rows in another order
    uneven: frozenset[str] = frozenset()  # columns of no one type, or that a file lacks

    @property
    def is_text(self) -> bool:
        return self.format in ("CSV", "JSON Lines", "JSON", "TREC")

    def find(self, wanted: Wanted) -> dict[str, str]:
        """The column for each wanted role that the table has."""
        names = self.schema.names
        return {role: names[at] for role, at in find_columns(names, wanted, self.path).items()}

    def type_of(self, column: str) -> pa.DataType:
        return self.schema.field(column).type


@dataclass(frozen=True)
class TypedRows:
    """Picks the fields of one file's chunks."""

    paths: dict[str, Path]
    types: dict[str, pa.DataType] = field(default_factory=dict)  # of roles that other files widen

    def __call__(self, rows: pa.Table) -> Records:
        fields = {}
        for role, (column, *inside) in self.paths.items():
            values = ragged.whole(rows[column])
            values = pc.struct_field(values, inside) if inside else values
            fields[role] = _cast(values, self.types.get(role) or usual_type(values.type))

        def as_written() -> pa.Array:
            cells = zip(*map(_shown, rows.columns), strict=True)
            shown = (str(dict(zip(rows.column_names, row, strict=True))) for row in cells)
            return pa.array([row.encode() for row in shown], pa.binary())

        return Records(fields, np.arange(len(rows)), as_written, len(rows))


def _cast(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Arrow would take a UUID's bytes for text, alone or in a list."""

    def spelt(value: Any) -> Any:
        return list(map(spelt, value)) if isinstance(value, list) else value and str(value)

    if getattr(values.type, "value_type", values.type) == pa.uuid():
        return pa.array(map(spelt, values.to_pylist()), kind)
    return values.cast(kind)


def _shown(column: pa.ChunkedArray) -> list[Any]:
    """Python cannot hold every time that Arrow can, so times are shown as text."""
    return (column.cast(pa.string()) if pa.types.is_temporal(column.type) else column).to_pylist()


def usual_type(kind: pa.DataType) -> pa.DataType:
    """The plainest type that holds the same values."""
    if pa.types.is_dictionary(kind):
        return usual_type(kind.value_type)
    if hasattr(kind, "value_field"):
        return pa.list_(usual_type(kind.value_type))
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind) or pa.types.is_decimal(kind):
        return pa.string()
    if kind == pa.uuid():
        return pa.string()
    return {pa.float16(): pa.float32(), pa.large_binary(): pa.binary()}.get(kind, kind)


def open_object(engine: "Engine", data: Any, name: str) -> Table:
    """A Spark or pandas DataFrame, or an Arrow table. Messages call it `name`."""
    if hasattr(data, "sparkSession") and not isinstance(data, pd.DataFrame):
        return open_frame(engine, data, name, "DataFrame")
    is_pandas = isinstance(data, pd.DataFrame)
    try:
        rows, unfit = _from_pandas(data) if is_pandas else (pa.table(data), {})
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        remedy = "Give a path, a Spark or pandas DataFrame, or an Arrow table"
        raise InputError(f"this {type(data).__name__} is no table", remedy, name) from error

    def blocks(columns: list[str]) -> Scan:
        for column in unfit.keys() & columns:
            problem = f"the column {column} has no one type ({unfit[column]})"
            raise InputError(problem, "Convert it, as with .astype(str)", name)
        return _sent([rows.select(columns)])

    kind = "pandas DataFrame" if is_pandas else "Arrow table"
    table = _of_blocks(blocks, rows.schema, name, kind, "row")
    is_reordered = is_pandas and _is_reordered(data.index)
    return replace(table, is_reordered=is_reordered, uneven=frozenset(unfit))


def _is_reordered(index: pd.Index) -> bool:
    return index.dtype.kind in "iu" and index.is_unique and not index.is_monotonic_increasing


def open_parts(
    engine: "Engine", schema: pa.Schema, parts: Iterable[pa.Table], name: str, kind: str
) -> Table:
    """Rows that the driver makes a part at a time."""
    blocks = _sent(parts)
    return _of_blocks(lambda _: blocks, schema, name, kind, "row")


def _from_pandas(frame: pd.DataFrame) -> tuple[pa.Table, dict[str, str]]:
    """Also the columns that Arrow cannot hold, and why. They matter only if they are chosen."""
    if any(frame.index.names) and not set(frame.index.names) & set(frame):
        frame = frame.reset_index()
    columns, unfit = [], {}
    for label, values in frame.items():
        try:
            columns.append(pa.array(values))
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            columns.append(pa.nulls(len(frame), pa.string()))
            unfit[str(label)] = str(error)
    return pa.table(columns, names=list(map(str, frame.columns))), unfit


@dataclass(frozen=True)
class _SentPart:
    rows: SentRows

    def chunks(self) -> Iterator[Chunk]:
        yield Chunk(0, self.rows.start, self.rows.open())


def _sent(tables: Iterable[pa.Table]) -> Scan:
    scan = PlannedScan([[_SentPart(rows)] for rows in send_tables(tables)])
    scan.count, scan.has_no_gaps = max(len(scan.tasks), 1), False
    return scan


@dataclass
class FrameScan(Scan):
    """The rows of a DataFrame, which have no order."""

    rows: "DataFrame"

    def frame(self, kernel: ChunkKernel, schema: pa.Schema) -> "DataFrame":
        limit = current().block_bytes

        def read(tables: Iterator[pa.Table]) -> Iterable[pa.Table]:
            return kernel(Chunk(0, 0, rows) for rows in gathered(tables, limit))

        return map_partitions(self.rows, read, schema)


def open_frame(engine: "Engine", frame: "DataFrame", name: str, kind: str) -> Table:
    """Its rows have no order."""

    def blocks(columns: list[str]) -> Scan:
        return FrameScan(frame.select(*map(column_named, columns)))

    schema = pa.schema((one.name, _arrow_type(one.dataType)) for one in frame.schema)
    return _of_blocks(blocks, schema, name, kind, "")


def _of_blocks(
    blocks_of: Callable[[list[str]], Scan],
    schema: pa.Schema,
    name: str,
    kind: str,
    unit: str,
) -> Table:
    for twice in (column for column in schema.names if schema.names.count(column) > 1):
        raise InputError(f"two columns are called {twice!r}", "Rename or drop one", name)
    leaves = leaves_of(schema)

    def select(columns: Columns) -> Source:
        paths = {role: leaves[column][0] for role, column in columns.items()}
        blocks = blocks_of(
            list(dict.fromkeys(top for top, *_ in paths.values())) or schema.names[:1]
        )
        return Source(current(), name, Listing(), blocks, [TypedRows(paths)], unit)

    types = pa.schema((column, kind) for column, (_, kind) in leaves.items())
    return Table(name, kind, types, select, is_numbered=bool(unit))


def _arrow_type(kind: Any) -> pa.DataType:
    has_zone = "timezone" in signature(to_arrow_type).parameters  # from PySpark 4.2
    try:
        return to_arrow_type(kind, timezone="UTC") if has_zone else to_arrow_type(kind)
    except TypeError:  # a type that Arrow lacks matters only if its column is chosen
        return pa.map_(pa.string(), pa.null())


def leaves_of(fields: Iterable[pa.Field], above: Path = ()) -> dict[str, tuple[Path, pa.DataType]]:
    """Every column by its dotted name, those inside structs too."""
    leaves: dict[str, tuple[Path, pa.DataType]] = {}
    for one in fields:
        path = (*above, one.name)
        if pa.types.is_struct(one.type):
            leaves |= leaves_of(one.type, path)
        else:
            leaves[".".join(path)] = path, usual_type(one.type)
    return leaves

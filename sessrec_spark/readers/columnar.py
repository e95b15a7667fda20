"""Parquet or ORC files as one table, with the columns that their folders' names hold."""

from typing import TYPE_CHECKING

import pyarrow as pa

from sessrec_spark.core.errors import InputError
from sessrec_spark.readers.listing import Listing
from sessrec_spark.readers.scan import read_footer, scan_rows
from sessrec_spark.readers.sources import Source, WithConstants
from sessrec_spark.readers.tables import Columns, Table, TypedRows, leaves_of
from sessrec_spark.readers.text import find_columns, plain_name

if TYPE_CHECKING:
    from sessrec_spark.engine.session import Engine


def open_columnar(engine: "Engine", path: str, listing: Listing, kind: str) -> Table:
    listing.refuse_empty_files()
    files = listing.files
    footers = [read_footer(engine.storage, file, kind) for file in files]
    by_schema = {id(footer.schema): footer.schema for footer in footers}
    known = {key: leaves_of(schema) for key, schema in by_schema.items()}
    leaves = [known[id(footer.schema)] for footer in footers]
    stored: dict[str, dict[pa.DataType, str]] = {}  # each column's types, and a file of each
    spellings: dict[str, str] = {}  # files may differ in letter case
    for file, own in zip(files, leaves, strict=True):
        for name, (_, own_type) in own.items():
            first = spellings.setdefault(plain_name(name), name)
            stored.setdefault(name if first in own else first, {}).setdefault(own_type, file.path)
    types = {name: _common_type(list(found)) for name, found in stored.items()}
    for name in (name for values in listing.partitions for name in values):
        types.setdefault(spellings.get(plain_name(name), name), pa.string())

    def select(columns: Columns) -> Source:
        for name in columns.values():
            _refuse_conflict(name, stored.get(name, {}))
        wanted = {role: [name] for role, name in columns.items()}
        splitters, read = [], []
        for file, footer, own, values in zip(
            files, footers, leaves, listing.partitions, strict=True
        ):
            names = list(own | values)
            chosen = {
                role: names[at] for role, at in find_columns(names, wanted, file.path).items()
            }
            for role in columns.keys() - chosen.keys() if footer.rows else ():
                problem = f"it lacks the column {columns[role]}, which other files of {path} have"
                remedy = "Keep one table's files in a folder, all alike"
                raise InputError(problem, remedy, file.path)
            paths = {role: own[name][0] for role, name in chosen.items() if name in own}
            widened = {
                r: types[columns[r]] for r in paths if _widens(own[chosen[r]][1], types[columns[r]])
            }
            constants = {role: values[name] for role, name in chosen.items() if name not in own}
            splitters.append(WithConstants(TypedRows(paths, widened), constants))
            tops = list(dict.fromkeys(top for top, *_ in paths.values()))
            read.append(tops or footer.schema.names[:1])
        scan, rows = scan_rows(engine, files, footers, read, kind), sum(f.rows for f in footers)
        return Source(engine, path, listing, scan, splitters, "row", stored_rows=rows)

    is_numbered = kind == "parquet" and len(files) == 1
    title = {"parquet": "Parquet", "orc": "ORC"}[kind]
    held = {(*own, *values) for own, values in zip(leaves, listing.partitions, strict=True)}
    uneven = frozenset(
        name
        for name in types
        if len(stored.get(name, ())) > 1 or not all(name in names for names in held)
    )
    return Table(path, title, pa.schema(types), select, listing, is_numbered, uneven=uneven)


def _family(kind: pa.DataType) -> str:
    """Types of one family spell the same values. A column of nulls alone, "", fits any."""
    if pa.types.is_list(kind):
        return f"list of {_family(kind.value_type)}"
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return "number"
    if pa.types.is_timestamp(kind):
        return "time"
    return {pa.null(): "", pa.binary(): "string"}.get(kind, str(kind))


def _common_type(kinds: list[pa.DataType]) -> pa.DataType:
    """The widest. But float32 stands for any mix that has it, whose values may be rounded."""
    if pa.float32() in kinds:
        return pa.float32()
    try:
        schemas = [pa.schema({"column": kind}) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive")[0].type
    except pa.ArrowException:
        return next(kind for kind in kinds if _family(kind))


def _widens(own: pa.DataType, common: pa.DataType) -> bool:
    """Whether the cast is exact. Any other mix is converted file by file."""
    if pa.types.is_list(own) and pa.types.is_list(common):
        return _widens(own.value_type, common.value_type)
    is_integer = pa.types.is_integer(own) and pa.types.is_integer(common)
    return own == pa.null() or (is_integer and own != pa.uint64())


def _refuse_conflict(column: str, files: dict[pa.DataType, str]) -> None:
    fullest = max(files, key=lambda kind: len(_family(kind)), default=pa.null())
    for kind, file in files.items():
        if not _family(fullest).startswith(_family(kind)):
            problem = f"the column {column} is {kind} here, but {fullest} in {files[fullest]}"
            raise InputError(problem, "Write one of the two again with the other's type", file)

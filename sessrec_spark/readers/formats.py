"""Opening a table of truth or predictions. Its format is told from its content."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from sessrec_spark.core.errors import InputError, quoted
from sessrec_spark.core.spelling import setting
from sessrec_spark.engine.choice import is_orc
from sessrec_spark.readers import json_lines, runs
from sessrec_spark.readers.columnar import open_columnar
from sessrec_spark.readers.delimited import Delimited, Header, find_header, preamble
from sessrec_spark.readers.lake import TITLES, LakeTable, find_lake_table
from sessrec_spark.readers.listing import Listing, list_files
from sessrec_spark.readers.scan import scan_text
from sessrec_spark.readers.sources import Source, Splitter
from sessrec_spark.readers.spark_scan import read_catalog
from sessrec_spark.readers.tables import Columns, Table, open_frame, open_object
from sessrec_spark.readers.text import BOM, Wanted, plain_name, read_heads, read_start
from sessrec_spark.storage.files import CATALOG_PREFIX

if TYPE_CHECKING:
    from sessrec_spark.engine.session import Engine

_NUMPY_LIST = re.compile(rb"""\[\s*('[^']*'|[^\s,'"[\]]+)\s+[^\s,]""")


def open_table(engine: "Engine", data: Any, name: str, wanted: Wanted) -> Table:
    """`data` is paths, or a table that messages call `name`. `wanted` marks a header line."""
    if isinstance(data, list):
        return _open_files(engine, ", ".join(data), list_files(engine.storage, data), wanted)
    if not isinstance(data, str):
        return open_object(engine, data, name)
    if data.startswith(CATALOG_PREFIX) or _is_only_in_catalog(engine, data):
        name = data.removeprefix(CATALOG_PREFIX)
        return open_frame(engine, read_catalog(engine, name), name, "catalog table")
    if lake_table := find_lake_table(engine.storage, data):
        return _open_lake(engine, lake_table)
    return _open_files(engine, data, list_files(engine.storage, [data]), wanted)


def _open_files(engine: "Engine", data: str, listing: Listing, wanted: Wanted) -> Table:
    start = read_start(engine.storage, listing.files[0], 4096).removeprefix(BOM)
    if b"PAR1".startswith(start[:4] or b"-") or listing.files[0].name.endswith(".parquet"):
        return open_columnar(engine, data, listing, "parquet")
    if is_orc(start):
        return open_columnar(engine, data, listing, "orc")
    if runs.is_ranx(start):

        def ranx(file: int, columns: Columns) -> Splitter:
            return runs.split_ranx(listing.files[file].path, columns)

        return _text(engine, data, listing, "JSON", runs.RANX, ranx, whole=True)
    return _open_lines(engine, data, listing, wanted)


def _open_lake(engine: "Engine", stored: LakeTable) -> Table:
    table = open_frame(engine, stored.read(engine), stored.path, TITLES[stored.kind])
    listing = Listing(version=stored.version)

    def select(columns: Columns) -> Source:
        return replace(table.select(columns), listing=listing)

    return replace(table, select=select, listing=listing)


def _is_only_in_catalog(engine: "Engine", path: str) -> bool:
    is_name = engine.has_catalog and all(part.isidentifier() for part in path.split(".", 1))
    return is_name and not engine.storage.entry(path) and engine.spark.catalog.tableExists(path)


def _open_lines(engine: "Engine", path: str, listing: Listing, wanted: Wanted) -> Table:
    listing, heads = read_heads(engine.storage, listing)
    filled, first = [line.strip() for line in heads[0] if line.strip()], listing.files[0].path
    if filled[0].startswith((b"{", b"[{")) or filled[0] == b"[":
        return _open_json(engine, path, listing, filled)
    if headers := _headers(heads, listing, wanted):
        return _open_csv(engine, path, listing, heads, headers)
    if names := runs.trec_columns(filled[0]):
        return _text(engine, path, listing, "TREC", names, lambda _, c: runs.split_trec(names, c))
    known = ", ".join(names[0] for names in wanted.values() if names)
    problem = f"no header names a known column ({known}); the file begins {quoted(filled[0])}"
    remedy = f"Give a header such as example_id,item_1,item_2, or use {setting('columns')}"
    raise InputError(problem, remedy, first)


def _open_json(engine: "Engine", path: str, listing: Listing, head: list[bytes]) -> Table:
    schema = json_lines.infer_schema(head)
    if not schema.names:
        remedy = "Write one whole JSON object on each line, all with the same keys"
        raise InputError("no line is a whole JSON object", remedy, path, "line 1")

    def splitter(_: int, columns: Columns) -> Splitter:
        known = dict(zip(schema.names, schema.types, strict=True))
        types = {role: known.get(name, pa.binary()) for role, name in columns.items()}
        return json_lines.JsonLines({role: [name] for role, name in columns.items()}, types=types)

    return replace(_text(engine, path, listing, "JSON Lines", [], splitter), schema=schema)


def _open_csv(
    engine: "Engine", path: str, listing: Listing, heads: list[list[bytes]], headers: list[Header]
) -> Table:
    names = [name or f"unnamed_{at}" for at, name in enumerate(headers[0].names)]
    separator = headers[0].separator
    # pandas writes a NumPy array as NumPy prints it, across several lines.
    is_wrapped = any(_NUMPY_LIST.search(line) and line.count(b'"') % 2 for line in heads[0])

    def splitter(file: int, columns: Columns) -> Splitter:
        positions = {role: names.index(name) for role, name in columns.items()}
        split = Delimited(separator, len(names), positions, preamble(heads[file], headers[file]))
        return (lambda text: split(re.sub(rb"\r?\n ", b" ", text))) if is_wrapped else split

    tops = map(preamble, heads, headers)
    titles = sum(Delimited(separator, len(names), {}, top).title_lines for top in tops)
    table = _text(engine, path, listing, "CSV", names, splitter, whole=is_wrapped, titles=titles)
    return replace(table, separator=separator)


def _text(
    engine: "Engine",
    path: str,
    listing: Listing,
    kind: str,
    names: list[str],
    splitter: Callable[[int, Columns], Splitter],
    *,
    whole: bool = False,
    titles: int = 0,
) -> Table:
    def select(columns: Columns) -> Source:
        splitters = [splitter(file, columns) for file in range(len(listing.files))]
        chunks = scan_text(engine, listing.files, whole=whole)
        unit = "record" if whole else "line"
        return Source(engine, path, listing, chunks, splitters, unit, titles)

    return Table(path, kind, pa.schema((name, pa.binary()) for name in names), select, listing)


def _headers(heads: list[list[bytes]], listing: Listing, wanted: Wanted) -> list[Header]:
    headers: list[Header] = []
    for head, file in zip(heads, listing.files, strict=True):
        if headers and not headers[0].line and head[0] == heads[0][0]:
            headers.append(headers[0])
            continue
        header = find_header(head, wanted, file.path) or _numbered_header(head[0])
        if header is None and not headers:
            return []
        if header is None or (headers and _outline(header) != _outline(headers[0])):
            problem = f"its header or separator differs from that of {listing.files[0].name}"
            raise InputError(problem, "Keep one table's files in a folder, all alike", file.path)
        headers.append(header)
    return headers


def _numbered_header(line: bytes) -> Header | None:
    """What pandas writes above a matrix: `,0,1,2`, where the first column numbers the rows."""
    names = re.split("([,;\t])", line.decode(errors="replace"))
    if names[::2] != ["", *map(str, range(len(names) // 2))] or len(names) == 1:
        return None
    return Header(0, names[1], ["example_id", *names[2::2]], {})


def _outline(header: Header) -> tuple[str, list[str]]:
    return header.separator, [plain_name(name) for name in header.names]

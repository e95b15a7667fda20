"""Opening a log, from files or from a table."""

import re
from collections.abc import Sequence
from typing import Any

from sessrec_spark.core.errors import InputError
from sessrec_spark.engine.session import Engine
from sessrec_spark.readers.click_log import Log
from sessrec_spark.readers.columnar import open_columnar
from sessrec_spark.readers.delimited import split_line
from sessrec_spark.readers.json_lines import JsonLines, key_names
from sessrec_spark.readers.listing import Listing, list_files
from sessrec_spark.readers.log_format import LogFormat
from sessrec_spark.readers.log_layout import layout, recognised, split_sequences
from sessrec_spark.readers.log_tables import catalog_source, lake_source, typed_source
from sessrec_spark.readers.partitions import Window
from sessrec_spark.readers.scan import scan_text
from sessrec_spark.readers.sources import Source, Splitter, WithConstants
from sessrec_spark.readers.tables import open_object
from sessrec_spark.readers.text import find_columns, plain_name, read_heads
from sessrec_spark.storage.files import CATALOG_PREFIX


def open_log(
    engine: Engine, raw: Sequence[str] | Any, log: LogFormat, window: Window | None = None
) -> Log:
    """`raw` is a list of paths, or a table. Partitions outside `window` are not read."""
    if not isinstance(raw, list | tuple):
        return _typed_log(typed_source(open_object(engine, raw, "the log"), log), log)
    path = ", ".join(raw)
    if log.format in ("table", "delta", "iceberg") or path.startswith(CATALOG_PREFIX):
        if len(raw) != 1:
            raise InputError("a log is one table, not several", "Join them in a view", path)
        is_in_catalog = log.format == "table" or path.startswith(CATALOG_PREFIX)
        open_source = catalog_source if is_in_catalog else lake_source
        return _typed_log(open_source(engine, path, log, window), log)
    listing = list_files(engine.storage, raw, window, log.time_zone)
    if log.format in ("parquet", "orc"):
        return _typed_log(typed_source(open_columnar(engine, path, listing, log.format), log), log)
    return _open_text(engine, path, listing, log)


def _typed_log(source: Source, log: LogFormat) -> Log:
    return Log(source, log, source.column_names)


def _open_text(engine: Engine, path: str, listing: Listing, log: LogFormat) -> Log:
    listing, heads = read_heads(engine.storage, listing)
    log = recognised(log, heads[0], listing.files[0].path)
    splitters, title_lines, column_names = [], 0, list[str]()
    for head, file, values in zip(heads, listing.files, listing.partitions, strict=True):
        in_folders = _in_folders(values, head, log, file.path)
        wanted = {role: names for role, names in log.wanted.items() if role not in in_folders}
        split: Splitter = (
            JsonLines(wanted, log.nested) if log.format == "jsonl" else split_sequences
        )
        if log.format == "csv":
            split = delimited = layout(head, log, wanted, file.path)
            title_lines += delimited.title_lines
            header = delimited.preamble[-1:]
            column_names += split_line(header[0], delimited.separator) if header else log.columns
        elif log.format == "jsonl":
            column_names += key_names(head, log.nested)
        column_names += values
        splitters.append(WithConstants(split, in_folders))
    scan = scan_text(engine, listing.files)
    source = Source(engine, path, listing, scan, splitters, "line", title_lines)
    return Log(source, log, tuple(dict.fromkeys(column_names)), b"\n".join(heads[0]))


def _in_folders(
    values: dict[str, str | None], head: list[bytes], log: LogFormat, path: str
) -> dict[str, str | None]:
    """The wanted columns that a text file lacks and its folders' names hold, by role."""
    names = list(values)
    if not (found := find_columns(names, log.wanted, path)):
        return {}
    words = re.findall(r"[\w ]+", b"\n".join(head).decode(errors="replace"))
    own = find_columns(list({*map(plain_name, [*words, *log.columns])}), log.wanted, path)
    return {role: values[names[at]] for role, at in found.items() if role not in own}

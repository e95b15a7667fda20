"""Logs that are typed tables: their columns, rows that hold a whole session, and lake tables."""

import re
from dataclasses import replace
from datetime import date, timedelta
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.errors import InputError
from sessrec_spark.core.ragged import Mask
from sessrec_spark.core.spelling import setting
from sessrec_spark.engine.choice import CATALOG_PREFIX
from sessrec_spark.engine.lake import TITLES, find_lake_table
from sessrec_spark.engine.session import Engine
from sessrec_spark.engine.spark_scan import column_named, read_catalog
from sessrec_spark.readers.listing import Listing
from sessrec_spark.readers.log_format import DAY, LogFormat
from sessrec_spark.readers.log_layout import name_yours
from sessrec_spark.readers.partitions import DAY_NAME, Days, Window, start_of
from sessrec_spark.readers.records import Records
from sessrec_spark.readers.sources import Source, Splitter
from sessrec_spark.readers.tables import Table, open_frame
from sessrec_spark.readers.time_text import to_days
from sessrec_spark.readers.values import MICROS_PER_UNIT

_MOST_DAYS = 20_000  # a text column with more values is no date partition


def typed_source(table: Table, log: LogFormat, day_column: str | None = None) -> Source:
    columns = table.find(log.wanted)
    for role, spellings in log.wanted.items():
        if role not in columns:
            problem = f"there is no column {spellings[0]} among {', '.join(table.schema.names)}"
            raise InputError(problem, name_yours(role), table.path)
    has_lists = pa.types.is_list(table.type_of(columns[col.ITEM_ID]))
    for role, name in columns.items():
        kind = table.type_of(name)
        inner = kind.value_type if has_lists and pa.types.is_list(kind) else kind
        is_rounded = inner == pa.float32() and role in (col.OWNER, col.ITEM_ID, col.TIME)
        if is_rounded or pa.types.is_nested(inner):
            problem = f"{name} is {kind}, which cannot hold an exact id or time"
            remedy = "Write it again from the source, as integers or text"
            raise InputError(problem, remedy, table.path)
    source = table.select(columns | ({DAY: day_column} if day_column else {}))
    source = replace(source, column_names=tuple(table.schema.names))
    if not has_lists:
        return source
    return replace(source, splitters=[partial(_one_per_event, one) for one in source.splitters])


def catalog_source(engine: Engine, path: str, log: LogFormat, window: Window | None) -> Source:
    name = path.removeprefix(CATALOG_PREFIX)
    frame = read_catalog(engine, name)
    return _within(engine, frame, name, log, Days.of(window, log.time_zone), version=None)


def lake_source(engine: Engine, path: str, log: LogFormat, window: Window | None) -> Source:
    table = find_lake_table(engine.storage, path, log.version)
    if table is None or table.kind != log.format:
        remedy = f"Give the table's own folder, or change {setting('settings.reader.format')}"
        raise InputError(f"there is no table of {TITLES[log.format]} here", remedy, path)
    days = Days.of(window, log.time_zone)
    return _within(engine, table.read(engine), table.path, log, days, table.version)


def _within(
    engine: Engine, frame: DataFrame, name: str, log: LogFormat, days: Days, version: int | None
) -> Source:
    """The table's rows of some days, by a filter that its reader turns into fewer files."""
    listing = Listing(version=version)
    plain = [column for column, kind in frame.dtypes if kind in ("date", "string", "int", "bigint")]
    day = next((column for column in plain if re.fullmatch(DAY_NAME, column, re.I)), None)
    time = open_frame(engine, frame, name, "table").find(log.wanted).get(col.TIME)
    for column in filter(None, (day, time)) if days != Days() else ():
        if (is_kept := _keeping(frame, column, log, days, is_day=column == day)) is not None:
            frame = frame.where(is_kept | column_named(column).isNull())
            listing.pruned.append(f"rows whose {column} is not of a day {days}")
            break
    source = typed_source(open_frame(engine, frame, name, "table"), log, day)
    return replace(source, listing=listing)


def _keeping(
    frame: DataFrame, column: str, log: LogFormat, days: Days, *, is_day: bool
) -> Column | None:
    """True of a column's values on these days, and of those of no day, which the reader judges."""
    kind, values = dict(frame.dtypes)[column], column_named(column)
    if kind == "string" and is_day:
        return _keeping_text(frame, values, days)
    unit = None if is_day else MICROS_PER_UNIT.get(log.time_format)
    if kind not in ("date", "timestamp") and not (unit and kind in ("int", "bigint")):
        return None

    def start(day: date) -> Column:
        micros = start_of(day, log.time_zone)
        if kind == "timestamp":
            return F.timestamp_micros(F.lit(micros))
        return F.lit(int(micros // unit) if unit and kind != "date" else day)

    def bounds(span: Days) -> tuple[Column, Column]:
        return start(span.first), start(span.last + timedelta(days=1))

    (first, end), (earliest, latest) = bounds(days), bounds(Days())
    return ((values >= first) & (values < end)) | (values < earliest) | (values >= latest)


def _keeping_text(frame: DataFrame, values: Column, days: Days) -> Column | None:
    """Days may be spelt in several ways, and readers prune by plain comparisons alone."""
    rows = frame.select(values).dropna().distinct().limit(_MOST_DAYS + 1).collect()
    texts = [row[0] for row in rows]
    given = pa.array(texts, pa.string())
    dates = to_days(given).cast(pa.date32()).to_numpy(zero_copy_only=False)

    def within(span: Days) -> Mask:
        return (np.datetime64(span.first) <= dates) & (dates <= np.datetime64(span.last))

    is_day = within(Days())
    if len(texts) > _MOST_DAYS or not is_day.any():
        return None
    inside = given.filter(within(days)).to_pylist()
    is_odd = values.isin(given.filter(~is_day).to_pylist())
    return is_odd | values.between(min(inside), max(inside)) if inside else is_odd


def _one_per_event(split: Splitter, rows: pa.Table) -> Records:
    """A record for each event of rows that hold a session's items, and its times, in lists."""
    records = split(rows)
    lists = {role: one for role, one in records.fields.items() if pa.types.is_list(one.type)}
    sizes = {role: one.value_lengths().fill_null(0).to_numpy() for role, one in lists.items()}
    events = sizes[col.ITEM_ID]
    is_uneven = np.any([size != events for size in sizes.values()], axis=0)
    is_bad = is_uneven | (events == 0)
    counts = np.where(is_bad, 1, events)  # a bad row stays one record
    row, place = ragged.owners(counts), ragged.positions(counts)
    fields = {role: one.take(row) for role, one in records.fields.items() if role not in lists}
    for role, one in lists.items():
        at = ragged.offsets(sizes[role])[row] + place
        fields[role] = one.flatten().take(pa.array(at, mask=is_bad[row]))
    records = replace(records, fields=fields, line=row, faults=[])
    remedy = "Give each of a session's lists one value for each event"
    records.reject(is_uneven[row], lambda _: "its lists differ in length", remedy)
    return records

"""Logs that are typed tables: their columns, rows that hold a whole session, and lake tables."""

import re
from dataclasses import replace
from datetime import date, timedelta
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.errors import InputError
from sessrec_spark.core.spelling import setting
from sessrec_spark.engine.session import Engine
from sessrec_spark.readers.lake import TITLES, find_lake_table
from sessrec_spark.readers.listing import Listing
from sessrec_spark.readers.log_format import DAY, LogFormat
from sessrec_spark.readers.log_layout import name_yours
from sessrec_spark.readers.partitions import DAY_NAME, Days, Window, start_of
from sessrec_spark.readers.records import Records
from sessrec_spark.readers.sources import Source, Splitter
from sessrec_spark.readers.spark_scan import column_named, read_catalog
from sessrec_spark.readers.tables import Path, Table, leaves_of, open_frame, usual_type
from sessrec_spark.readers.text import find_columns
from sessrec_spark.readers.time_text import to_days
from sessrec_spark.readers.values import MICROS_PER_UNIT
from sessrec_spark.storage.files import CATALOG_PREFIX

_MOST_DAYS = 20_000  # a text column with more values is no date partition
_EVENTS = "nested"  # the role of a row's list of events


def typed_source(table: Table, log: LogFormat, day_column: str | None = None) -> Source:
    columns, names = table.find(log.wanted), table.schema.names
    types = {role: (name, table.type_of(name)) for role, name in columns.items()}
    inside: dict[str, Path] = {}
    if log.nested:
        columns[_EVENTS] = events = _events_column(table, log.nested)
        fields = _record_fields(table, events)
        names = [*names, *fields]
        for role, name in _find_inside(table, events, log).items():
            if role != col.OWNER or role not in columns:  # a row's own id names the session
                inside[role], kind = fields[name]
                types[role] = name, kind
    for role, spellings in log.wanted.items():
        if role not in types:
            problem = f"there is no column {spellings[0]} among {', '.join(names)}"
            raise InputError(problem, _use_nested(table, log, role) or name_yours(role), table.path)
    has_lists = not log.nested and pa.types.is_list(types[col.ITEM_ID][1])
    for role, (name, kind) in types.items():
        inner = kind.value_type if has_lists and pa.types.is_list(kind) else kind
        if pa.types.is_struct(inner):
            remedy = f"Use {setting('settings.reader.nested', name)}, and name a field of theirs"
            raise InputError(f"{name} holds records, {inner}", remedy, table.path)
        is_rounded = inner == pa.float32() and role in (col.OWNER, col.ITEM_ID, col.TIME)
        if is_rounded or pa.types.is_nested(inner):
            problem = f"{name} is {kind}, which cannot hold an exact id or time"
            remedy = "Write it again from the source, as integers or text"
            raise InputError(problem, remedy, table.path)
    source = table.select(columns | ({DAY: day_column} if day_column else {}))
    splitters = source.splitters
    if log.nested:
        splitters = [partial(_one_per_record, one, inside) for one in splitters]
    elif has_lists:
        splitters = [partial(_one_per_event, one) for one in splitters]
    stored_rows = None if log.nested or has_lists else source.stored_rows
    return replace(source, splitters=splitters, stored_rows=stored_rows, column_names=tuple(names))


def _record_fields(table: Table, column: str) -> dict[str, tuple[Path, pa.DataType]]:
    """Return the fields of a column that holds lists of records, and none for any other."""
    kind = table.type_of(column)
    has_records = pa.types.is_list(kind) and pa.types.is_struct(kind.value_type)
    return leaves_of(kind.value_type) if has_records else {}


def _events_column(table: Table, nested: str) -> str:
    column = table.find({_EVENTS: [nested]}).get(_EVENTS)
    if column is None or not _record_fields(table, column):
        problem = f"{nested} is no list of records among {', '.join(table.schema.names)}"
        remedy = f"Correct {setting('settings.reader.nested')}, or leave it out"
        raise InputError(problem, remedy, table.path)
    return column


def _find_inside(table: Table, column: str, log: LogFormat) -> dict[str, str]:
    """Return the field of a column's records for each role. `items.id` may stand for `id`."""
    names = list(_record_fields(table, column))
    wanted = {
        role: [name.removeprefix(f"{column}.") for name in spellings]
        for role, spellings in log.wanted.items()
    }
    return {role: names[at] for role, at in find_columns(names, wanted, table.path).items()}


def _use_nested(table: Table, log: LogFormat, role: str) -> str | None:
    """Return the remedy for a missing column that some list of records has, if one does."""
    for column in table.schema.names:
        if role in _find_inside(table, column, log):
            return (
                f"The records of {column} have it: use {setting('settings.reader.nested', column)}"
            )
    return None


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
    column, is_kept = day, None
    if day and days != Days() and dict(frame.dtypes)[day] in ("date", "string"):
        held = _days_held(frame, day)
        partitions = {Days(one, one) for one in held.values() if one}
        if partitions:
            days = days.widened(partitions)
            listing.is_cut_daily = days.cuts_daily(partitions)
            is_kept = _keeping_days(column_named(day), held, days)
    if is_kept is None and time and days != Days():
        column, is_kept = time, _keeping_times(frame, time, log, days)
    if column and is_kept is not None:
        frame = frame.where(is_kept | column_named(column).isNull())
        listing.pruned.append(f"rows whose {column} is not of a day {days}")
    source = typed_source(open_frame(engine, frame, name, "table"), log, day)
    return replace(source, listing=listing)


def _keeping_times(frame: DataFrame, column: str, log: LogFormat, days: Days) -> Column | None:
    """True of a column's times on these days, and of those of no day, which the reader judges."""
    kind, values = dict(frame.dtypes).get(column), column_named(column)
    unit = MICROS_PER_UNIT.get(log.time_format)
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


def _days_held(frame: DataFrame, column: str) -> dict[str, date | None]:
    """Return each value of a date column as text, with the day that it spells, if any."""
    values = frame.select(column_named(column)).dropna().distinct().limit(_MOST_DAYS + 1)
    texts = [row[0] for row in values.select(column_named(column).cast("string")).collect()]
    if len(texts) > _MOST_DAYS:
        return {}
    dates = to_days(pa.array(texts, pa.string())).cast(pa.date32()).to_numpy(zero_copy_only=False)
    is_day = (np.datetime64(Days().first) <= dates) & (dates <= np.datetime64(Days().last))
    return dict(zip(texts, np.where(is_day, dates, np.datetime64("NaT")).tolist(), strict=True))


def _keeping_days(values: Column, held: dict[str, date | None], days: Days) -> Column:
    """True of these days and of values that spell none. Readers prune by plain comparisons."""
    inside = [text for text, day in held.items() if day and days.first <= day <= days.last]
    is_odd = values.isin([text for text, day in held.items() if day is None])
    return is_odd | values.between(min(inside), max(inside)) if inside else is_odd


def _one_per_record(split: Splitter, inside: dict[str, Path], rows: pa.Table) -> Records:
    """Make a record of each event in rows that hold a list of them. The row fills its blanks."""
    records = split(rows)
    lists = records.fields.pop(_EVENTS)
    row, events = ragged.owners(lists.value_lengths().fill_null(0).to_numpy()), lists.flatten()
    fields = {role: values.take(row) for role, values in records.fields.items()}
    for role, path in inside.items():
        own = pc.struct_field(events, list(path))
        own = own.cast(usual_type(own.type))
        is_alike = role in fields and fields[role].type == own.type
        fields[role] = pc.coalesce(own, fields[role]) if is_alike else own
    return replace(records, fields=fields, line=row)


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

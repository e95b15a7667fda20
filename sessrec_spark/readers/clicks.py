"""From a log's raw fields to typed clicks. No null passes: a row converts whole, or is a fault."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark.core import columns as col
from sessrec_spark.core.errors import quoted
from sessrec_spark.core.ragged import Mask, as_mask
from sessrec_spark.core.spelling import setting
from sessrec_spark.core.tally import Additive, Tally
from sessrec_spark.engine.blocks import Block
from sessrec_spark.readers import time_text, values
from sessrec_spark.readers.log_format import DAY, EVENT, KEPT, LogFormat
from sessrec_spark.readers.records import Describe, Records, as_text
from sessrec_spark.readers.selection import as_labels
from sessrec_spark.readers.summary import DAY_MICROS, by_day

HOUR_MICROS = DAY_MICROS // 24
SHIFT = "shift"  # how much later a click is, if its local time is of the hour's second pass


@dataclass(frozen=True)
class EventCounts(Additive):
    others: int = 0  # of a type that does not count as a click
    by_rule: Counter[str] = field(default_factory=Counter)  # dropped, by the rule's role
    filled: Counter[str] = field(default_factory=Counter)  # rows with a value, by kept column


@dataclass(frozen=True)
class DayCounts(Additive):
    rows: Counter[int] = field(default_factory=Counter)  # by days since 1970
    late: Counter[int] = field(default_factory=Counter)  # before the day of their partition
    bad: Counter[int] = field(default_factory=Counter)  # without a time, by their partition's day
    early: int = 0  # more than a day after the day of their partition


@dataclass(frozen=True)
class RepeatedHours(Additive):
    rows: Counter[int] = field(default_factory=Counter)  # not yet placed, by hours since 1970


def to_clicks(
    records: Records,
    log: LogFormat,
    day_starts: Sequence[int | None] = (),
    *,
    with_shift: bool = False,
) -> Block:
    """The good records as clicks. The faults of the others are added to `records`.

    `day_starts` says for each file when the day of its partition begins.
    """
    is_kept, tally = _apply_rules(records, log)
    is_click = is_kept
    columns: dict[str, pa.Array] = {}
    if choice := log.event_choice:
        types = choice.text(records.fields[EVENT], log.missing_words)
        is_chosen, type_counts = choice.match(types)
        is_click, tally = is_kept & is_chosen, tally + Tally(type_counts)
        columns |= {EVENT: types} if log.keep_event else {}
    # Other events bridge the gaps between a user's clicks; otherwise they need not be valid.
    is_needed = is_kept if log.user else is_click
    columns = _typed_columns(records, log, is_needed, is_click) | columns
    shift = columns[SHIFT] if with_shift else columns.pop(SHIFT)
    is_doubtful = (shift.to_numpy() > 0) & is_needed & ~records.is_bad
    if log.shifts is None:
        hours = columns[col.TIME].filter(is_doubtful).to_numpy() // HOUR_MICROS
        tally += Tally(RepeatedHours(Counter(hours.tolist())))
    elif is_doubtful.any():
        columns[col.TIME] = _placed(records, pa.table(columns), is_doubtful, log.shifts)
    is_good = ~records.is_bad
    filled = Counter({name: len(records) - columns[KEPT + name].null_count for name in log.keep})
    tally += Tally(EventCounts(int((is_good & is_kept & ~is_click).sum()), filled=filled))
    if log.has_times:
        day_start = _day_start(records, log, day_starts[records.file] if day_starts else None)
        tally += Tally(_count_days(columns[col.TIME], day_start, ~is_good))
    clicks, keep = pa.table(columns), is_good & is_needed
    return Block(clicks if keep.all() else clicks.filter(keep), tally=tally)


def click_keys(clicks: pa.Table) -> pa.ChunkedArray:
    """Name each click by its content, which is the same however the log is cut into chunks."""
    parts = (clicks[name].cast(pa.string()) for name in (col.TIME, col.OWNER, col.ITEM_ID))
    return pc.binary_join_element_wise(*parts, "\n", null_handling="replace")


def _placed(
    records: Records, clicks: pa.Table, is_doubtful: Mask, shifts: dict[str, int]
) -> pa.Array:
    """Return the times, with those of a repeated hour in their pass. Reject what has no pass."""
    added = np.zeros(len(clicks), np.int64)
    keys = click_keys(clicks.filter(is_doubtful)).to_pylist()
    added[is_doubtful] = [shifts.get(key, -1) for key in keys]
    raw = records.fields[col.TIME]
    records.reject(
        added < 0,
        lambda at: (
            f"clocks showed {quoted(raw[at].as_py())} twice that night, and the order of the rows "
            "does not say which is meant"
        ),
        f"Give times their offset, or take the first with {_reader('repeated_hour', 'first')}",
    )
    return pc.add(clicks[col.TIME].combine_chunks(), np.maximum(added, 0))


def _apply_rules(records: Records, log: LogFormat) -> tuple[Mask, Tally]:
    is_kept, tally = np.ones(len(records), bool), Tally()
    for choice, keeps in log.row_rules:
        matches, counts = choice.match(choice.text(records.fields[choice.role], log.missing_words))
        is_dropped = is_kept & (matches != keeps) & ~records.is_bad
        is_kept &= ~is_dropped
        tally += Tally(counts, EventCounts(by_rule=Counter({choice.role: int(is_dropped.sum())})))
    return is_kept, tally


def _typed_columns(
    records: Records, log: LogFormat, is_needed: Mask, is_click: Mask
) -> dict[str, pa.Array]:
    columns = {
        col.OWNER: _ids(records, col.OWNER, log.owner_type, is_needed, log),
        **_times(records, is_needed, log),
        col.ITEM_ID: _ids(records, col.ITEM_ID, log.item_type, is_click, log),
        col.ROW: records.line + records.first_row,
    }
    if log.offset_ms:
        offsets = columns[col.OFFSET] = values.to_micros(records.fields[col.OFFSET], 1000)
        _reject_nulls(records, col.OFFSET, offsets, is_needed, "a number", "Correct it", log)
    if log.user:
        columns[col.IS_CLICK] = is_click
    kept = [KEPT + name for name in log.keep]
    return columns | {role: as_labels(records.fields[role], ()) for role in kept}


def _ids(records: Records, column: str, kind: col.IdType, needed: Mask, log: LogFormat) -> pa.Array:
    ids = values.to_ids(records.fields[column], kind, log.missing_words)
    if kind == "long":
        expected = "a plain 64-bit integer"
        key = "session_ids" if column == col.OWNER and log.session_ids else "ids"
        remedy = f"Correct it, or keep ids as text with {_reader(key, 'string')}"
    else:
        expected, remedy = "UTF-8 text or an exact whole number", "Save the ids as UTF-8 text"
        if log.missing is None:
            ids = values.without_placeholders(ids, of_visitors=column == col.OWNER)
    _reject_nulls(records, column, ids, needed, expected, remedy, log)
    return ids


def _times(records: Records, needed: Mask, log: LogFormat) -> dict[str, pa.Array]:
    zeros = pa.array(np.zeros(len(records), np.int64))
    if not log.has_times:
        return {col.TIME: zeros, SHIFT: zeros}
    raw = records.fields[col.TIME]
    times, latest = values.to_time_range(raw, log)
    shift = zeros if latest is times else pc.subtract(latest, times).fill_null(0)
    if log.time_format in values.MICROS_PER_UNIT or pa.types.is_temporal(raw.type):
        unit = "" if pa.types.is_temporal(raw.type) else f" in {log.time_format}"
        expected = f"a time{unit} between the years 1900 and 2200"
    else:
        examples = {"iso": "2014-04-07T10:51:09.277Z", "date": "2016-05-09"}
        expected = f"a time like {examples.get(log.time_format, log.time_format)}"
        expected += ", of the years 1900 to 2200"
    _reject_nulls(records, col.TIME, times, needed, expected, _time_remedy(raw, log), log)
    if log.whole_seconds:
        times = pc.floor_temporal(times.cast(pa.timestamp("us")), unit="second").cast(pa.int64())
    return {col.TIME: times, SHIFT: shift}


def _time_remedy(raw: pa.Array, log: LogFormat) -> Describe:
    """Finding a format is slow, so it is done for the first bad time of each length."""
    by_length: dict[int, str] = {}
    texts = cache(lambda: as_text(raw).to_pylist())

    def remedy(at: int) -> str:
        length = min(len(texts()[at] or ""), time_text.LONGEST)
        if length not in by_length:
            by_length[length] = _use_format(time_text.likely_formats(texts()[at : at + 1000]), log)
        return by_length[length]

    return remedy


def _use_format(formats: list[str], log: LogFormat) -> str:
    options = [_reader("time_format", one) for one in formats if one != log.time_format]
    if not options:
        return f"Correct it, or give a strptime pattern: {_reader('time_format', 'PATTERN')}"
    return f"Correct it, or if that is how the log spells times, use {' or '.join(options)}"


def _reject_nulls(
    records: Records,
    column: str,
    converted: pa.Array,
    needed: Mask,
    expected: str,
    remedy: str | Describe,
    log: LogFormat,
) -> None:
    if not converted.null_count:
        return
    raw, name = records.fields[column], log.wanted[column][0]
    failed, text = as_mask(converted.is_null()) & needed, as_text(raw)
    is_blank = as_mask(raw.is_null(nan_is_null=True)) | as_mask(pc.equal(text, ""))
    is_word = as_mask(pc.is_in(text, pa.array(log.missing_words, pa.string())))
    if converted.type == pa.string() and not pa.types.is_floating(raw.type):
        is_word = as_mask(text.is_valid())  # any other text is an id

    def keep_word(at: int) -> str:
        if column not in (col.OWNER, col.ITEM_ID):
            return "Fill it in"
        others = [word for word in log.missing_words if word != text[at].as_py()]
        return f"Fill it in, or if that is a real id, use {_reader('missing', others)}"

    def shown(at: int) -> str:
        return quoted(text[at].as_py() or raw[at].as_py())

    records.reject(failed & is_blank, lambda _: f"{name} is missing", "Fill it in")
    records.reject(failed & is_word, lambda at: f"{name} is missing: it is {shown(at)}", keep_word)
    records.reject(failed, lambda at: f"{name} {shown(at)} is not {expected}", remedy)


def _reader(key: str, value: str | list[str]) -> str:
    return setting(f"settings.reader.{key}", value)


def _day_start(records: Records, log: LogFormat, of_file: int | None) -> pa.Array | int | None:
    if DAY not in records.fields:
        return of_file
    return values.in_utc(time_text.to_days(as_text(records.fields[DAY])), log.time_zone)


def _count_days(times: pa.Array, day_start: pa.Array | int | None, is_bad: Mask) -> DayCounts:
    def count(some: pa.Array) -> Counter[int]:
        return by_day(some.drop_null().to_numpy())

    if day_start is None:
        return DayCounts(count(times), bad=count(times.filter(is_bad)))
    into_day, noon = pc.subtract(times, day_start), pc.add(day_start, DAY_MICROS // 2)
    return DayCounts(
        count(times),
        late=count(times.filter(pc.less(into_day, 0))),
        bad=count(pc.coalesce(times, noon).filter(is_bad)),
        early=int(as_mask(pc.greater_equal(into_day, 2 * DAY_MICROS)).sum()),
    )

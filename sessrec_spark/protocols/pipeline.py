"""From a log to its sessions: read, checked and filtered."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark.core import columns as col
from sessrec_spark.core import console, ragged
from sessrec_spark.core.ragged import Mask
from sessrec_spark.core.tally import Additive, Tally
from sessrec_spark.datasets import sessions as ses
from sessrec_spark.datasets.manifest import Step
from sessrec_spark.engine.blocks import Block, Blocks, total
from sessrec_spark.protocols import filters, quality
from sessrec_spark.protocols.definition import Protocol
from sessrec_spark.protocols.far_times import ODD_GAP_DAYS, ClicksPerDay
from sessrec_spark.protocols.inputs import SKIP_THEM, Counted, check_columns, with_purchases
from sessrec_spark.protocols.repeated_hour import settled
from sessrec_spark.protocols.sessionize import gather_by_owner, to_sessions, within_row_limit
from sessrec_spark.protocols.steps import Sessions
from sessrec_spark.protocols.times import Extent, date_by_last_click
from sessrec_spark.readers.click_log import Log
from sessrec_spark.readers.clicks import RepeatedHours


@dataclass(frozen=True)
class DroppedRows(Additive):
    by_step: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Filtered:
    sessions: Blocks
    extent: Extent
    days: ClicksPerDay
    steps: list[Step]


def read_sessions(
    log: Log,
    protocol: Protocol,
    purchases: Sequence[Log] = (),
    *,
    stream: bool = False,
    skip_bad_rows: bool = False,
) -> tuple[Sessions, list[Counted]]:
    """The log's sessions, checked, and what was counted in each input."""
    inputs, duplicates = [log, *purchases], protocol.filter.duplicates
    for one in inputs:
        check_columns(one)
        if not skip_bad_rows:
            one.check_head(SKIP_THEM)
    read = partial(_read, protocol=protocol, stream=stream)
    with console.step(f"Reading {log.source.path}"):
        # Two things are known only once the log is read. Both are rare, so it is then read again.
        drops = duplicates != "keep" and protocol.reader.has_times
        sessions, logs = read(inputs, drop_duplicates=drops)
        tally = logs[0].tally
        has_repeats = tally[filters.Precision].is_coarse and bool(tally[filters.Duplicates].by_day)
        keeps_them = duplicates == "auto" and has_repeats
        if keeps_them or any(one.tally[RepeatedHours].rows for one in logs):
            inputs = [settled(one.log, one.tally[RepeatedHours].rows) for one in logs]
            sessions, logs = read(inputs, drop_duplicates=drops and not keeps_them)
        for counted in logs:
            counted.check(skip_bad_rows=skip_bad_rows)
    if protocol.filter.long_sessions == "error" and not stream:
        quality.refuse_long_sessions(logs[0].tally, protocol, log.source.path)
    return sessions, logs


def _read(
    inputs: Sequence[Log], protocol: Protocol, *, stream: bool, drop_duplicates: bool
) -> tuple[Sessions, list[Counted]]:
    log, *purchases = inputs
    limited = partial(within_row_limit, protocol=protocol, source=log.source.path)
    clicks, others = log.clicks().pipe(limited), []
    for other in purchases:
        bought = other.clicks().pipe(limited).cache()
        clicks, others = with_purchases(clicks, bought), [Counted(other, bought.tally())]
    grouped = _drop_rows(gather_by_owner(clicks).pipe(limited), protocol)
    change = partial(to_sessions, protocol=protocol, keep_rows=stream)
    sessions = Sessions(grouped).step("Group into sessions", change)
    sessions = filters.drop_noise(sessions, protocol.filter, drop_duplicates=drop_duplicates)
    sessions = sessions.count(partial(quality.inspect, protocol=protocol))
    sessions = filters.drop_short(sessions, protocol.filter.min_session_clicks).cache()
    return sessions, [Counted(log, sessions.blocks.tally()), *others]


def filter_sessions(sessions: Sessions, protocol: Protocol, *, stream: bool = False) -> Filtered:
    sessions = filters.drop_sparse(sessions, protocol.filter)
    if stream:
        sessions = filters.truncate(sessions, protocol.stream.max_session_clicks)
    if protocol.split.session_date == "last-click":
        sessions = sessions.map(date_by_last_click)
    if protocol.reader.has_times:
        sessions = sessions.count(lambda rows: Tally(ClicksPerDay.of(ses.times(rows))))
    blocks = sessions.count(lambda rows: Tally(Extent.of(rows))).blocks.cache()
    steps = sessions.steps(tally := blocks.tally())
    left = steps[0].clicks
    for name, rows in sorted(tally[DroppedRows].by_step.items()):  # the later step first
        steps.insert(0, Step(name=name, clicks=left))
        left += rows
    return Filtered(blocks, tally[Extent], tally[ClicksPerDay], steps)


def _drop_rows(clicks: Blocks, protocol: Protocol) -> Blocks:
    """The two steps that need a look at the whole log before there are sessions."""
    if (last_id := protocol.reader.last_session_id) is not None:
        clicks = clicks.cache()
        stop = min(clicks.collect(lambda block: _first_row_beyond(block.rows, last_id)))
        name = "Stop at the protocol's last session"
        clicks = _keep_rows(clicks, name, lambda rows: rows[col.ROW].to_numpy() < stop)
    if protocol.filter.far_off_times == "drop":
        clicks = clicks.cache()
        days = total(clicks.collect(lambda b: Tally(ClicksPerDay.of(b.rows[col.TIME].to_numpy()))))
        start, end = days[ClicksPerDay].usual_span(ODD_GAP_DAYS, strays=True)

        def is_usual(rows: pa.Table) -> Mask:
            times = rows[col.TIME].to_numpy()
            return (start <= times) & (times < end)

        clicks = _keep_rows(clicks, "Drop rows with far-off times", is_usual)
    return clicks


def _first_row_beyond(clicks: pa.Table, last_session_id: int) -> int:
    rows = clicks[col.ROW].filter(pc.greater(clicks[col.OWNER], last_session_id))
    return int(rows.to_numpy().min(initial=np.iinfo(np.int64).max))


def _keep_rows(clicks: Blocks, step: str, choose: Callable[[pa.Table], Mask]) -> Blocks:
    def apply(block: Block) -> Block:
        is_dropped = ~(keep := choose(block.rows))
        if col.IS_CLICK in block.rows.column_names:  # the reader has counted the other events
            is_dropped &= ragged.as_mask(block.rows[col.IS_CLICK])
        dropped = DroppedRows(+Counter({step: int(is_dropped.sum())}))
        return Block(block.rows.filter(keep), block.key, block.tally + Tally(dropped))

    return clicks.transform(apply)

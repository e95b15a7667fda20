"""Opening a protocol's log, fitting the protocol to it, and the account of what was read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.errors import InputError
from sessrec_spark.core.spelling import setting
from sessrec_spark.core.tally import Tally
from sessrec_spark.datasets.manifest import Manifest, Step
from sessrec_spark.datasets.sessions import EVENT
from sessrec_spark.engine.block_files import write_blocks
from sessrec_spark.engine.blocks import Block, Blocks
from sessrec_spark.engine.session import Engine
from sessrec_spark.protocols.definition import EmptyTest, Protocol
from sessrec_spark.readers.click_log import Log
from sessrec_spark.readers.listing import EmptyWindow
from sessrec_spark.readers.log_format import LogFormat
from sessrec_spark.readers.log_layout import assumed_columns
from sessrec_spark.readers.logs import open_log
from sessrec_spark.readers.sources import BAD_ROWS, RowCounts
from sessrec_spark.readers.summary import InputSummary
from sessrec_spark.storage.files import join

SKIPPED = "skipped"
SKIP_THEM = f", or go on without such rows with {setting('bad_rows', 'skip')}"
_NO_FILE_ORDER = (
    "The log has no file order, which the protocol uses: sessions are ordered by date and id "
    "instead, and tied clicks by a hash. The same log as files may give another split_id."
)
_AFTER_THE_CLICKS = 2**62  # in file order


@dataclass(frozen=True)
class Counted:
    """A log that has been read, with the tally of its rows."""

    log: Log
    tally: Tally

    def check(self, *, skip_bad_rows: bool) -> None:
        rows, log = self.tally[RowCounts], self.log
        if rows.bad and (not skip_bad_rows or rows.bad == rows.records):
            raise log.first_fault("" if skip_bad_rows else SKIP_THEM)
        log.summary(self.tally)
        if not rows.records:
            raise EmptyTest(
                "there are no rows of data", "Check that this is the whole log", log.source.path
            )


def open_logs(engine: Engine, raw: Sequence[str] | Any, protocol: Protocol) -> list[Log]:
    """The log of clicks, and that of purchases if the protocol has one."""
    if protocol.purchases is None:
        return [_open(engine, raw, protocol.reader, protocol)]
    if not isinstance(raw, list | tuple) or len(raw) != 2:
        problem = f"{protocol.name} takes two inputs"
        raise InputError(problem, "Give the clicks, and then the purchases")
    own = protocol.reader.model_copy(update=dict(protocol.purchases))
    return [
        _open(engine, [one] if isinstance(one, str) else one, reader, protocol)
        for one, reader in zip(raw, (protocol.reader, own), strict=True)
    ]


def _open(engine: Engine, raw: Sequence[str] | Any, reader: LogFormat, protocol: Protocol) -> Log:
    try:
        return open_log(engine, raw, reader, protocol.window)
    except EmptyWindow as error:
        raise EmptyTest(*error.args) from error


def check_columns(log: Log) -> None:
    """Refuse a log that has several columns for one field of the reader."""
    # Each of several CSV files has had its own header checked, and may use another of the names.
    if log.format.format != "csv" or len(log.source.names) == 1:
        log.format.require_one_column_each(log.column_names, log.source.path)


def column_notes(log: Log) -> list[str]:
    """Say which columns were assumed for a file without a header."""
    columns = assumed_columns(log.head.splitlines(), log.format, log.source.path)
    return [f"The file has no header, so it is read as {', '.join(columns)}."] if columns else []


def with_purchases(clicks: Blocks, purchases: Blocks) -> Blocks:
    """Both as events of one log, whose tally is that of the clicks."""

    def as_purchases(block: Block) -> Block:
        rows = pc.add(block.rows[col.ROW], _AFTER_THE_CLICKS)
        return Block(ragged.with_columns(_of_type(block.rows, "buy"), {col.ROW: rows}), block.key)

    return clicks.map(lambda rows: _of_type(rows, "click")).union(purchases.transform(as_purchases))


def fitted(protocol: Protocol, log: Log, *, stream: bool) -> tuple[Protocol, list[str]]:
    """The protocol as far as this log can follow it, with a warning if that is not all the way."""
    source, order = log.source.path, protocol.order
    if not log.format.has_times and (rule := protocol.rule_that_needs_times(stream=stream)):
        problem = f"the log has no times, which {rule} needs"
        raise InputError(
            problem, "Give a log with times, or use the protocol leave-one-out", source
        )
    if not log.format.has_times:
        order = order.model_copy(update={"clicks": "file", "sessions": "file"})
    elif stream and order.clicks in ("offset", "file"):  # a stream is replayed in time order
        order = order.model_copy(update={"clicks": "time"})
    protocol = protocol.model_copy(update={"reader": log.format, "order": order})
    return (protocol, []) if log.has_order else _without_file_order(protocol, source)


def _without_file_order(protocol: Protocol, source: str) -> tuple[Protocol, list[str]]:
    order = protocol.order
    if rule := protocol.rule_that_needs_file_order():
        problem = f"its rows have no file order, which {rule} needs"
        remedy = "Give the log as files, a pandas DataFrame or an Arrow table, or change that rule"
        raise InputError(problem, remedy, source)
    asks_for_it = order.clicks == "time" and "clicks" in order.model_fields_set
    notes = [_NO_FILE_ORDER] if asks_for_it or order.sessions != "date-id" else []
    clicks = "time-hash" if order.clicks == "time" else order.clicks
    order = order.model_copy(update={"clicks": clicks, "sessions": "date-id"})
    return protocol.model_copy(update={"order": order}), notes


def account_for(logs: Sequence[Counted], stage: str, draft: Manifest) -> None:
    """Put the files, rows and warnings of the logs into `draft`, and their bad rows beside it."""
    first, *others = (one.log.summary(one.tally) for one in logs)
    draft.input = _both(first, others[0]) if others else first
    draft.steps, dropped = [Step(name="Read the log", clicks=draft.input.rows)], Counter[str]()
    for one in logs:
        dropped.update(one.log.dropped(one.tally))
        draft.notes += one.log.notes(one.tally)
        if one.tally[RowCounts].bad:
            write_blocks(one.log.bad_rows(), join(stage, SKIPPED), BAD_ROWS)
    for name, rows in dropped.items():
        draft.steps.append(Step(name=name, clicks=draft.steps[-1].clicks - rows))
    if bad_rows := draft.input.bad_rows:
        draft.notes.append(f"{bad_rows:,} bad rows were skipped, and are kept in {SKIPPED}/.")


def _of_type(rows: pa.Table, event: str) -> pa.Table:
    return ragged.with_columns(rows, {EVENT: pa.repeat(event, len(rows))})


def _both(clicks: InputSummary, purchases: InputSummary) -> InputSummary:
    """Days and versions stay those of the clicks."""
    return replace(
        clicks,
        files=clicks.files + purchases.files,
        rows=clicks.rows + purchases.rows,
        bad_rows=clicks.bad_rows + purchases.bad_rows,
        title_lines=clicks.title_lines + purchases.title_lines,
        skipped=clicks.skipped | purchases.skipped,
        pruned=clicks.pruned + purchases.pruned,
    )

"""From a block of clicks to a block of sessions. All of an owner's clicks are in the block."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.errors import InputError, quoted
from sessrec_spark.core.ragged import Integers
from sessrec_spark.core.spelling import setting
from sessrec_spark.datasets.fingerprint import xxhash64
from sessrec_spark.datasets.sessions import (
    DATE,
    EVENT,
    FIRST_ROW,
    ITEMS,
    KEPT,
    ROWS,
    TIMES,
    with_column,
)
from sessrec_spark.engine.blocks import MAX_KEYS, Block, Blocks
from sessrec_spark.protocols.definition import Protocol
from sessrec_spark.protocols.times import SECOND
from sessrec_spark.readers.log_format import LogFormat

MAX_OWNER_ROWS = 1_000_000  # of a session or user, all of which one task holds in memory
_FEW_ROWS = 100  # of one owner in a block; fewer are not remembered


def within_row_limit(blocks: Iterator[Block], protocol: Protocol, source: str) -> Iterator[Block]:
    """Pass on blocks of clicks, and refuse as soon as one session or user has too many rows."""
    limit, seen = max(MAX_OWNER_ROWS, protocol.filter.max_session_clicks), Counter[str]()
    for block in blocks:
        owners, sizes = _runs(block.rows)
        coded = owners.dictionary_encode()
        counts = np.bincount(coded.indices.to_numpy(), sizes).astype(np.int64)
        many = np.flatnonzero(counts >= _FEW_ROWS)
        for owner, count in zip(coded.dictionary.take(many).to_pylist(), counts[many], strict=True):
            seen[name := str(owner)] += count
            if seen[name] > limit:
                raise InputError(
                    f"it has more rows than the limit of {limit:,}",
                    f"Drop its rows with {drop_owner(protocol.reader, name)}, or raise the limit "
                    f"with {setting('settings.filter.max_session_clicks')}",
                    source,
                    f"{'user' if protocol.reader.user else 'session'} {quoted(name)}",
                )
        yield block


def drop_owner(reader: LogFormat, owner: str) -> str:
    """Return the setting that drops one session's or user's rows."""
    column = reader.wanted[col.OWNER][0]
    return setting(
        f"settings.reader.drop_rows.{column}", [*reader.drop_rows.get(column, ()), owner]
    )


def gather_by_owner(clicks: Blocks) -> Blocks:
    """The one shuffle of clicks. After it, all those of a session or user share a block."""
    keys = min(clicks.count, MAX_KEYS)

    def route(rows: pa.Table) -> Integers:
        owners, sizes = _runs(rows)
        return np.repeat(xxhash64([owners]) % keys, sizes)

    return clicks.regroup(route, keys)


def to_sessions(clicks: pa.Table, protocol: Protocol, *, keep_rows: bool = False) -> pa.Table:
    if protocol.reader.user:
        clicks = _cut_by_gap(clicks, round(protocol.reader.gap_seconds * SECOND))
    clicks, session = grouped_in_file_order(clicks)
    sizes = ragged.run_sizes(ragged.changes(session))
    bounds = ragged.offsets(sizes)
    date = clicks[col.TIME].to_numpy()[bounds[1:] - 1]
    if protocol.split.session_date == "last-row-second":
        date = date // SECOND * SECOND
    times = _full_times(clicks)
    order = _click_order(clicks, session, times, protocol.order.clicks)
    lists = {ITEMS: clicks[col.ITEM_ID]} | {name: clicks[name] for name in _carried(clicks)}
    lists |= {TIMES: pa.array(times)} if protocol.reader.has_times else {}
    lists |= {ROWS: clicks[col.ROW]} if keep_rows else {}
    firsts = {
        col.SESSION_ID: clicks[col.OWNER].take(bounds[:-1]),
        FIRST_ROW: clicks[col.ROW].take(bounds[:-1]),
        DATE: date,
    }
    return pa.table(
        firsts | {name: ragged.nest(one.take(order), sizes) for name, one in lists.items()}
    )


def _runs(clicks: pa.Table) -> tuple[pa.Array, Integers]:
    """The owner and size of each run of clicks. Most logs keep a session's clicks together."""
    owners, is_first = ragged.whole(clicks[col.OWNER]), np.ones(len(clicks), bool)
    is_first[1:] = ragged.as_mask(pc.not_equal(owners[1:], owners[:-1]))
    return owners.filter(is_first), ragged.run_sizes(is_first)


def _carried(clicks: pa.Table) -> list[str]:
    return [name for name in clicks.column_names if name == EVENT or name.startswith(KEPT)]


def _full_times(clicks: pa.Table) -> Integers:
    times = clicks[col.TIME].to_numpy()
    return times + clicks[col.OFFSET].to_numpy() if col.OFFSET in clicks.column_names else times


def grouped_in_file_order(clicks: pa.Table) -> tuple[pa.Table, Integers]:
    """Each session's clicks together, and each click's session as a number that grows."""
    rows = clicks[col.ROW].to_numpy()
    if (rows[1:] < rows[:-1]).any():
        clicks = clicks.take(np.argsort(rows, kind="stable"))
    owners, sizes = _runs(clicks)
    runs = ragged.codes(owners)
    session = np.repeat(runs, sizes)
    if (runs[1:] > runs[:-1]).all():
        return clicks, session
    by_session = np.argsort(session, kind="stable")
    return clicks.take(by_session), session[by_session]


def _click_order(clicks: pa.Table, session: Integers, times: Integers, rule: str) -> Integers:
    order = np.arange(len(clicks))
    if rule == "file":
        return order
    key = clicks[col.OFFSET].to_numpy() if rule == "offset" else times
    is_suspect = (session[1:] == session[:-1]) & (key[1:] <= key[:-1])
    unsorted = np.flatnonzero(np.isin(session, session[1:][is_suspect], kind="table"))
    keys = {"session": session[unsorted], "key": key[unsorted]}
    if rule in ("time-item", "time-hash"):
        tied = clicks.take(unsorted)
        by_hash = rule == "time-hash"
        keys["item"] = (
            xxhash64([tied[col.OWNER], tied[col.ITEM_ID]]) if by_hash else tied[col.ITEM_ID]
        )
        keys |= {name: tied[name] for name in _carried(clicks)}
    # Arrow's sort is stable, so what is still tied stays in file order.
    by_keys = pc.sort_indices(pa.table(keys), [(name, "ascending") for name in keys])
    order[unsorted] = unsorted[by_keys.to_numpy()]
    return order


def _cut_by_gap(events: pa.Table, gap: int) -> pa.Table:
    """Name each session by its user and first event, so that a longer log gives the same ids."""
    user, times = ragged.codes(events[col.OWNER]), _full_times(events)
    order = np.lexsort((times, user))
    events, user, times = events.take(order), user[order], times[order]
    is_first = ragged.changes(user)
    is_first[1:] |= np.diff(times) > gap
    began = pc.replace_substring(
        pa.array(times[is_first], pa.timestamp("us")).cast(pa.string()), " ", "T"
    )
    began = pc.replace_substring_regex(began, r"(\.000)?000$", "")
    users = ragged.whole(events[col.OWNER].filter(is_first).cast(pa.string()))
    names = pc.binary_join_element_wise(users, began, "@")
    sessions = with_column(events, col.OWNER, names.take(np.cumsum(is_first) - 1))
    return sessions.filter(sessions[col.IS_CLICK])

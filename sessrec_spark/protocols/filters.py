"""Dropping duplicates, bots, repeats, short and long sessions, and rare items."""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.tally import Additive, Tally
from sessrec_spark.datasets import sessions as ses
from sessrec_spark.datasets.sessions import ITEMS, keep_clicks, keep_first, keep_sessions, lengths
from sessrec_spark.protocols.catalog import catalog
from sessrec_spark.protocols.definition import Filter
from sessrec_spark.protocols.steps import Sessions
from sessrec_spark.protocols.times import SECOND
from sessrec_spark.readers.summary import by_day

_ROUNDS_PER_CACHE = 4


@dataclass(frozen=True)
class Duplicates(Additive):
    by_day: Counter[int] = field(default_factory=Counter)  # dropped or not

    @classmethod
    def of(cls, sessions: pa.Table, is_duplicate: ragged.Mask) -> "Duplicates":
        return cls(by_day(ses.times(sessions)[is_duplicate]))


@dataclass(frozen=True)
class Precision(Additive):
    clicks: int = 0
    off_the_minute: int = 0

    @classmethod
    def of(cls, sessions: pa.Table) -> "Precision":
        times = ses.times(sessions)
        return cls(len(times), int(np.count_nonzero(times % (60 * SECOND))))

    @property
    def is_coarse(self) -> bool:
        """Whether times are whole minutes, so that a person's repeated click looks like a copy."""
        return self.off_the_minute < self.clicks / 100


def drop_noise(sessions: Sessions, rules: Filter, *, drop_duplicates: bool) -> Sessions:
    """Drop duplicate rows, sessions too fast for a person, and repeats."""

    def copies(rows: pa.Table) -> ragged.Mask:
        return ties(rows, with_kept=rules.duplicates == "auto")[1]

    if drop_duplicates:
        sessions = sessions.count(
            lambda rows: Tally(Duplicates.of(rows, copies(rows)), Precision.of(rows))
        )
        sessions = sessions.step(
            "Drop duplicate rows", lambda rows: keep_clicks(rows, ~copies(rows))
        )
    if (rate := rules.max_clicks_per_minute) is not None:
        name = f"Drop sessions with over {rate:g} clicks a minute"
        sessions = sessions.step(name, lambda rows: keep_sessions(rows, _rates(rows) <= rate))
    return _drop_repeats(sessions, rules)


def drop_sparse(sessions: Sessions, rules: Filter) -> Sessions:
    """Rare items, then sessions that became short: once, as published, or to a fixed point."""
    rounds = 0
    while rules.min_item_clicks > 1:
        items = catalog(sessions.blocks)
        rare = items.filter(pc.less(items[col.SUPPORT], rules.min_item_clicks))[col.ITEM_ID]
        if rounds and not len(rare):
            return sessions
        name = f"Drop items with under {rules.min_item_clicks} clicks"
        sessions = sessions.step(name, partial(_without_items, items=ragged.whole(rare)))
        sessions = _drop_repeats(sessions, rules) if rules.recheck_repeats else sessions
        sessions = _limit_length(drop_short(sessions, rules.min_session_clicks), rules)
        if not rules.fixed_point:
            return sessions
        rounds += 1
        if rounds % _ROUNDS_PER_CACHE == 0:
            sessions = sessions.cache()
    return _limit_length(sessions, rules)


def ties(sessions: pa.Table, *, with_kept: bool = False) -> tuple[ragged.Mask, ragged.Mask]:
    """For each click: whether an earlier one of its session has its time, and its item too.

    With `with_kept`, a duplicate must also agree in the kept columns.
    """
    owner, times = ragged.owners(lengths(sessions)), ses.times(sessions)
    is_tied, is_duplicate = np.zeros((2, len(owner)), bool)
    is_suspect = np.zeros(len(sessions), bool)
    is_suspect[owner[1:][(times[1:] <= times[:-1]) & (owner[1:] == owner[:-1])]] = True
    at = np.flatnonzero(is_suspect[owner])
    clicks = pd.DataFrame({"owner": owner[at], "time": times[at]})
    is_tied[at] = clicks.duplicated()
    for name in {ITEMS, ses.EVENT}.intersection(sessions.column_names):
        clicks[name] = ragged.codes(ragged.flat(sessions[name]).take(at))
    for name in sessions.column_names:
        if with_kept and name.startswith(ses.KEPT):
            clicks[name] = ragged.codes(ragged.flat(sessions[name]).take(at).fill_null(""))
    is_duplicate[at] = clicks.duplicated()
    return is_tied, is_duplicate


def drop_short(sessions: Sessions, minimum: int) -> Sessions:
    if minimum == 1:
        return sessions
    name = f"Drop sessions with under {minimum} clicks"
    return sessions.step(name, lambda rows: keep_sessions(rows, lengths(rows) >= minimum))


def truncate(sessions: Sessions, limit: int) -> Sessions:
    name = f"Keep the first {limit} clicks of a session"
    return sessions.step(name, lambda rows: keep_first(rows, np.minimum(lengths(rows), limit)))


def _drop_repeats(sessions: Sessions, rules: Filter) -> Sessions:
    if rules.repeats == "drop-consecutive":
        return sessions.step("Drop clicks that repeat the one before", _without_consecutive)
    if rules.repeats == "drop-all":
        return sessions.step("Drop clicks that repeat an earlier one", _first_copies)
    return sessions


def _rates(sessions: pa.Table) -> ragged.Floats:
    """Clicks a minute. A session counts as a minute at least, so that a double click is no bot."""
    times, firsts = ses.times(sessions), ragged.offsets(lengths(sessions))[:-1]
    duration = np.maximum.reduceat(times, firsts) - np.minimum.reduceat(times, firsts)
    return lengths(sessions) / np.maximum(duration / (60 * SECOND), 1)


def _limit_length(sessions: Sessions, rules: Filter) -> Sessions:
    limit = rules.max_session_clicks
    if rules.long_sessions == "drop":
        name = f"Drop sessions with over {limit} clicks"
        return sessions.step(name, lambda rows: keep_sessions(rows, lengths(rows) <= limit))
    return truncate(sessions, limit) if rules.long_sessions == "truncate" else sessions


def _without_items(sessions: pa.Table, items: pa.Array) -> pa.Table:
    return keep_clicks(sessions, ~ragged.as_mask(pc.is_in(ragged.flat(sessions[ITEMS]), items)))


def _session_item_pairs(sessions: pa.Table) -> ragged.Integers:
    return (ragged.owners(lengths(sessions)) << 32) + ragged.codes(ragged.flat(sessions[ITEMS]))


def _without_consecutive(sessions: pa.Table) -> pa.Table:
    return keep_clicks(sessions, ragged.changes(_session_item_pairs(sessions)))


def _first_copies(sessions: pa.Table) -> pa.Table:
    pairs = _session_item_pairs(sessions)
    is_first = np.zeros(len(pairs), bool)
    is_first[np.unique(pairs, return_index=True)[1]] = True
    return keep_clicks(sessions, is_first)

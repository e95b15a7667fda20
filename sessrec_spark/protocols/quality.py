"""What a log may hold by mistake. It is refused where it would change the result, or counted."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.errors import InputError, quoted
from sessrec_spark.core.spelling import setting, spell
from sessrec_spark.core.tally import Additive, Tally
from sessrec_spark.datasets import sessions as ses
from sessrec_spark.datasets.sessions import ITEMS, lengths
from sessrec_spark.engine.blocks import Blocks
from sessrec_spark.protocols import filters
from sessrec_spark.protocols.definition import Oddity, Order, Protocol
from sessrec_spark.protocols.sessionize import drop_owner
from sessrec_spark.protocols.times import DAY, NEVER, SECOND, Extent, show_time
from sessrec_spark.readers.click_log import Log
from sessrec_spark.readers.summary import by_day
from sessrec_spark.readers.values import MICROS_PER_UNIT

_TIE_RULES = {
    "time": "keep the order of the file",
    "time-hash": "are ordered by a hash of session and item",
    "time-item": "are ordered by item id, a pattern that a model can learn. "
    f"{setting('settings.order.clicks', 'time')} avoids that",
}
_ID_COLUMNS = {"item": ITEMS, "session": col.SESSION_ID}
_YEAR = 365 * DAY


@dataclass(frozen=True)
class SuspectClicks(Additive):
    copies: int = 0
    ties: int = 0
    repeating: int = 0  # sessions of several different clicks with any copy
    floats: Counter[str] = field(default_factory=Counter)  # ids like 17.0, by kind of id
    # Sessions of several different clicks by their last day, and those that hold each click twice.
    varied: Counter[int] = field(default_factory=Counter)
    doubled: Counter[int] = field(default_factory=Counter)


@dataclass(frozen=True)
class LongSessions(Additive):
    count: int = 0
    longest: tuple[int, str] = (0, "")  # its clicks, and its id

    def __add__(self, other: "LongSessions") -> "LongSessions":
        return LongSessions(self.count + other.count, max(self.longest, other.longest))


@dataclass(frozen=True)
class Durations(Additive):
    """How long the sessions of several clicks last."""

    by_bits: Counter[int] = field(default_factory=Counter)  # by the duration's binary digits
    first: int = NEVER
    last: int = -NEVER
    widest: tuple[int, str] = (0, "")  # the duration and id of the longest with many visits

    @classmethod
    def of(cls, sessions: pa.Table) -> "Durations":
        if not len(sessions):
            return cls()
        times, firsts = ses.times(sessions), ragged.offsets(lengths(sessions))[:-1]
        durations = np.maximum.reduceat(times, firsts) - np.minimum.reduceat(times, firsts)
        pauses = np.abs(np.diff(times, prepend=0))
        pauses[firsts] = 0
        # A few long pauses are a visitor who came back, or a wrong clock. Strangers keep coming.
        visits = 1 + np.add.reduceat(pauses > 1800 * SECOND, firsts)
        longest_pause = np.maximum.reduceat(pauses, firsts)
        lasting = durations * (longest_pause < np.where(visits >= 5, 0.9, 0.25) * durations)
        is_widest = (lasting == lasting.max()) & (lasting > 0)
        names = map(str, sessions[col.SESSION_ID].filter(is_widest).to_pylist())
        by_bits = Counter(dict(enumerate(np.bincount(np.frexp(durations)[1]).tolist())))
        widest = int(lasting.max()), max(names, default="")
        return cls(by_bits, int(times.min()), int(times.max()), widest)

    def __add__(self, other: "Durations") -> "Durations":
        return Durations(
            self.by_bits + other.by_bits,
            min(self.first, other.first),
            max(self.last, other.last),
            max(self.widest, other.widest),
        )

    @property
    def has_spanning_session(self) -> bool:
        """Whether one session covers a third of the log, and nearly all others are far shorter."""
        duration, count = self.widest[0], self.by_bits.total()
        rivals = sum(n for bits, n in self.by_bits.items() if bits > (duration // 32).bit_length())
        is_wide = duration > max((self.last - self.first) / 3, 3600 * SECOND)
        return is_wide and rivals <= max(count / 100, min(count / 10, 20))


def inspect(sessions: pa.Table, protocol: Protocol) -> Tally:
    sizes = lengths(sessions)
    is_long = sizes > protocol.filter.max_session_clicks
    names = map(str, sessions[col.SESSION_ID].filter(is_long).to_pylist())
    long = [LongSessions(1, pair) for pair in zip(sizes[is_long].tolist(), names, strict=True)]
    floats = Counter({kind: len(_float_ids(sessions, kind)) for kind in _ID_COLUMNS})
    tally = Tally(*long, SuspectClicks(floats=floats))
    if protocol.reader.has_times:
        is_dropped = is_long & (protocol.filter.long_sessions == "drop")
        durations = Durations.of(ses.keep_sessions(sessions, (sizes > 1) & ~is_dropped))
        tally += _tied_clicks(sessions) + Tally(durations)
    return tally


def refuse_long_sessions(tally: Tally, protocol: Protocol, source: str) -> None:
    if count := tally[LongSessions].count:
        (clicks, session), limit = tally[LongSessions].longest, protocol.filter.max_session_clicks
        others = f", as have {count - 1:,} more sessions" if count > 1 else ""
        raise InputError(
            f"it has {clicks:,} clicks, past the limit of {limit:,}{others}",
            f"Add {setting('settings.filter.long_sessions', 'drop')}, truncate or allow; "
            "with allow, bound the prefixes by examples.max_prefix",
            source,
            f"session {session}",
        )


def refuse_spanning_session(durations: Durations, protocol: Protocol, source: str) -> None:
    """Refuse a session id that stands for "unknown", such as 0, and so joins strangers."""
    is_meant = protocol.split.shares_sessions or "spanning-session" in protocol.filter.allow
    if is_meant or not durations.has_spanning_session:
        return
    duration, session = durations.widest
    owner = session.rpartition("@")[0] if protocol.reader.user else session
    raise InputError(
        f"it lasts {duration / (3600 * SECOND):,.0f} hours, much of the log, and the others are "
        "far shorter. Its id may be a placeholder that strangers share",
        f"Drop its rows with {drop_owner(protocol.reader, owner)}, or if it is one session, use "
        + _allowing("spanning-session", protocol),
        source,
        f"session {session}",
    )


def refuse_doubled_days(found: SuspectClicks, protocol: Protocol, source: str) -> None:
    """Refuse a log with a part twice, if the copies could not be told from repeated clicks."""
    # Real repeats double a part of a session far more often than all of it.
    are_whole = found.doubled.total() >= max(found.repeating / 2, 10)
    for day, count in sorted(found.doubled.items()):
        is_many = are_whole or count >= max(found.varied[day] / 5, 5)
        if protocol.filter.duplicates == "auto" and is_many:
            raise InputError(
                f"{count:,} sessions of {show_time(day * DAY)[:10]} hold each of their clicks "
                "twice, and the times or kept columns do not tell a copy from a repeated click",
                f"Give each row once, or use {setting('settings.filter.duplicates', 'drop')} "
                '("keep" uses them as they are)',
                source,
            )


def refuse_twin_ids(sessions: Blocks, tally: Tally, protocol: Protocol, source: str) -> None:
    """Refuse a log that spells one id as both 17 and 17.0."""
    if "twin-ids" in protocol.filter.allow:
        return
    for kind in sorted(+tally[SuspectClicks].floats):
        if twin := _first_twin(sessions, kind):
            raise InputError(
                f"the {kind} id {quoted(twin)} is also written with a decimal point, as pandas "
                "writes the integers of a column with a gap. As text these are two ids",
                "Write each id in one way, or if they do differ, use "
                + _allowing("twin-ids", protocol),
                source,
            )


def refuse_times_in_1970(extent: Extent, log: Log, protocol: Protocol) -> None:
    """Refuse numbers that were read in too fine a unit, or from the wrong one of two columns."""
    unit, last = log.format.time_format, extent.last_date
    is_number = log.format.has_times and unit in MICROS_PER_UNIT
    if not is_number or abs(last) > _YEAR or "times-in-1970" in protocol.filter.allow:
        return
    if others := log.format.present("time", log.column_names)[1:]:
        remedy = f"Use the other column with {setting('settings.reader.time', others[0])}"
    elif unit != "epoch_s":
        count = last / MICROS_PER_UNIT[unit]
        fitting = [name for name, size in MICROS_PER_UNIT.items() if count * size > _YEAR]
        remedy = f"Use {setting('settings.reader.time_format', ['epoch_s', *fitting][-1])}"
    else:
        return
    remedy += ", or if the times count from a start of their own, "
    remedy += _allowing("times-in-1970", protocol)
    raise InputError(f"read as {unit}, the log ends in 1970", remedy, log.source.path)


def notes(found: SuspectClicks, order: Order) -> list[str]:
    # A protocol that asks for file order has its ties on purpose, as the papers' do.
    if order.clicks in ("time", "offset", "file") and "clicks" in order.model_fields_set:
        return []
    sentences = [
        (
            found.copies,
            "repeat the session, time and item of another, and are kept as repeated clicks. "
            f"{setting('settings.filter.duplicates', 'drop')} drops them.",
        ),
        (found.ties, f"have the time of the one before, and {_TIE_RULES.get(order.clicks)}."),
    ]
    return [spell(f"{clicks:,} clicks {what}") for clicks, what in sentences if clicks]


def _allowing(oddity: Oddity, protocol: Protocol) -> str:
    return setting("settings.filter.allow", [*protocol.filter.allow, oddity])


def _tied_clicks(sessions: pa.Table) -> Tally:
    is_tied, is_duplicate = filters.ties(sessions)
    sizes = lengths(sessions)
    copies = np.bincount(ragged.owners(sizes)[is_duplicate], minlength=len(sizes))
    is_varied, ends = sizes - copies > 1, ses.times(sessions)[ragged.offsets(sizes)[1:] - 1]
    found = SuspectClicks(
        copies=int(is_duplicate.sum()),
        ties=int((is_tied & ~is_duplicate).sum()),
        repeating=int((is_varied & (copies > 0)).sum()),
        varied=by_day(ends[is_varied]),
        doubled=by_day(ends[is_varied & (copies > 0) & (sizes % (sizes - copies) == 0)]),
    )
    return Tally(found, filters.Duplicates.of(sessions, is_duplicate))


def _ids(sessions: pa.Table, kind: str) -> pa.Array:
    column = sessions[_ID_COLUMNS[kind]]
    return ragged.flat(column) if kind == "item" else ragged.whole(column)


def _float_ids(sessions: pa.Table, kind: str) -> pa.Array:
    """Return the ids that are written like 17.0, without the point and its zeros."""
    ids = _ids(sessions, kind)
    if pa.types.is_integer(ids.type):
        return pa.array([], pa.string())
    dotted = ids.filter(pc.match_substring(ids, ".0")).unique()
    floats = dotted.filter(pc.match_substring_regex(dotted, col.FLOAT_SPELLING))
    return pc.replace_substring_regex(floats, r"\.0+$", "")


def _first_twin(sessions: Blocks, kind: str) -> str | None:
    bare = pa.concat_arrays(sessions.collect(lambda block: _float_ids(block.rows, kind))).unique()
    found = sessions.collect(lambda b: pc.min(bare.filter(pc.is_in(bare, _ids(b.rows, kind)))))
    return min((one.as_py() for one in found if one.is_valid), default=None)

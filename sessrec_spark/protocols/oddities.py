"""What a log may hold by mistake, and a protocol keeps: it is counted, and the user is told."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark import ragged
from sessrec_spark import schema as col
from sessrec_spark.protocols.cuts import DAY, Extent
from sessrec_spark.protocols.definition import Protocol
from sessrec_spark.sessions import ITEMS, TIMES, lengths

_NOTES = {
    "copies": "{:,} clicks repeat the session, time and item of another, and are kept. "
    "Check that no part of the log is there twice.",
    "ties": "{:,} clicks have the time of the one before, and are ordered by item id. "
    "--set order.clicks=time keeps the file's order.",
    "floats": "{:,} clicks have an item id written like 17.0, which as text is not 17. "
    "Check that the log spells each id in one way.",
}


def count(sessions: pa.Table, protocol: Protocol) -> Counter[str]:
    found, items = Counter[str](), ragged.flat(sessions[ITEMS])
    if protocol.order.clicks == "time-item":  # the papers' orders are theirs, ties and all
        is_new_time = ragged.changes(ragged.flat(sessions[TIMES]).to_numpy())
        is_tied = (~is_new_time & (ragged.positions(lengths(sessions)) > 0))[1:]
        is_same = ragged.as_mask(pc.equal(items[1:], items[:-1]))
        found["copies"] = int((is_tied & is_same).sum())
        found["ties"] = int((is_tied & ~is_same).sum())
    if protocol.reader.ids == "string":
        dotted = items.filter(pc.match_substring(items, ".0"))
        is_float = ragged.as_mask(pc.match_substring_regex(dotted, col.FLOAT_SPELLING))
        found["floats"] = int(is_float.sum())
    return found


def notes(tally: Counter[str]) -> list[str]:
    return [note.format(tally[name]) for name, note in _NOTES.items() if tally[name]]


def unit_notes(extent: Extent, protocol: Protocol) -> list[str]:
    """Seconds read as milliseconds shrink every gap and period a thousandfold."""
    unit = protocol.reader.time_format
    if unit not in ("epoch_ms", "epoch_us", "epoch_ns") or extent.last_date > 365 * DAY:
        return []
    return [f"Read as {unit}, the log ends in 1970. Check the unit in reader.time_format."]

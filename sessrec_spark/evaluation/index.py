"""The truth by one kind of key: what a list needs to know of its example, sorted for look-up."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.errors import InputError
from sessrec_spark.core.names import Names
from sessrec_spark.core.ragged import Integers, Mask
from sessrec_spark.core.spelling import setting
from sessrec_spark.core.tally import Additive, Tally
from sessrec_spark.engine.blocks import Block, Blocks, hashes, total
from sessrec_spark.engine.exchange import Route
from sessrec_spark.evaluation import examples as ex
from sessrec_spark.evaluation.items import Items
from sessrec_spark.predictions.keys import BY_GOAL, BY_SESSION, DETAIL, ID, SERVED_AT, Key
from sessrec_spark.predictions.reading import CODE, with_code
from sessrec_spark.predictions.values import renest

SLOT = "slot"  # an example's block and its row there, as one number
IS_SHOWN = "is_shown"  # one of a fixed sample of examples, whose lists are kept to be shown

_ITEM_COLUMNS = (col.TARGET, col.TARGETS, col.PREFIX, ex.REST, ex.LAST_TARGET)
_SHOWN_EXAMPLES = 2000


@dataclass(frozen=True)
class Index:
    blocks: Blocks
    route: Route
    empty: pa.Table


@dataclass(frozen=True)
class _Repeated(Additive):
    keys: Names = field(default_factory=Names)


def build(examples: ex.Examples, key: Key, items: Items, path: str, *, shows: bool) -> Index:
    """Refuses a truth in which the key does not tell the examples apart."""
    count, stride = examples.blocks.count, examples.count // _SHOWN_EXAMPLES + 1

    def entries(block: Block) -> Block:
        rows, names = block.rows, block.rows.column_names
        columns = {ID: rows[key.id], SLOT: (block.key << 32) + np.arange(len(rows))}
        if key.detail or key.is_served:  # without a time, a request's last example is meant
            columns[DETAIL] = rows[key.detail or col.POSITION]
        columns |= {
            name: _named(ragged.whole(rows[name]), items) for name in _ITEM_COLUMNS if name in names
        }
        others = [ex.END, ex.LAST_REPEATS, ex.ANSWERED_AT] + [col.POSITION] * key.is_served
        columns |= {name: rows[name] for name in others if name in names}
        if shows:
            columns[IS_SHOWN] = hashes(rows[col.EXAMPLE_ID]) % stride == 0
        table = pa.table(columns)
        return Block(
            with_code(table.filter(table[ID].is_valid()) if table[ID].null_count else table),
            block.key,
        )

    def route(rows: pa.Table) -> Integers:
        return (rows[CODE].to_numpy() >> 15) % count  # a sorted file meets few blocks at a time

    def in_order(block: Block) -> Block:
        order = [name for name in (CODE, DETAIL, col.POSITION) if name in block.rows.column_names]
        rows = ragged.sorted_by(block.rows, *order)
        is_first = ragged.run_starts(rows, ID, *[DETAIL] * bool(key.detail))
        is_second = ~is_first & np.roll(is_first, 1) & (not key.is_served)
        twice = Names.of(key_names(rows.filter(is_second), key))
        return Block(rows, block.key, Tally(_Repeated(twice)))

    blocks = examples.blocks.transform(entries).regroup(route, count).transform(in_order).cache()
    outlines = blocks.outlines()
    twice = total(block.tally for block in outlines)[_Repeated].keys
    if twice and key == BY_SESSION:
        problem = (
            f"the predictions are keyed by session alone, and these have several examples: {twice}"
        )
        raise InputError(problem, "Add example_id, position or time to the predictions", path)
    if twice:
        remedy = f"Keep one row each, or for several targets add {setting('targets', 'many')}"
        raise InputError(f"an example is in the truth twice: {twice}", remedy, path)
    return Index(blocks, route, outlines[0].rows)


def locate(rows: pa.Table, index: pa.Table, key: Key) -> tuple[Integers, Mask]:
    """Each prediction's row in a block of the index, or -1; and which of those are no error."""
    codes, wanted = index[CODE].to_numpy(), rows[CODE].to_numpy()
    if not len(codes):
        return np.full(len(rows), -1), np.full(len(rows), key.is_served)
    at = np.searchsorted(codes, wanted, "right") - 1
    is_known = codes[at] == wanted
    if pa.types.is_string(index[ID].type):  # equal hashes prove nothing
        is_known &= ragged.as_mask(pc.equal(index[ID].take(at.clip(0)), rows[ID]))
    is_found = is_known
    if key.detail:
        details, asked, first = (
            index[DETAIL].to_numpy(),
            rows[DETAIL].to_numpy(),
            np.searchsorted(codes, wanted),
        )
        at = last_up_to(details, asked, first, at + 1)
        at = np.where(is_known, np.maximum(at, first), at) if key.is_request else at
        is_found = is_known & (at >= first) & (key.is_served or details[at] == asked)
    if key.is_served and DETAIL in rows.column_names:
        is_found = is_found & (rows[DETAIL].to_numpy() < index[ex.ANSWERED_AT].to_numpy()[at])
    is_late = np.zeros(len(rows), bool)
    if SERVED_AT in rows.column_names:
        is_late = is_found & (rows[SERVED_AT].to_numpy() >= index[ex.ANSWERED_AT].to_numpy()[at])
    # OTTO's submissions answer every goal of a session, also those that have no target.
    is_normal = (is_known & (key == BY_GOAL)) | key.is_served | is_late
    return np.where(is_found & ~is_late, at, -1), is_normal


def key_names(rows: pa.Table, key: Key) -> pa.Array:
    ids = ragged.whole(rows[ID].cast(pa.string()))
    if key.detail != col.POSITION:
        return ids
    return pc.binary_join_element_wise(
        ids, ragged.whole(rows[DETAIL].cast(pa.string())), " at position "
    )


def last_up_to(values: Integers, limits: Integers, low: Integers, high: Integers) -> Integers:
    """A binary search in each sorted range. It gives `low` - 1 if all are above the limit."""
    while (is_open := low < high).any():
        middle = (low + high) // 2
        goes_right = is_open & (values.take(middle, mode="clip") <= limits)
        low, high = (
            np.where(goes_right, middle + 1, low),
            np.where(is_open & ~goes_right, middle, high),
        )
    return low - 1


def _named(column: pa.Array, items: Items) -> pa.Array:
    if items.ids == "raw":
        return column
    return (
        renest(items.named(column.flatten()), column)
        if pa.types.is_list(column.type)
        else items.named(column)
    )

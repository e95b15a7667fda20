"""A table of predictions in any layout, as blocks of keys and lists."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.errors import InputError
from sessrec_spark.core.ragged import Integers, Mask
from sessrec_spark.core.tally import Additive, Tally
from sessrec_spark.engine.blocks import MAX_KEYS, Block, Blocks, hashes
from sessrec_spark.metrics.ranking import Lists
from sessrec_spark.predictions import values
from sessrec_spark.predictions.columns import Expected, Roles
from sessrec_spark.predictions.grouping import group_parts, is_too_long, nest_rows
from sessrec_spark.predictions.items import Items
from sessrec_spark.predictions.keys import DETAIL, ID, SERVED_AT, Key, recognise_key
from sessrec_spark.predictions.layouts import Layout, recognise_layout
from sessrec_spark.predictions.schema import (
    EMPTY_ENTRIES,
    FIRST_RANK,
    HAS_REPEATS,
    IS_DOUBLED,
    IS_OTHER_FOLD,
    LABEL,
    MIXED,
    MODEL,
    ROWS,
)
from sessrec_spark.readers.expansion import MAX_LIST
from sessrec_spark.readers.records import Records, as_text
from sessrec_spark.readers.sources import Convert, Source
from sessrec_spark.readers.tables import Table
from sessrec_spark.readers.text import plain_name

if TYPE_CHECKING:
    from sessrec_spark.predictions.source import Reading

CODE = "code"  # ID as an integer: itself, or a hash of its text

_VARIANT = "variant"  # of the model; or of the item, if it varies within a list
_MODEL_COLUMNS = (
    "model", "model_name", "model_id", "model_version", "algorithm", "algo", "recommender",
    "run", "run_id", "seed", "arm", _VARIANT,
)  # fmt: skip


@dataclass(frozen=True)
class ModelLabels(Additive):
    """Some values of columns such as `model`, as pairs of a column's name and a value."""

    seen: Counter[tuple[str, str]] = field(default_factory=Counter)
    of_items: Counter[str] = field(default_factory=Counter)  # columns that describe the items

    @property
    def varying(self) -> list[str]:
        """The columns that have several values."""
        counts = Counter(name for name, _ in self.seen)
        return sorted(
            name for name, count in counts.items() if count > 1 and not self.of_items[name]
        )


def names_a_model(column: str) -> bool:
    """Return whether a column of this name says which model made a list."""
    return plain_name(column) in map(plain_name, _MODEL_COLUMNS)


@dataclass(frozen=True)
class Fold:
    """One fold's rows, of a table that has all of a collection's."""

    column: str
    wanted: str
    known: list[str]

    def rows_of(self, records: Records) -> Mask:
        labels = pc.replace_substring_regex(as_text(records.fields[col.FOLD]), r"^folds/|\.0$", "")
        records.reject(
            ~ragged.as_mask(pc.is_in(labels, pa.array(self.known))),
            lambda at: f"there is no fold {labels[at]}",
            f"Number the folds from {self.known[0]} to {self.known[-1]}",
        )
        return ragged.as_mask(pc.equal(labels, self.wanted))


@dataclass(frozen=True)
class Recognised:
    source: Source
    convert: Convert
    key: Key
    layout: str
    description: str
    is_verified: bool = False  # it carries the truth's split_id
    notes: tuple[str, ...] = ()
    has_times: bool = False  # so it is a log of lists as they were served
    guessed_time: str | None = None  # as in `Keying`
    variant: str = ""  # the table's name for that column

    read_rows: Callable[[Records], tuple[pa.Table, Mask]] | None = None
    no_rows: pa.Table | None = None
    model_columns: dict[str, str] = field(default_factory=dict)  # the table's name for each role

    def frame(self, items: Items) -> DataFrame:
        """Return a row for each list, in the columns that `predictions/schema.py` describes.

        `items` is `truth.items(ids)`. Nothing is read until the frame is used. After one use, call
        `first_fault` if a row has `is_bad`, and else `source.account(sum of rows, 0)`.
        """
        has_padding = self._has_padding(items)
        rows = self._read(items, has_padding)
        if self.layout not in ("scores", "ranks"):
            return rows
        return group_parts(rows, items, by_rank=self.layout == "ranks", has_padding=has_padding)

    def mixtures(self) -> dict[str, Column]:
        """Return an aggregate of `frame` for each model column, by the table's name for it.

        It is true if the column has several values. It needs the columns `model_*` and `mixed_*`.
        """
        found = {}
        for role, name in self.model_columns.items():
            varies = F.min(MODEL + role) != F.max(MODEL + role)
            if self.layout in ("scores", "ranks"):
                is_mixed = F.count_if(F.col(MIXED + role)) > 0
                varies = varies & ~is_mixed if role == _VARIANT else varies | is_mixed
            found[name] = varies
        return dict(sorted(found.items()))

    def _has_padding(self, items: Items) -> bool:
        names = [name for name in (col.ITEMS, col.ITEM_ID) if name in self.no_rows.column_names]
        kinds = [values.element_type(self.no_rows[name].type) for name in names]
        return kinds == [pa.int64()] and items.has_padding

    def _read(self, items: Items, has_padding: bool) -> DataFrame:
        ties = items if items.tie_order else None
        finish = partial(_finish, self.layout, ties, has_padding)
        schema = finish(self.no_rows).schema
        schema = pa.schema([*schema, (col.IS_BAD, pa.bool_()), (IS_OTHER_FOLD, pa.bool_())])
        return self.source.frame(
            partial(_read_lists, self.read_rows, finish, self.no_rows, schema), schema
        )

    def lists(self) -> Blocks:
        """A row for each list: CODE, ID, perhaps DETAIL, and ITEMS or the target's RANK."""
        blocks, by_rank = self.source.read(self.convert), self.layout == "ranks"
        if self.layout not in ("scores", "ranks"):
            return blocks
        # An example's rows may lie anywhere, so they meet first. Those side by side travel as one.
        count = min(blocks.count, MAX_KEYS)
        met = blocks.regroup(
            lambda rows: hashes(pa.array(rows[CODE].to_numpy() >> 8)) % count, count
        )
        met = met.transform(partial(_note_variants, self.variant))
        return met.map(lambda rows: _whole_lists(rows, by_rank))

    def first_fault(self) -> InputError:
        if self.layout in ("scores", "ranks"):
            parts = self._read(Items("raw"), False)
            lists = parts.groupBy([name for name in parts.columns if name in (ID, DETAIL)])
            if found := lists.agg(is_too_long().alias("long")).where("long").orderBy(ID).first():
                problem = f"a list is longer than the limit of {MAX_LIST:,} entries"
                remedy = "Cut each list to the entries that matter"
                return InputError(problem, remedy, self.source.path, f"key {found[ID]}")
        return self.source.first_fault(self.convert)


def _read_lists(read_rows, finish, no_rows, schema, records: Records) -> pa.Table:  # type: ignore[no-untyped-def]
    rows, is_wanted = read_rows(records)
    is_bad = records.is_bad
    lists = finish(no_rows if is_bad.any() else rows if is_wanted.all() else rows.filter(is_wanted))
    no = np.zeros(len(lists), bool)
    lists = ragged.with_columns(lists, {col.IS_BAD: no, IS_OTHER_FOLD: no})
    lists = lists.select(schema.names).cast(schema)
    if others := len(records) if is_bad.any() else int((~is_wanted).sum()):
        rest = {ROWS: others, col.IS_BAD: bool(is_bad.any()), IS_OTHER_FOLD: not is_bad.any()}
        lists = pa.concat_tables([lists, pa.Table.from_pylist([rest], schema)])
    return lists


def _finish(layout: str, ties: Items | None, has_padding: bool, rows: pa.Table) -> pa.Table:
    if layout in ("scores", "ranks"):
        return nest_rows(rows, ties)
    columns = {ROWS: np.ones(len(rows), np.int64)}
    if col.ITEMS in rows.column_names:
        given = ragged.whole(rows[col.ITEMS])
        lists = Lists.of(given, rows[col.SCORES] if col.SCORES in rows.column_names else None)
        if lists.scores is not None:
            lists = lists.keep(lists.scores > -np.inf)
            if layout != "session-rec":
                lists = lists.best_first(ties and ties.tie_order)
        lists = lists.without_padding() if has_padding else lists
        if lists.scores is not None:
            columns[col.SCORES] = ragged.nest(lists.scores, lists.sizes)
        flat = (
            pc.if_else(lists.is_empty, None, lists.items) if lists.is_empty.any() else lists.items
        )
        offsets = pa.array(lists.starts, pa.int32())
        columns[col.ITEMS] = pa.ListArray.from_arrays(offsets, flat, mask=given.is_null())
        columns[HAS_REPEATS], _ = lists.keep(~lists.is_empty).repeats()
        columns[EMPTY_ENTRIES] = ragged.count_each(lists.is_empty, lists.sizes)
    return ragged.with_columns(rows, columns)


def recognise(
    table: Table,
    reading: "Reading",
    expected: Expected,
    fold: Fold | None = None,
    by: Sequence[str] = (),
) -> Recognised:
    """Find a table's layout and key. Its lists keep the model columns that `by` names."""
    roles = Roles(table, reading, expected)
    layout = recognise_layout(roles)
    keying = recognise_key(roles, layout)
    columns = keying.columns | layout.columns | ({col.FOLD: fold.column} if fold else {})
    split_id = expected.split_id if roles.has(col.SPLIT_ID) else None
    columns |= {col.SPLIT_ID: roles.found[col.SPLIT_ID]} if split_id else {}
    labels = _label_columns(table, layout)
    kept = {name: role for name in by for role in labels if plain_name(role) == plain_name(name)}
    is_long, readers = layout.is_long, (keying.read, layout.read)

    models = {role: name for role, name in labels.items() if role not in kept.values()}

    def read_rows(records: Records) -> tuple[pa.Table, Mask]:
        if split_id:
            _reject_other_splits(records, split_id)
        is_wanted = fold.rows_of(records) if fold else np.ones(len(records), bool)
        rows = {name: v for read in readers for name, v in read(records).items()}
        rows |= {LABEL + n: as_text(records.fields[role]).fill_null("") for n, role in kept.items()}
        rows |= {MODEL + role: as_text(records.fields[role]) for role in models}
        return pa.table(rows), is_wanted

    empty = {role: pa.array([], table.type_of(name)) for role, name in (columns | labels).items()}
    no_rows, _ = read_rows(Records(empty, np.arange(0), list, 0))

    def convert(records: Records) -> Block:
        if split_id:
            _reject_other_splits(records, split_id)
        is_wanted = fold.rows_of(records) if fold else np.ones(len(records), bool)
        rows = pa.table({name: v for read in readers for name, v in read(records).items()})
        for name, role in kept.items():
            rows = rows.append_column(LABEL + name, as_text(records.fields[role]).fill_null(""))
        if is_long and _VARIANT in labels:
            rows = rows.append_column(_VARIANT, as_text(records.fields[_VARIANT]).fill_null(""))
        is_wanted = is_wanted & ~records.is_bad
        rows = rows if is_wanted.all() else rows.filter(is_wanted)
        rows = _nested(rows) if is_long else rows
        seen = Counter(
            (name, value)
            for role, name in labels.items()
            if role not in kept.values()
            for value in _two_values(records.fields[role].filter(is_wanted))
        )
        return Block(with_code(rows), tally=Tally(ModelLabels(seen)))

    return Recognised(
        table.select(columns | labels),
        convert,
        keying.key,
        layout.name,
        f"{table.format}, {layout.description}, {keying.key.description}",
        is_verified=bool(split_id),
        notes=_notes(table, layout, expected),
        has_times=col.TIME in keying.columns and not keying.guessed_time,
        guessed_time=keying.guessed_time,
        variant=labels.get(_VARIANT, ""),
        read_rows=read_rows,
        no_rows=no_rows,
        model_columns=models,
    )


def with_code(rows: pa.Table) -> pa.Table:
    return rows.append_column(CODE, [codes_of(rows[ID])])


def codes_of(ids: pa.ChunkedArray) -> Integers:
    return hashes(ids) if pa.types.is_string(ids.type) else ids.to_numpy()


def _label_columns(table: Table, layout: Layout) -> dict[str, str]:
    """Find the columns that say which model made a list. Scored rows of two would blend."""
    is_strict = layout.name == "scores"
    found: dict[str, str] = {}
    for role in _MODEL_COLUMNS:
        with nullcontext() if is_strict else suppress(InputError):
            found |= table.find({role: [role]})
    return {
        role: name
        for role, name in found.items()
        if name not in layout.columns.values()
        and not pa.types.is_nested(kind := table.type_of(name))
        and not isinstance(kind, pa.BaseExtensionType)
        and (is_strict or name not in table.uneven)
    }


def _note_variants(name: str, block: Block) -> Block:
    """Count the lists within which the variant varies, so that it is the item's."""
    if _VARIANT not in block.rows.column_names:
        return block
    lists = block.rows.group_by(_list_key(block.rows)).aggregate([(_VARIANT, "count_distinct")])
    mixed = int((lists[f"{_VARIANT}_count_distinct"].to_numpy() > 1).sum())
    found = Tally(ModelLabels(of_items=Counter({name: mixed})))
    return Block(block.rows, block.key, block.tally + found)


def _two_values(column: pa.Array) -> list[str]:
    return as_text(column).unique().drop_null()[:2].to_pylist()


def _reject_other_splits(records: Records, split_id: str) -> None:
    given = as_text(records.fields[col.SPLIT_ID])
    records.reject(
        ~ragged.as_mask(pc.equal(given, split_id)),
        lambda at: f"the file is of another split: its split_id is {given[at]}, not {split_id}",
        "Predict again on this dataset",
    )


def _list_key(rows: pa.Table) -> list[str]:
    """Return the columns in which all rows of one list agree."""
    return [name for name in rows.column_names if name in (ID, DETAIL) or name.startswith(LABEL)]


def _one_row_each(rows: pa.Table, key: list[str], is_first: Mask) -> pa.Table:
    """Return each list's key, and the time of its latest row if the rows have times."""
    lists = rows.select(key).filter(is_first)
    if SERVED_AT not in rows.column_names:
        return lists
    latest = np.maximum.reduceat(rows[SERVED_AT].to_numpy(), np.flatnonzero(is_first))
    return lists.append_column(SERVED_AT, pa.array(latest))


def _nested(rows: pa.Table) -> pa.Table:
    """Each run of rows with one key, as a list."""
    key = _list_key(rows) + ([_VARIANT] if _VARIANT in rows.column_names else [])
    is_first = ragged.run_starts(rows, *key)
    sizes = ragged.run_sizes(is_first)
    lists = {col.ITEMS: rows[col.ITEM_ID], col.SCORES: rows[col.SCORE]}
    nested = {name: ragged.nest(values, sizes) for name, values in lists.items()}
    return ragged.with_columns(_one_row_each(rows, key, is_first), nested)


def _whole_lists(parts: pa.Table, by_rank: bool) -> pa.Table:
    key = [CODE, *_list_key(parts)]
    parts = ragged.sorted_by(parts, *key)
    is_first = ragged.run_starts(parts, *key)
    bounds = ragged.offsets(ragged.lengths(parts[col.ITEMS]))
    sizes = np.diff(bounds[np.append(is_first, True)])
    lists = Lists(ragged.flat(parts[col.ITEMS]), sizes, ragged.flat(parts[col.SCORES]).to_numpy())
    columns = _stated_ranks(lists) if by_rank else {col.SCORES: ragged.nest(lists.scores, sizes)}
    items = lists.best_first(None) if by_rank else lists
    rows = _one_row_each(parts, key, is_first)
    return ragged.with_columns(rows, columns | {col.ITEMS: items.as_array()})


def _stated_ranks(lists: Lists) -> dict[str, Integers | Mask]:
    assert lists.scores is not None
    ranks, starts = -lists.scores, lists.starts[:-1]
    first, last = np.minimum.reduceat(ranks, starts), np.maximum.reduceat(ranks, starts)
    has_gap = last - first >= lists.sizes
    is_doubled, _ = Lists(pa.array(ranks), lists.sizes).repeats()
    return {IS_DOUBLED: is_doubled, FIRST_RANK: np.where(has_gap, -1, first).astype(np.int64)}


def _notes(table: Table, layout: Layout, expected: Expected) -> tuple[str, ...]:
    given, is_long = (
        values.element_type(layout.item_type or pa.null()),
        expected.types[col.TARGET] == "long",
    )
    is_alike = pa.types.is_integer(given) if is_long else values.is_text(given)
    if is_alike or given == pa.null() or table.is_text:
        return ()
    theirs = "integers" if is_long else "text"
    return (
        f"Its ids are of type {given} and the truth's are {theirs}; each was converted exactly.",
    )

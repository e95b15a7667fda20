"""A plain truth table: `example_id`, its target or targets, and if known its session."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.errors import InputError
from sessrec_spark.core.spelling import setting
from sessrec_spark.core.tally import Additive, Tally
from sessrec_spark.engine.blocks import Block
from sessrec_spark.metrics import segments
from sessrec_spark.metrics.ranks import GAINS
from sessrec_spark.metrics.registry import OTTO_WEIGHTS
from sessrec_spark.predictions import columns, lists, values
from sessrec_spark.predictions.columns import Expected
from sessrec_spark.predictions.keys import GOAL_NUMBER
from sessrec_spark.readers.records import Records, as_text
from sessrec_spark.readers.sources import Convert, Source
from sessrec_spark.readers.tables import Table
from sessrec_spark.readers.text import plain_name

_RELEVANCE = "relevance"
_IDS = (col.EXAMPLE_ID, col.SESSION_ID, col.POSITION)
SPELLINGS = {role: columns.SPELLINGS[role] for role in (*_IDS, col.SPLIT_ID)} | {
    col.TARGET: ("target", "next_item", "label"),
    col.TARGETS: ("targets",),
}
# 1,234 or 1.2E+08, as a spreadsheet saves an id: refused as a number, where as text it would miss.
_NUMERIC = r"^((0|-?[1-9]\d{0,17})(\.0*)?|[1-9]\d{0,2}([,.'\pZ]\d{3})+|\d([.,]\d+)?[eE]\+\d+|)$"

# Columns that we do not use, but that may say which rows are targets. The first names can only be
# a verdict on the target. The others are one where an example has a row for each of several items.
_VERDICT = re.compile(
    r"(is|was|has)?(click|clicked|label|relevant|relevance|gain|positive)s?|istarget"
)
_OUTCOME = re.compile(
    r"(is|was|has|n|num)?(click|rel|rating|grade|score|weight|reward|feedback|y|target|negative"
    r"|purchased?|bought|ordered|converted|conversion|liked?|watched|viewed|engaged|interacted"
    r"|(event|action|interaction|behaviou?r)(type|name)?|type|split)s?"
)
_YES = r"(?i)^(1(\.0*)?|t|true|y|yes)$"
_NO = r"(?i)(^|[\s,;|\[({])(0(\.0*)?|-\d[\d.]*|f|false|n|no)($|[\s,;|\])}])"
# Before the name of an unused column of yes and no, or one with a 0; and what to look for.
_FLAGS = {"flag:": _YES, "zero:": r"^0(\.0*)?$"}
_COUNTER = re.compile(r"|unnamed0|c0|id|indexlevel0|.*(index|idx|rank|position|step|order|offset)")
_RIVAL = "rival"  # a second column of targets
_SAY_WHAT_IT_IS = (
    f"If it grades the items, call it relevance and use {setting('targets', 'many')}: rows of 0 "
    "are then no targets. Otherwise keep only the rows of targets, and drop the column. "
    f"If every row is a target, add {setting('accept_suspect', True)}"
)
# The stand-in target of a judged query without a relevant item, which no list holds.
_NO_TARGET = {pa.string(): "(no relevant item)", pa.int64(): 2 - 2**63}


@dataclass(frozen=True)
class TruthTable:
    """`convert` gives TARGET; or TARGETS and perhaps GAINS, which `tidy_targets` finishes."""

    source: Source
    convert: Convert
    expected: Expected
    has_lists: bool = False
    is_long: bool = False  # an example may have several rows
    may_be_single: bool = False  # it is a next-item truth if no example turns out to have more
    is_trec: bool = False  # so trec_eval's rules hold, for ties and for queries without targets


@dataclass(frozen=True)
class TargetCounts(Additive):
    examples: int = 0
    without_targets: int = 0
    with_several: int = 0
    repeated: int = 0


def read_truth(
    table: Table, *, many: bool, by: Sequence[str], prefixes: bool, accept_suspect: bool
) -> TruthTable:
    """`many` says that a repeated `example_id` is meant. `by` names the columns to group by."""
    if any(name.startswith("labels.") for name in table.schema.names) and not by:
        return _otto_labels(table)
    is_qrels = table.format in ("TREC", "JSON")
    found = _columns(table, many=many or is_qrels, is_qrels=is_qrels)
    found |= _needed(table, [col.PREFIX], setting("exclude_seen", True)) if prefixes else {}
    groups = {
        segments.Segment(n).column: own for n, own in _needed(table, by, setting("by")).items()
    }
    types, split_id = _survey(table, found)
    is_long, separator = col.TARGET in found and (is_qrels or many), table.separator
    between = _separators(table, found, types[col.TARGET])
    flags = (
        {} if is_qrels or accept_suspect else _check_unused(table, found | groups, is_long=is_long)
    )

    def convert(records: Records) -> Block:
        fields, kind = records.fields, types[col.TARGET]
        rows = {r: values.read_ids(records, r, fields[r], types[r]) for r in types if r in fields}
        ids = rows[col.EXAMPLE_ID]
        records.label = lambda at: f"example {ids[at]}" if ids[at].is_valid else ""
        for role in {col.TARGETS, col.PREFIX} & fields.keys():
            rows[role] = _id_lists(records, role, kind, between.get(role))
        if col.TARGET in rows:
            is_blank = ragged.as_mask(pc.equal(as_text(fields[col.TARGET]), ""))
            records.reject(is_blank, lambda _: "target is missing", "Fill it in, or drop the row")
        if _RIVAL in fields:
            _reject_rival(records, rows[col.TARGET], kind, found)
        if is_long:
            rows[col.TARGETS] = ragged.nest(rows.pop(col.TARGET), np.ones(len(records), np.int64))
        if _RELEVANCE in fields:
            rows[GAINS] = _gains(records, rows[col.TARGETS], is_long, separator)
        rows |= {name: as_text(fields[name]).fill_null("") for name in groups}
        rows |= {
            name: _matches(fields[name], _FLAGS[name[: name.index(":") + 1]]) for name in flags
        }
        return Block(records.good(pa.table(dict(sorted(rows.items())))))

    found.pop(col.SPLIT_ID, None)
    has_lists = is_long or col.TARGETS in found
    source, expected = table.select(found | groups | flags), Expected(types, split_id)
    may_be_single, is_trec = is_qrels and not many, table.format == "TREC"
    return TruthTable(source, convert, expected, has_lists, is_long, may_be_single, is_trec)


def _columns(table: Table, *, many: bool, is_qrels: bool) -> dict[str, str]:
    """Return the column of each role, with TARGET or TARGETS."""
    found = table.find(SPELLINGS)
    grades = table.find({_RELEVANCE: ("relevance", "gain", "gains") + ("score",) * is_qrels})
    if many and col.TARGETS in found:
        found.pop(col.TARGET, None)
    elif many and (items := table.find({col.TARGET: (col.ITEM_ID,)})):
        if found.get(col.TARGET, "").casefold() == "label":
            remedy = "Rename label to relevance if it grades the item, and otherwise to target"
            raise InputError("item_id and label could each be the target", remedy, table.path)
        found = items | found
    if col.EXAMPLE_ID not in found or not {col.TARGET, col.TARGETS} & found.keys():
        absent = col.TARGET if col.EXAMPLE_ID in found else col.EXAMPLE_ID
        problem = f"the truth has no column {absent} among {', '.join(table.schema.names)}"
        raise InputError(problem, "Give a dataset, or a table of example_id and target", table.path)
    if col.TARGET in found and pa.types.is_list(table.type_of(found[col.TARGET])):
        remedy = "Give one target for each example, or call the column targets"
        raise InputError("target is a list", remedy, table.path)
    if col.TARGET in found:
        others = [n for n in (col.TARGETS, "next_item") if not _is_named(found[col.TARGET], n)]
        found.pop(col.TARGETS, None)
        found |= table.find({_RIVAL: others})
    return found | grades if many or col.TARGET not in found else found


def _is_named(column: str, name: str) -> bool:
    return plain_name(column) == plain_name(name)


def _reject_rival(
    records: Records, targets: pa.Array, kind: col.IdType, found: dict[str, str]
) -> None:
    """Reject the rows whose second column of targets says something else than the first."""
    rival, raw = found[_RIVAL], records.fields[_RIVAL]
    remedy = "Drop the column that you do not mean"
    if _is_named(rival, col.TARGETS) or pa.types.is_list(raw.type):
        others = _id_lists(records, _RIVAL, kind, None)
        sizes = values.sizes_of(others)
        is_same = pc.equal(others.flatten(), targets.take(ragged.owners(sizes)))
        differs = (ragged.count_each(~ragged.as_mask(is_same), sizes) > 0) | (sizes == 0)
        remedy = f"Add {setting('targets', 'many')} to use {rival}, or drop that column"
    else:
        differs = ~ragged.as_mask(pc.equal(values.read_ids(records, rival, raw, kind), targets))
    problem = f"the columns {found[col.TARGET]} and {rival} name different targets"
    records.reject(differs, lambda _: problem, remedy)


def _check_unused(table: Table, found: dict[str, str], *, is_long: bool) -> dict[str, str]:
    """Refuse a column that, by its name and values, may say which rows are targets.

    Returns the other columns of yes and no, or with a 0, which must not vary so within an example.
    """
    unused = [name for name in table.schema.names if name not in found.values()]
    is_graded = _RELEVANCE in found
    named = [
        name
        for name in unused
        if _VERDICT.fullmatch(plain_name(name))
        or (is_long and _OUTCOME.fullmatch(plain_name(name)))
    ]
    others = [name for name in unused if is_long and name not in {*named, *table.uneven}]
    items = [name for name in unused if plain_name(name) in ("itemid", "item", "docid")]
    target = [found[col.TARGET]] if items and col.TARGET in found else []
    marks = _marks(table, target if is_graded else [*named, *others, *target])
    flags = {}
    for name, seen in marks.items():
        is_flag = seen == {"yes", "no"}
        if name in target and is_flag:
            problem = f"{name} holds only 0 and 1, so {items[0]} may be the target"
            remedy = (
                f"If so, rename {name} to relevance and use {setting('targets', 'many')}; "
                f"if not, drop {items[0]}"
            )
            raise InputError(problem, remedy, table.path)
        if name in named and ("no" in seen or (is_long and len(seen) > 1)):
            raise _unused_column(name, table.path)
        if name in others and "no" in seen and not pa.types.is_list(table.type_of(name)):
            if is_flag:
                flags[f"flag:{name}"] = name
            elif not _COUNTER.fullmatch(plain_name(name)):
                flags[f"zero:{name}"] = name
    return flags


def _marks(table: Table, names: Sequence[str]) -> dict[str, set[str]]:
    """Return what each column holds: "yes", "no" and a few other values; nothing if it is empty."""
    columns = {
        name: name
        for name in names
        if values.may_hold_numbers(kind := values.element_type(table.type_of(name)))
        or kind == pa.bool_()
    }

    def look(records: Records) -> Block:
        seen = {}
        for name in columns:
            cells = records.fields[name]
            cells = cells.flatten() if pa.types.is_list(cells.type) else cells
            text = as_text(cells.unique()).fill_null("")
            marks = pc.if_else(_matches(text, _NO), "no", text)
            marks = pc.if_else(_matches(text, _YES), "yes", marks)
            marks = pc.if_else(pc.is_in(text, pa.array(["", "nan"])), "", marks).unique()
            is_mark = pc.is_in(marks, pa.array(["yes", "no", ""]))
            few = marks.filter(is_mark).to_pylist() + marks.filter(pc.invert(is_mark))[:2].tolist()
            seen[name] = pa.array([few], pa.list_(pa.string()))
        return Block(pa.table(seen))

    if not columns:
        return {}
    blocks = table.select(columns).read(look).collect(lambda block: block.rows.to_pylist())
    found = {n: {mark for rows in blocks for row in rows for mark in row[n]} for n in columns}
    # Beside values, an empty cell says no.
    return {n: {mark or "no" for mark in seen} for n, seen in found.items() if seen - {""}}


def _matches(cells: pa.Array, pattern: str) -> ragged.Mask:
    return ragged.as_mask(pc.match_substring_regex(as_text(cells), pattern))


def _unused_column(name: str, path: str, place: str = "") -> InputError:
    problem = f"the column {name} may say that some rows are no targets, or grade them"
    return InputError(problem, _SAY_WHAT_IT_IS, path, place)


def without_flags(rows: pa.Table, path: str) -> pa.Table:
    """Drop the unused columns of yes and no, and refuse one that varies within an example."""
    flags = [name for name in rows.column_names if name.startswith(tuple(_FLAGS))]
    for name in flags:
        differs = ragged.run_starts(rows, name) & ~ragged.run_starts(rows, col.EXAMPLE_ID)
        if differs.any():
            place = f"example {rows[col.EXAMPLE_ID][int(differs.argmax())]}"
            raise _unused_column(name.partition(":")[2], path, place)
    return rows.drop_columns(flags)


def with_stand_ins(rows: pa.Table) -> pa.Table:
    """Give each query without a target one that no list holds, so that it scores 0."""
    is_empty = ragged.lengths(rows[col.TARGETS]) == 0
    stand_ins = {col.TARGETS: _NO_TARGET[rows[col.TARGETS].type.value_type], GAINS: 0.0}
    filled = {
        name: pc.if_else(is_empty, pa.scalar([one], rows[name].type), ragged.whole(rows[name]))
        for name, one in stand_ins.items()
    }
    return ragged.with_columns(rows, filled)


def tidy_targets(block: Block, is_long: bool) -> Block:
    """Each example's distinct, relevant targets, ascending. A repeat keeps its best gain."""
    rows = block.rows
    is_first = ragged.run_starts(rows, col.EXAMPLE_ID) if is_long else np.ones(len(rows), bool)
    owner = np.repeat(np.cumsum(is_first) - 1, ragged.lengths(rows[col.TARGETS]))
    has_gains = GAINS in rows.column_names
    loss = -ragged.flat(rows[GAINS]).to_numpy() if has_gains else np.full(len(owner), -1.0)
    pairs = pa.table({"owner": owner, "item": ragged.flat(rows[col.TARGETS]), "loss": loss})
    pairs = ragged.sorted_by(pairs.filter(loss < 0), "owner", "item", "loss")
    distinct = pairs.filter(ragged.run_starts(pairs, "owner", "item"))
    sizes = np.bincount(distinct["owner"].to_numpy(), minlength=is_first.sum())
    tidy = {col.TARGETS: ragged.nest(distinct["item"], sizes)}
    tidy |= {GAINS: ragged.nest(-distinct["loss"].to_numpy(), sizes)} if has_gains else {}
    counts = [len(sizes), (sizes == 0).sum(), (sizes > 1).sum(), len(pairs) - len(distinct)]
    tally = block.tally + Tally(TargetCounts(*map(int, counts)))
    return Block(ragged.with_columns(rows.filter(is_first), tidy), block.key, tally)


def _needed(table: Table, names: Sequence[str], asker: str) -> dict[str, str]:
    found = table.find({name: [name] for name in names})
    for name in names:
        if name not in found:
            problem = (
                f"{asker} needs a column {name}, and the truth has {', '.join(table.schema.names)}"
            )
            raise InputError(problem, "Add that column, or correct the setting", table.path)
    return found


def _survey(table: Table, found: dict[str, str]) -> tuple[dict[str, col.IdType], str | None]:
    """The ids' types, and the split_id. Text is numeric if every value is a whole number."""
    ids = {role: found[role] for role in (*_IDS, col.TARGET, col.TARGETS) if role in found}
    for role, name in ids.items():
        values.require_id_type(table.type_of(name), role, table.path)
    text_roles = {
        r for r, n in ids.items() if values.is_text(values.element_type(table.type_of(n)))
    }
    looked_at = dict.fromkeys(ids if table.is_text else ()) | dict.fromkeys(
        {col.SPLIT_ID} & set(found)
    )

    def look(records: Records) -> Block:
        seen = {role: [_is_numeric(records, role)] for role in looked_at if role in ids}
        split_id = records.fields.get(col.SPLIT_ID, pa.array([""]))
        return Block(pa.table(seen | {col.SPLIT_ID: [pc.min(as_text(split_id)).as_py() or ""]}))

    split_id = None
    if looked_at:
        blocks = table.select({role: found[role] for role in looked_at}).read(look)
        seen = [
            row for rows in blocks.collect(lambda block: block.rows.to_pylist()) for row in rows
        ]
        split_id = min((row[col.SPLIT_ID] for row in seen if row[col.SPLIT_ID]), default=None)
        text_roles -= {role for role in ids if all(row.get(role) for row in seen)}
    types: dict[str, col.IdType] = {
        col.TARGET if role == col.TARGETS else role: (
            "string" if role in text_roles - {col.POSITION} else "long"
        )
        for role in ids
    }
    return types, split_id


def _is_numeric(records: Records, role: str) -> bool:
    cells = records.fields[role]
    if role == col.TARGETS and not pa.types.is_list(cells.type):
        cells = lists.split_cells(records, cells, None, numbers=True)
    cells = as_text(cells.flatten() if pa.types.is_list(cells.type) else cells)
    return bool(pc.all(pc.match_substring_regex(cells, _NUMERIC), min_count=0).as_py())


def _separators(table: Table, found: dict[str, str], kind: col.IdType) -> dict[str, str]:
    cells = {role: found[role] for role in (col.TARGETS, col.PREFIX) if role in found}
    text = {role: name for role, name in cells.items() if values.is_text(table.type_of(name))}
    return {role: lists.find_separator(table, n) for role, n in text.items() if kind == "string"}


def _id_lists(records: Records, role: str, kind: col.IdType, separator: str | None) -> pa.Array:
    raw = records.fields[role]
    if not pa.types.is_list(raw.type):
        raw = lists.split_cells(records, raw, separator, numbers=kind == "long")
    remedy = "Fill it in, or write an empty list"
    records.reject(ragged.as_mask(raw.is_null()), lambda _: f"{role} is missing", remedy)
    return values.read_id_lists(records, role, raw, kind)


def _gains(records: Records, targets: pa.Array, is_long: bool, separator: str) -> pa.Array:
    raw = records.fields[_RELEVANCE]
    if is_long:
        raw = values.renest(raw, targets)
    elif not pa.types.is_list(raw.type):
        raw = lists.split_cells(records, raw, None, numbers=True)
    is_uneven = values.sizes_of(raw) != values.sizes_of(targets)
    records.reject(is_uneven, lambda _: "there is not one relevance per target", "Correct the row")
    gains = values.read_scores(records, raw, separator)
    is_infinite = ragged.as_mask(pc.is_inf(gains.flatten()))
    is_unusable = ragged.count_each(is_infinite, values.sizes_of(gains)) > 0
    records.reject(is_unusable, lambda _: "a relevance is infinite", "Give a grade, such as 3")
    return gains


def _otto_labels(table: Table) -> TruthTable:
    """OTTO's test_labels.jsonl: a line for each session, with the targets of up to three goals."""
    goals = tuple(OTTO_WEIGHTS)

    def convert(records: Records) -> Block:
        sessions = values.read_ids(records, "session", records.fields[col.SESSION_ID], "long")
        parts = []
        for number, goal in enumerate(goals):
            raw = records.fields[goal]
            if not pa.types.is_list(raw.type):
                raw = ragged.nest(raw.drop_null(), ragged.as_mask(raw.is_valid()).astype(np.int64))
            targets = values.read_id_lists(records, goal, raw, "long")
            rows = {col.EXAMPLE_ID: pc.add(pc.multiply(sessions, len(goals)), number)}
            rows |= {col.SESSION_ID: sessions, GOAL_NUMBER: np.full(len(records), number)}
            rows[col.TARGETS] = ragged.nest(targets.flatten(), values.sizes_of(targets))
            # The first goal stays even without targets, so that every session is known.
            parts.append((pa.table(rows), (values.sizes_of(targets) > 0) | (number == 0)))
        is_good = ~records.is_bad
        return Block(pa.concat_tables(rows.filter(is_kept & is_good) for rows, is_kept in parts))

    session = _needed(table, ["session"], "OTTO's layout")["session"]
    source = table.select({col.SESSION_ID: session} | {goal: f"labels.{goal}" for goal in goals})
    types: dict[str, col.IdType] = dict.fromkeys(
        (col.EXAMPLE_ID, col.SESSION_ID, col.TARGET), "long"
    )
    return TruthTable(source, convert, Expected(types, goals=goals), has_lists=True)

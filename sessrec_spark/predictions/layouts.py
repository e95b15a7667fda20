"""The ways that a table may hold ranked items. Each recogniser gives a `Layout`, or None."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.errors import InputError, quoted
from sessrec_spark.core.spelling import setting
from sessrec_spark.predictions import lists, values
from sessrec_spark.predictions.columns import LIKE_A_SCORE, Roles, name_it, with_rivals
from sessrec_spark.readers.records import Records
from sessrec_spark.readers.text import find_columns, plain_name

Fields = dict[str, pa.Array]

_ENTRY = {
    col.ITEM_ID: ("item_id", "item", "doc_id", "id"),
    col.RANK: ("rank", "position", "pos"),
    col.SCORE: ("score", "rating", "prediction"),
}
_RANKS = "ranks"


@dataclass(frozen=True)
class Layout:
    """`read` gives ITEMS and perhaps SCORES; or ITEM_ID and SCORE; or the target's RANK alone."""

    name: str
    description: str
    columns: dict[str, str]  # to read, by role
    read: Callable[[Records], Fields]
    item_type: pa.DataType | None = None  # as it is stored

    @property
    def is_long(self) -> bool:
        return col.ITEM_ID in self.columns


def list_per_example(roles: Roles) -> Layout | None:
    if not roles.has(col.ITEMS):
        return None
    roles.require_one_candidate(col.ITEMS)
    table, name = roles.table, roles.found[col.ITEMS]
    given, kind = table.type_of(name), roles.expected.types[col.TARGET]
    if roles.entry_fields:
        return _structs(roles)
    if not (pa.types.is_list(given) or values.is_text(given) or given == pa.null()):
        raise roles.refusal(f"items is {given}, not a list", "For a row per item, call it item_id")
    values.require_id_type(given, col.ITEMS, table.path)
    between, finish = roles.reading.list_separator, _Finish.of(roles)
    if values.is_text(given) and kind == "string":
        between = between or lists.find_separator(table, name)
    between_scores = roles.reading.list_separator

    def cells(records: Records, role: str, separator: str | None, numbers: bool) -> pa.Array | None:
        raw = records.fields.get(role)
        if raw is None or pa.types.is_list(raw.type):
            return raw
        return lists.split_cells(records, raw, separator, numbers=numbers)

    def read(records: Records) -> Fields:
        items = cells(records, col.ITEMS, between, kind == "long")
        scores = cells(records, col.SCORES, between_scores, True)
        if (ranks := cells(records, _RANKS, between_scores, True)) is not None:
            return finish.by_rank(records, items, ranks, scores)
        return finish(records, items, scores)

    beside = table.find({col.SCORES: (col.SCORE,), _RANKS: (col.RANK,)})
    columns = {role: n for role, n in beside.items() if pa.types.is_list(table.type_of(n))}
    columns |= table.find({_RANKS: (_RANKS, "positions")})
    columns |= {role: roles.found[role] for role in (col.ITEMS, col.SCORES) if roles.has(role)}
    if values.is_text(given):
        return Layout("list", "a list per example, as text", columns, read)
    return Layout("list", "a list per example", columns, read, given)


def session_rec(roles: Roles) -> Layout | None:
    """Its published figures take equal scores as they are written, so its lists are not sorted."""
    names = {name.casefold() for name in roles.table.schema.names}
    fits = {"sessionid", "position", "recommendations"} <= names and roles.table.format == "CSV"
    layout = list_per_example(roles) if fits or roles.reading.layout == "session-rec" else None
    description = "session-rec's lists, in the order written"
    return layout and replace(layout, name="session-rec", description=description)


def row_per_item(roles: Roles) -> Layout | None:
    by_rank = roles.reading.layout == "ranks" or (roles.has(col.RANK) and not roles.reading.layout)
    order = col.RANK if by_rank else col.SCORE
    if not roles.has(col.ITEM_ID, order):
        return None
    roles.require_one_candidate(order)
    columns = {role: roles.found[role] for role in (col.ITEM_ID, order)}
    for role, name in columns.items():
        if pa.types.is_list(roles.table.type_of(name)):
            raise roles.refusal(f"{role} holds lists", "Call them items and scores")
    given, finish = roles.table.type_of(columns[col.ITEM_ID]), _Finish.of(roles)
    values.require_id_type(given, col.ITEM_ID, roles.table.path)
    _require_numbers(roles, columns[order], roles.table.type_of(columns[order]))
    score = roles.found.get(col.SCORE)
    if score and score not in roles.table.uneven:
        columns |= {col.SCORE: score} if values.may_hold_numbers(roles.table.type_of(score)) else {}

    def read(records: Records) -> Fields:
        items = values.read_ids(records, col.ITEM_ID, records.fields[col.ITEM_ID], finish.kind)
        if not by_rank:
            return {col.ITEM_ID: items, col.SCORE: finish.scores(records, records.fields[order])}
        if col.SCORE in records.fields:
            items = finish.without_excluded(items, records.fields[col.SCORE])
        ranks = values.read_ids(records, col.RANK, records.fields[order], "long")
        order_ = pc.negate(ranks.cast(pa.float64(), safe=False))
        return {col.ITEM_ID: items, col.SCORE: order_, col.RANK: ranks}

    return Layout(f"{order}s", f"a row per item with its {order}", columns, read, given)


def column_per_rank(roles: Roles) -> Layout | None:
    if roles.has_any(col.ITEMS, col.ITEM_ID) and roles.reading.layout != "wide":
        return None
    items = lists.wide_columns(roles.table, lists.WIDE_ITEM)
    scores, finish = lists.wide_columns(roles.table, lists.WIDE_SCORE), _Finish.of(roles)
    for name in items:
        values.require_id_type(roles.table.type_of(name), name, roles.table.path)

    def read(records: Records) -> Fields:
        listed, scored = ([records.fields[f"cell {n}"] for n in names] for names in (items, scores))
        return finish(records, lists.across(listed), lists.across(scored) if scored else None)

    columns = {f"cell {name}": name for name in (*items, *scores)}
    return Layout("wide", "a column per rank", columns, read) if items else None


def full_rank(roles: Roles) -> Layout | None:
    has_items = roles.has_any(col.ITEMS, col.ITEM_ID) and roles.reading.layout != "full-rank"
    if has_items or not roles.has(col.RANK):
        return None

    def read(records: Records) -> Fields:
        ranks = values.read_ids(records, col.RANK, records.fields[col.RANK], "long")
        records.reject(
            ragged.as_mask(pc.or_(pc.less(ranks, 1), pc.greater(ranks, 2**31 - 1))),
            lambda at: f"the rank is {ranks[at]}, but the best is 1 and the worst the last item's",
            "Add 1 to every rank if yours start at 0",
        )
        return {col.RANK: ranks}

    return Layout("full-rank", "the target's full rank", {col.RANK: roles.found[col.RANK]}, read)


RECOGNISERS = (session_rec, list_per_example, row_per_item, column_per_rank, full_rank)


def recognise_layout(roles: Roles) -> Layout:
    wanted = roles.reading.layout
    own = {"list": [list_per_example], "session-rec": [session_rec], "wide": [column_per_rank]}
    own |= {"scores": [row_per_item], "ranks": [row_per_item], "full-rank": [full_rank]}
    fits = list(filter(None, (recognise(roles) for recognise in own.get(str(wanted), RECOGNISERS))))
    if len(fits) > 1 and fits[0].name != "session-rec":
        choice = " or ".join(setting("layout", layout.name) for layout in fits)
        raise roles.refusal("it fits two layouts", f"Add {choice}")
    if not fits:
        problem = f"its columns are not those of the layout {wanted}" if wanted else ""
        remedy = (
            "Give items (a list), item_id with score or rank, or item_1, item_2...; "
            f"or name your columns, as in {name_it(col.ITEMS)}"
        )
        raise roles.refusal(problem or "no column holds predictions", remedy)
    return fits[0]


@dataclass(frozen=True)
class _Finish:
    """From raw lists, and perhaps their scores, to the truth's ids and scores that fall."""

    kind: col.IdType
    separator: str
    sign: int

    @classmethod
    def of(cls, roles: Roles) -> "_Finish":
        sign = -1 if roles.reading.best_score == "lowest" else 1
        return cls(roles.expected.types[col.TARGET], roles.table.separator, sign)

    def scores(self, records: Records, raw: pa.Array) -> pa.Array:
        scores = values.read_scores(records, raw, self.separator)
        if pa.types.is_list(raw.type):
            return values.renest(pc.multiply(scores.flatten(), self.sign), scores)
        return scores if self.sign > 0 else pc.negate(scores)

    def without_excluded(self, items: pa.Array, scores: pa.Array) -> pa.Array:
        """Empty the places of the items that score -inf, so that the stated ranks still hold."""
        numbers = values.to_numbers(scores, self.separator)
        return pc.if_else(pc.equal(numbers, -self.sign * np.inf).fill_null(False), None, items)

    def by_rank(
        self, records: Records, items: pa.Array, ranks: pa.Array, scores: pa.Array | None
    ) -> Fields:
        """Sort each list by its ranks. Equal ranks stay in the order written."""
        ids, sizes = self(records, items, None)[col.ITEMS], values.sizes_of(items)
        places = values.read_id_lists(records, col.RANK, ranks, "long").flatten()
        is_uneven = np.zeros(len(sizes), bool)
        for beside in (ranks, items if scores is None else scores):
            is_uneven |= values.sizes_of(beside) != sizes
        records.reject(
            is_uneven, lambda _: "its ranks or scores are not one per item", "Correct the row"
        )
        if is_uneven.any():
            return {col.ITEMS: ids}
        flat = ids.flatten()
        if scores is not None:
            flat = self.without_excluded(flat, scores.flatten())
        order = np.lexsort((places.fill_null(0).to_numpy(), ragged.owners(sizes)))
        return {col.ITEMS: values.renest(flat.take(order), ids)}

    def __call__(
        self, records: Records, items: pa.Array, raw: pa.Array | None, *, in_order: bool = True
    ) -> Fields:
        ids = values.read_id_lists(records, col.ITEMS, items, self.kind, allow_empty=True)
        if raw is None:
            return {col.ITEMS: ids}
        scores = self.scores(records, raw)

        def shown(at: int) -> str:
            return f"the scores {quoted([self.sign * (s or 0) for s in scores[at].as_py() or []])}"

        is_uneven = values.sizes_of(scores) != values.sizes_of(items)
        records.reject(is_uneven, lambda at: f"{shown(at)} are not one per item", "Correct the row")
        if in_order:
            records.reject(
                _rises(scores),
                lambda at: f"{shown(at)} {'rise' if self.sign > 0 else 'fall'}",
                f"Write each list best first; for distances, add {setting('best_score', 'lowest')}",
            )
        return {col.ITEMS: ids, col.SCORES: scores}


def _rises(scores: pa.Array) -> ragged.Mask:
    """Return which lists have a score above an earlier one. A score of -inf may stand anywhere."""
    flat, sizes = scores.flatten().to_numpy(zero_copy_only=False), values.sizes_of(scores)
    is_excluded = flat == -np.inf
    flat, sizes = flat[~is_excluded], sizes - ragged.count_each(is_excluded, sizes)
    is_rising = (flat > np.roll(flat, 1)) & (ragged.positions(sizes) > 0)
    return ragged.count_each(is_rising, sizes) > 0


def _structs(roles: Roles) -> Layout:
    """A list of structs. A rank orders it upward, or else a score downward, and nothing else."""
    types, finish, found = roles.entry_fields, _Finish.of(roles), _entry_roles(roles)
    given = types[found[col.ITEM_ID]]
    values.require_id_type(given, col.ITEMS, roles.table.path)
    for role in found.keys() - {col.ITEM_ID}:
        _require_numbers(roles, found[role], types[found[role]])
    ranks = [name for name in types if plain_name(name).endswith(("rank", "ranking", "position"))]
    doubtful = {
        name: col.RANK if name in ranks else col.SCORE
        for name, kind in types.items()
        if name not in found.values()
        and values.may_hold_numbers(kind)
        and (name in ranks or LIKE_A_SCORE.fullmatch(plain_name(name)))
    }

    def read(records: Records) -> Fields:
        raw = records.fields[col.ITEMS]

        def field(name: str) -> pa.Array:
            return values.renest(pc.struct_field(raw.flatten(), [name]), raw)

        items = field(found[col.ITEM_ID])
        scores = field(found[col.SCORE]) if col.SCORE in found else None
        if col.RANK in found:
            return finish.by_rank(records, items, field(found[col.RANK]), scores)
        for name, role in doubtful.items() if scores is None else ():
            numbers = values.to_numbers(field(name).flatten(), finish.separator)
            numbers = pc.negate(numbers) if role == col.RANK else numbers
            is_excluded = ragged.as_mask(pc.equal(numbers, -np.inf))
            has_excluded = ragged.count_each(is_excluded, values.sizes_of(raw)) > 0
            records.reject(
                _rises(values.renest(numbers, raw)) | has_excluded,
                partial(_disagreement, name, role),
                f"If it is the {role}, add {setting(f'columns.{role}', name)}; if not, drop it",
            )
        return finish(records, items, scores, in_order=False)

    if col.RANK in found:
        description = f"a list of structs, in the order of their {found[col.RANK]}"
    elif col.SCORE in found:
        description = "a list of (item, score) pairs"
    else:
        description = "a list of structs, in the order written"
    return Layout("list", description, {col.ITEMS: roles.found[col.ITEMS]}, read, given)


def _disagreement(field: str, role: str, _: int) -> str:
    return f"as a {role}, the field {field} would give another list than the one written"


def _entry_roles(roles: Roles) -> dict[str, str]:
    """Return the field of a list's structs for the item, and for a rank and a score if any."""
    types, path, reading = roles.entry_fields, roles.table.path, roles.reading
    said = {str(r): name for r, name in reading.columns.items() if r in _ENTRY and name in types}
    names = [name for name in types if name not in said.values()]
    found = {role: names[at] for role, at in find_columns(names, _ENTRY, path).items()} | said
    if col.SCORE in said and col.RANK not in said:
        found.pop(col.RANK, None)
    scores = with_rivals([name for name in names if plain_name(name) in _ENTRY[col.SCORE]], names)
    if len(scores) > 1 and col.SCORE not in said and col.RANK not in found:
        problem = f"the fields {' and '.join(scores)} could each be the model's score"
        raise InputError(problem, f"Say which with {name_it(col.SCORE)}", path)
    if col.ITEM_ID not in found:
        others = [name for name in names if name not in found.values()]
        ids = [name for name in others if not pa.types.is_floating(types[name])] or others
        ids = [name for name in ids if plain_name(name).endswith(("id", "sku"))] or ids
        if len(ids) != 1:
            problem = f"the list's structs have the fields {', '.join(types)}"
            raise InputError(problem, f"Say which is the item with {name_it(col.ITEM_ID)}", path)
        found[col.ITEM_ID] = ids[0]
    if reading.best_score and len(found) == 1 and len(types) > 1:
        others = [name for name in types if name != found[col.ITEM_ID]]
        if len(others) > 1:
            problem = f"{setting('best_score')} could mean any of the fields {', '.join(others)}"
            raise InputError(problem, f"Say which with {name_it(col.SCORE)}", path)
        found[col.SCORE] = others[0]
    return found


def _require_numbers(roles: Roles, name: str, kind: pa.DataType) -> None:
    if not (values.may_hold_numbers(kind) or pa.types.is_decimal(kind)):
        raise InputError(f"{name} is {kind}", "Write scores and ranks as numbers", roles.table.path)

"""Lists meet their examples, and leave only ranks and counts behind."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.errors import InputError, quoted
from sessrec_spark.core.names import Names
from sessrec_spark.core.ragged import Integers
from sessrec_spark.core.tally import Additive, Extreme, Tally
from sessrec_spark.engine.blocks import Block
from sessrec_spark.evaluation import alignment
from sessrec_spark.evaluation.examples import REST, SHOWN_ITEMS, targets_of
from sessrec_spark.evaluation.index import IS_SHOWN, SLOT, key_names, locate
from sessrec_spark.evaluation.items import Items
from sessrec_spark.metrics.exposure import Exposure, exposure
from sessrec_spark.metrics.ranking import PADDING, Lists
from sessrec_spark.metrics.ranks import RANKS, REST_RANKS
from sessrec_spark.predictions.keys import DETAIL, ID, Key
from sessrec_spark.predictions.reading import FIRST_RANK, IS_DOUBLED

HAS_REPEATS = "has_repeats"
TOP = "top"  # the first items of the lists that may be shown, as text
SEEN = "seen"  # how many distinct items the prefix has
NO_LIST = -1  # in place of a length

_COUNTS = (col.RANK, col.BEST_RANK, col.WORST_RANK, col.LIST_LENGTH)
_GIVEN = (*_COUNTS, IS_DOUBLED, FIRST_RANK)  # where the predictions come with them
# A score behind an id, as in a:0.9, a(0.9) or a 0.9.
_SCORE_SUFFIX = r"(\s*[:=]\s*-?[\d.]+|[\s(]+-?\d*\.\d+)([eE][+-]?\d+)?\)?$"


@dataclass(frozen=True)
class Unmatched(Additive):
    unknown: Names = field(default_factory=Names)  # predictions for no example
    unasked: int = 0  # the same, where that is normal
    seen_items: int = 0  # taken out of the lists
    longest_given: Extreme = field(default_factory=Extreme)  # list, before that
    empty_entries: int = 0  # places in a list that hold no item


@dataclass(frozen=True)
class ServingTimes(Additive):
    last: Extreme = field(default_factory=Extreme)


@dataclass(frozen=True)
class Matcher:
    key: Key
    items: Items
    ks: Sequence[int]
    empty_index: pa.Table
    layout: str
    candidates: tuple[pa.Array, Integers] | None  # to measure exposure by
    path: str = ""  # of the predictions

    def __call__(self, piece: Block, index: pa.Table | None) -> Block:
        """A row for each list that has an example, with its SLOT."""
        rows, truth, unmatched = self._join(piece.rows, index)
        columns: dict[str, Any] = {SLOT: truth[SLOT]}
        counts: list[Additive] = [unmatched]
        if self.key.is_served and self.key.detail:
            columns[DETAIL] = rows[DETAIL]
            counts.append(ServingTimes(Extreme(pc.max(piece.rows[DETAIL]).as_py() or 0)))
        if col.PREFIX in truth.column_names:
            columns[SEEN] = _distinct_items(truth[col.PREFIX])
        if col.ITEMS in rows.column_names:
            given = self._ordered(rows, truth)
            lists = _without_seen(given, truth)
            columns |= self._ranks(lists, truth, rows)
            seen, longest = len(given.items) - len(lists.items), given.sizes.max(initial=0)
            counts.append(Unmatched(seen_items=seen, longest_given=Extreme(int(longest))))
            counts.append(Unmatched(empty_entries=int(lists.is_empty.sum())))
            counts.append(alignment.gather(lists, truth, max(self.ks)))
            counts += [self._exposure(lists)] if self.candidates else []
        else:
            columns[col.LIST_LENGTH] = np.maximum(rows[col.RANK].to_numpy(), max(self.ks))
        columns |= {name: rows[name] for name in _GIVEN if name in rows.column_names}
        columns |= {
            name: np.asarray(columns[name], np.int32) for name in _COUNTS if name in columns
        }
        return Block(pa.table(columns), piece.key, piece.tally + Tally(*counts))

    def exposure_alone(self, piece: Block, index: pa.Table | None) -> Block:
        rows, truth, _ = self._join(piece.rows, index)
        lists = _without_seen(self._ordered(rows, truth), truth)
        return Block(pa.table({}), tally=Tally(self._exposure(lists)))

    def _exposure(self, lists: Lists) -> Exposure:
        """Measure what the lists show. An empty place is not an unknown id."""
        assert self.candidates
        shown = exposure(lists, *self.candidates, self.ks)
        empty = int(lists.top(max(self.ks)).is_empty.sum())
        return replace(
            shown, listed=shown.listed - empty, unknown_items=shown.unknown_items - empty
        )

    def _join(self, rows: pa.Table, index: pa.Table | None) -> tuple[pa.Table, pa.Table, Unmatched]:
        index = self.empty_index if index is None else index
        at, is_normal = locate(rows, index, self.key)
        is_lost = at < 0
        unknown = Names()
        if is_lost.any():
            unknown = Names.of(key_names(rows.filter(is_lost & ~is_normal), self.key))
            rows, at = rows.filter(~is_lost), at[~is_lost]
        is_run = len(at) and at[-1] - at[0] == len(at) - 1 and (np.diff(at) == 1).all()
        truth = index.slice(at[0], len(at)) if is_run else index.take(at)
        return rows, truth, Unmatched(unknown, int((is_lost & is_normal).sum()))

    def _ordered(self, rows: pa.Table, truth: pa.Table) -> Lists:
        lists = Lists.of(
            rows[col.ITEMS], rows[col.SCORES] if col.SCORES in rows.column_names else None
        )
        if lists.scores is not None:
            lists = lists.keep(lists.scores > -np.inf)
            if self.layout != "session-rec":
                lists = lists.best_first(self.items.tie_order)
        if pa.types.is_string(lists.items.type):
            self._require_plain_ids(lists, truth)
            return lists
        has_such_item = self.candidates and pc.index(self.candidates[0], PADDING).as_py() >= 0
        return lists if has_such_item else lists.without_padding()

    def _require_plain_ids(self, lists: Lists, truth: pa.Table) -> None:
        """Refuse entries such as a:0.9. An id may look so too, so a list must hold its target."""
        names, codes = lists.encoded.dictionary, lists.numbers
        has_suffix = ragged.as_mask(pc.match_substring_regex(names, _SCORE_SUFFIX))
        if not has_suffix.any():
            return
        bare = Lists(pc.replace_substring_regex(names, _SCORE_SUFFIX, "").take(codes), lists.sizes)
        targets = targets_of(truth)
        would_hit = ragged.count_each(bare.index_in(targets) >= 0, lists.sizes) > 0
        is_plain = (lists.index_in(targets) >= 0) | ~(has_suffix[codes] | lists.is_empty)
        for row in np.flatnonzero(would_hit & (ragged.count_each(is_plain, lists.sizes) == 0)):
            entry = lists.items[int(lists.starts[row])].as_py()
            problem = f"each entry of a list, such as {quoted(entry)}, is an id with a score"
            remedy = "Write the ids alone in items, and their scores in a column scores"
            raise InputError(problem, remedy, self.path, f"key {truth[ID][int(row)]}")

    def _ranks(self, lists: Lists, truth: pa.Table, rows: pa.Table) -> dict[str, Any]:
        targets, names = targets_of(truth), truth.column_names
        columns: dict[str, Any] = {}
        if col.TARGET in names:
            first = lists.ranks_of(ragged.whole(truth[col.TARGET]))
        else:
            ranks, sizes = lists.ranks_of_each(targets), ragged.lengths(targets)
            columns[RANKS], first = ragged.nest(ranks, sizes), _best_of_each(ranks, sizes)
        is_null = ragged.as_mask(rows[col.ITEMS].is_null())
        columns |= {col.RANK: first, col.LIST_LENGTH: np.where(is_null, NO_LIST, lists.sizes)}
        columns[HAS_REPEATS], is_doubled = lists.keep(~lists.is_empty).repeats()
        if self.layout == "scores":
            columns[IS_DOUBLED] = is_doubled
        if lists.scores is not None:
            columns[col.BEST_RANK], columns[col.WORST_RANK] = lists.tie_bounds(first, targets)
        if REST in names:
            rest = ragged.whole(truth[REST])
            columns[REST_RANKS] = ragged.nest(lists.ranks_of_each(rest), ragged.lengths(rest))
        if IS_SHOWN in names:
            sizes = np.minimum(lists.sizes, SHOWN_ITEMS) * ragged.as_mask(truth[IS_SHOWN])
            cells = np.repeat(lists.starts[:-1], sizes) + ragged.positions(sizes)
            top = self.items.raw(lists.items.take(cells)).cast(pa.string()).fill_null("?")
            columns[TOP] = ragged.nest(pc.if_else(lists.is_empty[cells], "?", top), sizes)
        return columns


def _without_seen(lists: Lists, truth: pa.Table) -> Lists:
    if col.PREFIX not in truth.column_names:
        return lists
    return lists.keep(lists.index_in(ragged.whole(truth[col.PREFIX])) < 0)


def _best_of_each(ranks: Integers, sizes: Integers) -> Integers:
    best = np.full(len(sizes), np.iinfo(np.int32).max, np.int32)
    np.minimum.at(best, ragged.owners(sizes)[ranks > 0], ranks[ranks > 0])
    return np.where(best == np.iinfo(np.int32).max, 0, best)


def _distinct_items(lists: pa.ChunkedArray) -> Integers:
    pairs = (ragged.owners(ragged.lengths(lists)) << 32) + ragged.codes(ragged.flat(lists))
    return np.bincount(pc.unique(pa.array(pairs)).to_numpy() >> 32, minlength=len(lists))

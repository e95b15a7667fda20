"""Finding targets in lists of items, many lists at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark.core import ragged
from sessrec_spark.core.lazy import lazy
from sessrec_spark.core.ragged import Floats, Integers, Mask

TieOrder = Callable[[pa.Array], pa.Array]  # for some items, values that ascend as ties are won

PADDING = -1  # faiss fills a short list up with it
_EMPTY_NUMBER = -(2**63)  # in an empty place of a list of integers; text has ""


@dataclass(frozen=True)
class Lists:
    """Lists end to end. A rank counts from 1, and is 0 for an item that the list lacks."""

    items: pa.Array
    sizes: Integers
    scores: Floats | None = None

    @classmethod
    def of(
        cls, items: pa.Array | pa.ChunkedArray, scores: pa.ChunkedArray | None = None
    ) -> "Lists":
        flat_scores = None if scores is None else ragged.flat(scores).to_numpy()
        flat = ragged.flat(items)
        if flat.null_count:
            flat = flat.fill_null(_empty_entry(flat.type))
        return cls(flat, ragged.lengths(items), flat_scores)

    @lazy
    def is_empty(self) -> Mask:
        """True at each place that holds no item."""
        return ragged.as_mask(pc.equal(self.items, _empty_entry(self.items.type)))

    def without_padding(self) -> "Lists":
        """Drop the padding at each list's end. Before an item, padding is an empty place."""
        if not pa.types.is_integer(self.items.type) or (is_item := self.numbers != PADDING).all():
            return self
        items_so_far = np.cumsum(is_item)
        items_in_all = np.repeat(items_so_far[self.starts[1:].clip(1) - 1], self.sizes)
        items = pa.array(np.where(is_item, self.numbers.astype(np.int64), _EMPTY_NUMBER))
        return Lists(items, self.sizes, self.scores).keep(is_item | (items_so_far < items_in_all))

    @lazy
    def starts(self) -> Integers:
        return ragged.offsets(self.sizes)

    @lazy
    def encoded(self) -> pa.DictionaryArray:
        return self.items.dictionary_encode()

    @lazy
    def numbers(self) -> Integers:
        """The items as integers: themselves, or their codes if they are text."""
        is_text = pa.types.is_string(self.items.type)
        return (self.encoded.indices if is_text else self.items).to_numpy()

    def as_array(self) -> pa.ListArray:
        return ragged.nest(self.items, self.sizes)

    def keep(self, is_kept: Mask) -> "Lists":
        if is_kept.all():
            return self
        sizes = self.sizes - ragged.count_each(~is_kept, self.sizes)
        scores = None if self.scores is None else self.scores[is_kept]
        return Lists(self.items.filter(is_kept), sizes, scores)

    def top(self, depth: int) -> "Lists":
        is_short = self.sizes.max(initial=0) <= depth
        return self if is_short else self.keep(ragged.positions(self.sizes) < depth)

    def best_first(self, tie_order: TieOrder | None) -> "Lists":
        """Sorted by descending score, and then by `tie_order` or ascending id."""
        assert self.scores is not None
        if not (self._follows & (self.scores >= np.roll(self.scores, 1))).any():
            return self
        order = np.arange(len(self.scores))
        for rows, cells, width in ragged.by_width(self.sizes):
            within = np.argsort(-self.scores[cells].reshape(-1, width), axis=1)
            order[cells] = (within + self.starts[rows, None]).ravel()
        scores = self.scores[order]
        is_tied = self._follows & (scores == np.roll(scores, 1))
        tied = np.flatnonzero(is_tied | np.roll(is_tied, -1))
        ids = self.items.take(order[tied])
        keys = pa.table(
            {"tie": np.cumsum(~is_tied)[tied], "id": tie_order(ids) if tie_order else ids}
        )
        by_id = pc.sort_indices(keys, [("tie", "ascending"), ("id", "ascending")])
        order[tied] = order[tied][by_id.to_numpy()]
        return Lists(self.items.take(order), self.sizes, scores)

    def ranks_of(self, targets: pa.Array) -> Integers:
        """Each list's rank of its one target."""
        wanted, width = self._numbers_of(targets), self.sizes.max(initial=0)
        if width and self.sizes.min() == width:
            found = np.flatnonzero(self.numbers.reshape(-1, width) == wanted[:, None])
        else:
            found = np.flatnonzero(self.numbers == np.repeat(wanted, self.sizes))
        rows, places = self._locate(found[::-1])  # backwards, so that the first place is kept
        ranks = np.zeros(len(self.sizes), np.int64)
        ranks[rows] = places + 1
        return ranks

    def ranks_of_each(self, targets: pa.ListArray) -> Integers:
        """Each list's ranks of its several distinct targets, end to end."""
        which = self.index_in(targets)
        found = np.flatnonzero(which >= 0)[::-1]
        ranks = np.zeros(len(ragged.flat(targets)), np.int64)
        ranks[which[found]] = self._locate(found)[1] + 1
        return ranks

    def index_in(self, others: pa.ListArray) -> Integers:
        """Where each item is among the `others` of its own list, end to end; or -1."""
        theirs = ragged.flat(others).dictionary_encode()
        code = pc.index_in(self.items, theirs.dictionary)
        known = np.flatnonzero(ragged.as_mask(code.is_valid()))
        pairs = (self._locate(known)[0] << 32) + code.drop_null().to_numpy()
        wanted = (ragged.owners(ragged.lengths(others)) << 32) + theirs.indices.to_numpy()
        which = np.full(len(self.items), -1)
        which[known] = pc.index_in(pa.array(pairs), pa.array(wanted)).fill_null(-1).to_numpy()
        return which

    def repeats(self) -> tuple[Mask, Mask]:
        """Which lists hold an item twice, and which hold each of several items twice."""
        some, every = np.zeros((2, len(self.sizes)), bool)
        for rows, cells, width in ragged.by_width(self.sizes):
            ordered = np.sort(self.numbers[cells].reshape(-1, width), axis=1)
            is_copy = ordered[:, 1:] == ordered[:, :-1]
            if is_copy.any():
                edged = np.pad(is_copy, ((0, 0), (1, 1)))
                some[rows] = is_copy.any(axis=1)
                every[rows] = (edged[:, 1:] | edged[:, :-1]).all(axis=1) & ~is_copy.all(axis=1)
        return some, every

    def tie_bounds(self, ranks: Integers, targets: pa.ListArray) -> tuple[Integers, Integers]:
        """`ranks` if the targets won all their ties, and if they lost them."""
        assert self.scores is not None
        is_first = ~self._follows | ragged.changes(self.scores)
        if is_first.all():
            return ranks, ranks
        tie, hit = np.cumsum(is_first) - 1, np.flatnonzero(ranks)
        rivals = np.bincount(tie[self.index_in(targets) < 0], minlength=tie[-1] + 1)
        own = tie[self.starts[hit] + ranks[hit] - 1]
        best, worst = np.zeros((2, len(ranks)), np.int64)
        best[hit] = np.flatnonzero(is_first)[own] - self.starts[hit] + 1
        worst[hit] = best[hit] + rivals[own]
        return best, worst

    @lazy
    def _follows(self) -> Mask:
        """False at the first item of each list."""
        follows = np.ones(len(self.items) + 1, bool)
        follows[self.starts] = False
        return follows[:-1]

    def _locate(self, cells: Integers) -> tuple[Integers, Integers]:
        rows = np.searchsorted(self.starts, cells, "right") - 1
        return rows, cells - self.starts[rows]

    def _numbers_of(self, ids: pa.Array) -> Integers:
        if pa.types.is_string(self.items.type):
            ids = pc.index_in(ids, self.encoded.dictionary).fill_null(-1)
        return ids.to_numpy()


def _empty_entry(kind: pa.DataType) -> str | int:
    return "" if pa.types.is_string(kind) else _EMPTY_NUMBER

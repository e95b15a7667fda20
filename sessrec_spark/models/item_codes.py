"""Prefixes and lists as arrays of item codes, and the ranking that the models share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.ragged import Integers

DAY = 86_400e6  # in microseconds
ENDED = "ended"  # the column of a train session's latest time


@dataclass(frozen=True)
class CodedLists:
    """Rows of item codes, end to end."""

    items: Integers
    sizes: Integers

    @classmethod
    def of_matrix(cls, rows: Integers) -> "CodedLists":
        """From rows that are filled up with -1."""
        return cls(rows[rows >= 0], (rows >= 0).sum(axis=1))

    @property
    def pairs(self) -> Integers:
        """Each entry's row and item, as one number."""
        return (ragged.owners(self.sizes) << 32) + self.items


@dataclass(frozen=True)
class Prefixes(CodedLists):
    now: Integers  # the time of each one's last click, in microseconds, if it was asked for

    def pick(
        self, ranked: Integers, starts: Integers, sizes: Integers, top: int, exclude_seen: bool
    ) -> CodedLists:
        """For each prefix, the first `top` of its own stretch of `ranked`."""
        sizes = np.minimum(sizes, top + self.sizes if exclude_seen else top)
        lists = CodedLists(ranked[ranges(starts, sizes)], sizes)
        if not exclude_seen:
            return lists
        is_new = ~np.isin(lists.pairs, self.pairs)
        sizes = np.bincount(ragged.owners(sizes)[is_new], minlength=len(sizes))
        return CodedLists(
            lists.items[is_new][ragged.positions(sizes) < top], np.minimum(sizes, top)
        )


Recommend = Callable[[Prefixes], CodedLists]


@dataclass(frozen=True)
class Vocabulary:
    """Codes follow the ids' order, so that the lower code wins a tie."""

    ids: pa.Array
    support: Integers

    @classmethod
    def of(cls, items: pa.Table) -> "Vocabulary":
        ordered = items.sort_by(col.ITEM_ID)
        return cls(ragged.whole(ordered[col.ITEM_ID]), ordered[col.SUPPORT].to_numpy())

    def encode(self, lists: pa.ChunkedArray) -> CodedLists:
        """Turn a column of lists of item ids into codes."""
        codes = pc.index_in(ragged.flat(lists), self.ids).to_numpy().astype(np.int64)
        return CodedLists(codes, ragged.lengths(lists))

    def predictions(self, examples: Any, lists: CodedLists) -> pa.Table:
        items = ragged.nest(self.ids.take(lists.items), lists.sizes)
        return pa.table({col.EXAMPLE_ID: examples, col.ITEMS: items})


def ranges(starts: Integers, sizes: Integers) -> Integers:
    """For each start, so many numbers from it on."""
    return np.repeat(starts, sizes) + ragged.positions(sizes)


def best_of_each(owner: Integers, item: Integers, score: NDArray[Any], limit: int) -> Integers:
    """The places of each owner's best entries, by owner, then score, then item."""
    order = np.lexsort((item, -score, owner))
    return order[ragged.positions(ragged.run_sizes(ragged.changes(owner[order]))) < limit]

"""How predictions may name items: by the log's own ids, or by the protocol's numbers."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.errors import InputError
from sessrec_spark.core.ragged import Integers
from sessrec_spark.core.spelling import setting
from sessrec_spark.metrics.ranks import PADDING

SAY_IDS = (
    f"Add {setting('ids', 'raw')} for the log's own ids, index1 for the protocol's numbers, "
    "or index0 for those less 1, as SR-GNN and its kin give them"
)


@dataclass(frozen=True)
class ItemNaming:
    """Without a catalog, the truth's targets are taken to be the numbers from 1."""

    ids: str  # raw, index0 or index1
    has_tie_rule: ClassVar[bool] = False  # if not, the lower id as named wins a tie
    ties_descend: ClassVar[bool] = False  # whether the id that comes last as text wins a tie

    def named(self, raw: pa.Array) -> pa.Array:
        """The truth's items, as the predictions name them."""
        return pc.subtract(raw, 1) if self.ids == "index0" else raw

    def raw(self, named: pa.Array) -> pa.Array:
        return pc.add(named, 1) if self.ids == "index0" else named

    def tie_order(self, named: pa.Array) -> pa.Array:
        """Return a value for each item. Among equal scores, the item with the lowest wins."""
        return self.raw(named)

    @property
    def has_padding(self) -> bool:
        """Whether -1 in a list is padding, since no item has that id."""
        return not self.candidates or pc.index(self.candidates[0], PADDING).as_py() < 0

    @property
    def candidates(self) -> tuple[pa.Array, Integers] | None:
        """The items that train has, as the predictions name them, and their supports."""
        return None

    def columns_of(self, width: int, path: str) -> Integers:
        """The columns of a matrix of scores that stand for items, in the order of their raw ids."""
        return np.arange(self._first, width)

    @property
    def _first(self) -> int:
        return int(self.ids == "index1")  # column 0 is then the padding's


@dataclass(frozen=True)
class RawItems(ItemNaming):
    catalog: pa.Table

    @property
    def candidates(self) -> tuple[pa.Array, Integers]:
        items = self.named(ragged.whole(self.catalog[col.ITEM_ID]))
        return items, self.catalog[col.SUPPORT].to_numpy()

    def columns_of(self, width: int, path: str) -> Integers:
        items = np.sort(self.catalog[col.ITEM_ID].to_numpy())
        if items[0] < 0 or items[-1] >= width:
            raise self._wrong_width(width, f"one for each id up to {items[-1]:,}", path)
        return items

    def _wrong_width(self, width: int, expected: str, path: str) -> InputError:
        ids = setting("ids", self.ids)
        problem = f"it has {width:,} columns of scores, where {ids} needs {expected}"
        remedy = (
            "Use index0 for a column per item, and index1 if column 0 is the padding's; "
            "of a top-k, save the items and not their scores"
        )
        return InputError(problem, remedy, path)


@dataclass(frozen=True)
class NumberedItems(RawItems):
    numbering: pa.Array  # the raw ids by number: the catalog, and then the test's other items
    has_tie_rule = True

    def named(self, raw: pa.Array) -> pa.Array:
        return pc.add(pc.index_in(raw, self.numbering).cast(pa.int64()), self._first).fill_null(-2)

    def raw(self, named: pa.Array) -> pa.Array:
        places = named.to_numpy() - self._first
        is_unknown = (places < 0) | (places >= len(self.numbering))
        return self.numbering.take(pa.array(places, mask=is_unknown))

    def columns_of(self, width: int, path: str) -> Integers:
        if width - self._first not in (len(self.catalog), len(self.numbering)):
            raise self._wrong_width(width, f"{len(self.catalog) + self._first:,}", path)
        numbers = pc.sort_indices(self.numbering).to_numpy().astype(np.int64) + self._first
        return numbers[numbers < width]


@dataclass(frozen=True)
class TrecItems(ItemNaming):
    """The items of TREC's qrels. trec_eval gives a tie to the id that comes last as text."""

    has_tie_rule = True
    ties_descend = True

    def tie_order(self, named: pa.Array) -> pa.Array:
        return pc.rank(self.raw(named).cast(pa.string()), "descending", tiebreaker="dense")

    def columns_of(self, width: int, path: str) -> Integers:
        columns = super().columns_of(width, path)
        return columns[np.argsort(self.tie_order(pa.array(columns)))]

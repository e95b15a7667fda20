"""A dataset as the models see it: sessions and prefixes in blocks, items as codes, no target."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.ragged import Integers
from sessrec_spark.datasets.manifest import Manifest
from sessrec_spark.datasets.store import Dataset
from sessrec_spark.engine.blocks import MAX_KEYS, Block, Blocks
from sessrec_spark.engine.exchange import Meeting
from sessrec_spark.engine.session import Engine
from sessrec_spark.models.lists import Recommend, Vocabulary, prefixes_of

CLICKS_PER_BLOCK = 250_000
_EXAMPLES_PER_BLOCK = 16_000

# Given test clicks in session order, their examples, and the row of each prefix's last click.
Combine = Callable[[pa.Table, pa.Table, Integers], pa.Table]


@dataclass(frozen=True)
class Corpus:
    engine: Engine
    dataset: Dataset
    top: int  # the length of a list
    exclude_seen: bool = False  # whether a list leaves out its prefix's items
    shared: dict[str, Any] = field(default_factory=dict)  # what one model leaves for the next

    @property
    def manifest(self) -> Manifest:
        return self.dataset.manifest

    @property
    def has_times(self) -> bool:
        return self.manifest.test_period is not None

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.of(self.dataset.all_items)

    @cached_property
    def train_sessions(self) -> Blocks:
        """A row for each: SESSION_INDEX, and ITEM_ID and TIME as lists."""
        return self.clicks("train").group_by(col.SESSION_INDEX).map(as_sessions).cache()

    @cached_property
    def prefixes(self) -> Blocks:
        """EXAMPLE_ID and PREFIX, with TIME 0."""
        examples = self.dataset.blocks(self.engine, "examples", [col.EXAMPLE_ID, col.PREFIX])
        return self._spread(examples.map(lambda rows: _timed(rows, np.zeros(len(rows), np.int64))))

    @cached_property
    def timed_prefixes(self) -> Blocks:
        """The same, with the TIME of the prefix's last click."""

        def combine(clicks: pa.Table, examples: pa.Table, last: Integers) -> pa.Table:
            return _timed(examples, clicks[col.TIME].take(last))

        return self._spread(self.test_with_examples(combine, col.PREFIX))

    def clicks(self, side: str, *others: str) -> Blocks:
        """TIME is in microseconds. Without times, a session's index stands for them."""
        vocabulary, time = self.vocabulary, col.TIME if self.has_times else col.SESSION_INDEX

        def encode(rows: pa.Table) -> pa.Table:
            items, times = vocabulary.encode(rows[col.ITEM_ID]), rows[time].cast(pa.int64())
            return ragged.with_columns(rows, {col.ITEM_ID: items, col.TIME: times})

        names = [col.SESSION_INDEX, col.POSITION, col.ITEM_ID, col.TIME, *others]
        blocks = self.dataset.blocks(self.engine, side, names).map(encode)
        count = self.manifest.counts[f"{side}_clicks"] // CLICKS_PER_BLOCK + 1
        return Blocks(self.engine, blocks.streams, count)

    def test_with_examples(self, combine: Combine, *columns: str) -> Blocks:
        """Bring each test session and its examples together."""

        def meet(found: Meeting) -> Block:
            clicks, examples = found
            assert clicks is not None
            rows, asked = in_session_order(clicks.rows), examples.rows if examples else none
            first = pc.index_in(asked[col.SESSION_ID], ragged.whole(rows[col.SESSION_ID]))
            last = first.to_numpy() + asked[col.POSITION].to_numpy() - 1
            if not rows[col.SESSION_ID].take(last).equals(asked[col.SESSION_ID]):
                raise AssertionError("an example's prefix is not among the test clicks")
            return Block(combine(rows, asked, last), clicks.key)

        sequence = [col.SEQUENCE] * (self.manifest.kind == "stream")
        clicks = self.clicks("test", col.SESSION_ID, *sequence).group_by(col.SESSION_ID)
        names = [col.EXAMPLE_ID, col.SESSION_ID, col.POSITION, *columns]
        none = col.examples_schema(self.manifest.session_type, self.manifest.item_type)
        none = none.empty_table().select(names)
        examples = self.dataset.blocks(self.engine, "examples", names)
        return clicks.zip([examples.group_by(col.SESSION_ID, clicks.count)], meet)

    def recommend(self, recommend: Recommend, prefixes: Blocks | None = None) -> Blocks:
        return (prefixes or self.prefixes).map(partial(_answer, self.vocabulary, recommend))

    def recommend_on_driver(self, recommend: Recommend) -> Blocks:
        """For a model that is too large to send."""
        asked = (block.rows for block in self.prefixes.to_driver())
        return Blocks.of(self.engine, (_answer(self.vocabulary, recommend, rows) for rows in asked))

    def _spread(self, examples: Blocks) -> Blocks:
        """Small blocks for all cores, since a prefix takes far longer to answer than to read."""
        vocabulary, total = self.vocabulary, self.manifest.counts.test_examples

        def encoded(block: Block) -> Iterator[pa.Table]:
            for start in range(0, len(block.rows), _EXAMPLES_PER_BLOCK):
                rows = block.rows.slice(start, _EXAMPLES_PER_BLOCK)
                codes = vocabulary.encode(ragged.flat(rows[col.PREFIX]))
                prefixes = ragged.nest(codes, ragged.lengths(rows[col.PREFIX]))
                yield ragged.with_columns(rows, {col.PREFIX: prefixes})

        count = min(total // 2000 + 1, 2 * self.engine.cores)
        count = min(max(count, total // (16 * _EXAMPLES_PER_BLOCK)), MAX_KEYS)
        # A session's examples stay together, since they look up much the same memory.
        spread = examples.regroup(
            lambda rows: rows[col.EXAMPLE_ID].to_numpy() // 256 % count, count
        )
        return spread.expand(encoded).cache()


def in_session_order(clicks: pa.Table) -> pa.Table:
    return clicks.sort_by([(col.SESSION_INDEX, "ascending"), (col.POSITION, "ascending")])


def as_sessions(clicks: pa.Table) -> pa.Table:
    """A row for each session, with a list for each other column of its clicks."""
    clicks = in_session_order(clicks)
    is_first = ragged.changes(clicks[col.SESSION_INDEX].to_numpy())
    sizes, others = ragged.run_sizes(is_first), clicks.column_names[2:]
    lists = {name: ragged.nest(clicks[name], sizes) for name in others}
    return pa.table({col.SESSION_INDEX: clicks[col.SESSION_INDEX].filter(is_first)} | lists)


def _answer(vocabulary: Vocabulary, recommend: Recommend, examples: pa.Table) -> pa.Table:
    return vocabulary.predictions(examples[col.EXAMPLE_ID], recommend(prefixes_of(examples)))


def _timed(examples: pa.Table, times: Any) -> pa.Table:
    return ragged.with_columns(examples.select([col.EXAMPLE_ID, col.PREFIX]), {col.TIME: times})

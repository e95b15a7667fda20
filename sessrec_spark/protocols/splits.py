"""From sessions and a cut to a split: train numbered, test cleaned, and the items counted."""

from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.tally import Tally
from sessrec_spark.datasets import sessions as ses
from sessrec_spark.datasets.manifest import Step
from sessrec_spark.engine.blocks import Blocks, total
from sessrec_spark.protocols.catalog import catalog, catalog_and_tally, with_support_of
from sessrec_spark.protocols.definition import Protocol
from sessrec_spark.protocols.examples import choose_targets, count_examples
from sessrec_spark.protocols.ordering import Weight, numbered, sort_block
from sessrec_spark.protocols.pipeline import Filtered
from sessrec_spark.protocols.splitters.base import Cut
from sessrec_spark.protocols.steps import Sessions
from sessrec_spark.protocols.times import Extent

_EXAMPLES_BEFORE = "examples_before"
_VALIDATION_INDEX = "validation_index"


@dataclass(frozen=True)
class Split:
    protocol: Protocol
    train: Blocks  # sessions with their `session_index`
    train_extent: Extent
    test: Blocks  # sessions in order, within blocks and across their keys
    test_extents: dict[int, Extent]  # by block
    items: pa.Table
    steps: list[Step]
    validation: "Validation | None" = None

    @property
    def empty_side(self) -> str | None:
        if not self.train_extent.examples:
            return "train"
        return None if any(one.examples for one in self.test_extents.values()) else "test"

    def numbered_as(self, items: pa.Table) -> "Split":
        """Return this validation split with the main split's items, and its own supports."""
        return replace(self, items=with_support_of(items, self.items))


@dataclass(frozen=True)
class Validation:
    split: Split
    train_of: ses.Change  # makes a block of its train from a block of the main split's


def split_at(filtered: Filtered, cut: Cut, protocol: Protocol) -> Split:
    """The protocol's split at one cut, with its fraction of train and its validation split."""
    order = protocol.order.session_columns
    train, whole = _measured(filtered.sessions.map(lambda rows: sort_block(cut.train(rows), order)))
    test = _test_side(filtered.sessions, filtered.extent, whole, cut, protocol)
    extent, all_items = whole, None
    if (denominator := protocol.fraction.denominator) > 1:
        train = numbered(train, order, {_EXAMPLES_BEFORE: ses.example_counts})
        all_items, dropped = catalog(train), whole.examples - whole.examples // denominator
        shorter = train.map(partial(_without_first, examples=dropped, protocol=protocol))
        train, extent = _measured(shorter)
    wanted = protocol.split.validation and extent.examples
    inner = protocol.split.validation_cut(train, extent) if wanted else None
    train = numbered(train, order, {_VALIDATION_INDEX: _is_in_train(inner)} if inner else {})
    items = catalog(train) if all_items is None else with_support_of(all_items, catalog(train))
    split = _with_test(train, whole, test, items, protocol)
    if denominator > 1:
        name, last = f"Keep the last 1/{denominator} of the train examples", split.steps[-1]
        clicks = last.clicks - whole.clicks + extent.clicks
        sessions = (last.sessions or 0) - whole.sessions + extent.sessions
        split.steps.append(Step(name=name, clicks=clicks, sessions=sessions))
    validation = _validation(train, extent, inner, items, protocol) if inner else None
    return replace(split, train_extent=extent, validation=validation)


def given_split(
    train: Blocks, test: Blocks, protocol: Protocol, items: pa.Table | None = None
) -> Split:
    """A split whose sides are given as sessions. Items are numbered from train, unless given."""
    order = protocol.order.session_columns
    train, extent = _measured(train.map(partial(sort_block, order=order)))
    train = numbered(train, order, {})
    read = Sessions.anew(test).step("Read the files", lambda rows: rows)
    return _with_test(train, extent, read, catalog(train) if items is None else items, protocol)


def _measured(sessions: Blocks) -> tuple[Blocks, Extent]:
    cached = Sessions.anew(sessions).count(lambda rows: Tally(Extent.of(rows))).blocks.cache()
    return cached, cached.tally()[Extent]


def _test_side(
    sessions: Blocks, whole: Extent, train: Extent, cut: Cut, protocol: Protocol
) -> Sessions:
    """It is told its likely size, so that it is gathered in no more blocks than it needs."""
    share = 1 if protocol.split.shares_sessions else 1 - train.clicks / whole.clicks
    blocks = replace(sessions, count=max(ceil(sessions.count * share), 1))
    return Sessions.anew(blocks).step(cut.name, cut.test)


def _with_test(
    train: Blocks, extent: Extent, test: Sessions, items: pa.Table, protocol: Protocol
) -> Split:
    def measure(rows: pa.Table) -> Tally:
        return Tally(replace(Extent.of(rows), examples=count_examples(rows, protocol.examples)))

    if protocol.split.unseen_items == "drop":
        known = ragged.whole(items[col.ITEM_ID])
        name = "Drop test clicks on items absent from train"
        test = test.step(name, partial(_with_items, items=known))
    for name, change in protocol.split.test_steps().items():
        test = test.step(name, change)
    test = test.step("Drop test sessions with under 2 clicks", _with_examples)
    blocks = test.map(partial(choose_targets, rules=protocol.examples)).blocks
    # Only test sessions move again, so that the examples are stored in their order.
    blocks = (blocks.cache() if blocks.count > 1 else blocks).order_by(
        *protocol.order.session_columns
    )
    ordered = Sessions(blocks).count(measure).blocks.cache()
    tallies = ordered.tallies()
    steps = test.steps(total(tallies.values()))
    for step in steps:
        step.clicks += extent.clicks
        step.sessions = (step.sessions or 0) + extent.sessions
    extents = {key: tally[Extent] for key, tally in tallies.items()}
    return Split(protocol, train, extent, ordered, extents, items, steps)


def _validation(
    train: Blocks, extent: Extent, cut: Cut, main_items: pa.Table, protocol: Protocol
) -> Validation | None:
    """None if train is too short to give up a test period."""

    def train_of(sessions: pa.Table) -> pa.Table:
        index = sessions[_VALIDATION_INDEX]
        return cut.train(ragged.with_columns(sessions, {col.SESSION_INDEX: index}))

    inner = train.map(train_of)
    items, tally = catalog_and_tally(
        Sessions.anew(inner).count(lambda rows: Tally(Extent.of(rows))).blocks
    )
    test = _test_side(train, extent, tally[Extent], cut, protocol)
    split = _with_test(inner, tally[Extent], test, items, protocol)
    split.steps.insert(
        0, Step(name="The train set", clicks=extent.clicks, sessions=extent.sessions)
    )
    return None if split.empty_side else Validation(split.numbered_as(main_items), train_of)


def _is_in_train(cut: Cut) -> Weight:
    return lambda sessions: np.sign(cut.sides(sessions).train)


def _with_items(sessions: pa.Table, items: pa.Array) -> pa.Table:
    if not len(sessions):
        return sessions
    is_known = pc.is_in(ragged.flat(sessions[ses.ITEMS]), items)
    return ses.keep_clicks(sessions, ragged.as_mask(is_known))


def _with_examples(sessions: pa.Table) -> pa.Table:
    return ses.keep_sessions(sessions, ses.example_counts(sessions) > 0)


def _without_first(sessions: pa.Table, examples: int, protocol: Protocol) -> pa.Table:
    """Drop that many of train's first examples."""
    counts = ses.example_counts(sessions)
    lost = np.clip(examples - sessions[_EXAMPLES_BEFORE].to_numpy(), 0, counts)
    first, last = ses.target_range(sessions)
    # The cut may fall inside a session, which stays whole but ends fewer examples.
    if protocol.order.examples == "longest-first":
        return _with_examples(ses.with_target_range(sessions, first, last - lost))
    return _with_examples(ses.with_target_range(sessions, first + lost, last))

"""Writing a dataset's tables. Counts and fingerprints are taken from the rows on their way."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.tally import Additive, Tally
from sessrec_spark.datasets import sessions as ses
from sessrec_spark.datasets.fingerprint import Fingerprint
from sessrec_spark.datasets.manifest import Counts, Manifest, Period, Table
from sessrec_spark.datasets.store import table_schema
from sessrec_spark.engine.block_files import Part, write_blocks, write_parts, write_small
from sessrec_spark.engine.blocks import Blocks, total
from sessrec_spark.storage.files import join
from sessrec_spark.storage.outputs import file_sizes

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Tables:
    """All but train, in the stored columns. `examples` has no `split_id` yet."""

    test: Blocks
    examples: Blocks
    items: pa.Table


@dataclass(frozen=True)
class ClickCounts(Additive):
    sessions: int = 0
    targets: int = 0
    times: tuple[int, ...] = ()  # the first and last of each file


@dataclass(frozen=True)
class TargetCounts(Additive):
    repeats: int = 0
    unseen: int = 0


def write_train(
    sessions: Blocks, paths: list[str], draft: Manifest, inner: ses.Change | None = None
) -> list[Tally]:
    """Write `train/` from numbered sessions; and that of a second dataset, which `inner` makes."""

    def parts(rows: pa.Table) -> Iterator[Part]:
        other = inner(rows) if inner else rows[:0]
        same = _equal_start(rows, other)
        for some, folders in ((rows[:same], (0, 1)), (rows[same:], (0,)), (other[same:], (1,))):
            yield Part(ses.click_rows(some), folders)

    folders = [join(path, "train") for path in paths]
    return write_parts(sessions, folders, table_schema(draft, "train"), parts, _describe_clicks)


def write_tables(path: str, tables: Tables, train: Tally, draft: Manifest) -> Manifest:
    """Write the other tables, and return `draft` completed. The caller writes it, last."""
    engine, schema = tables.test.engine, table_schema(draft, "examples")
    write_small(engine.storage, join(path, "items"), tables.items, table_schema(draft, "items"))
    [test] = write_parts(
        tables.test,
        [join(path, "test")],
        table_schema(draft, "test"),
        lambda rows: [Part(rows)],
        _describe_clicks,
        order=[col.SEQUENCE] if draft.kind == "stream" else [col.SESSION_INDEX, col.POSITION],
    )
    seen = ragged.whole(tables.items.filter(pc.greater(tables.items[col.SUPPORT], 0))[col.ITEM_ID])
    hashed = schema.names[: schema.names.index(col.SPLIT_ID)]
    examples = total(tables.examples.collect(lambda b: _describe_examples(b.rows, hashed, seen)))
    split_id = str(examples[Fingerprint])

    def stamped(rows: pa.Table) -> pa.Table:
        return rows.append_column(col.SPLIT_ID, pa.repeat(split_id, len(rows)))

    write_blocks(
        tables.examples.map(stamped), join(path, "examples"), schema, order=[col.EXAMPLE_ID]
    )
    written = {"train": train, "test": test, "examples": examples}
    rows = {name: one[Fingerprint].rows for name, one in written.items()}
    rows["items"] = len(tables.items)
    completed: dict[str, Any] = {
        "engine": engine.name,
        "has_one_numbering": True,
        "counts": _counts(train, test, examples, len(tables.items)),
        "split_id": split_id,
        "train_id": str(train[Fingerprint]),
        "train_period": _period(train),
        "test_period": _period(test),
        "tables": {
            name: Table(rows=count, files=file_sizes(engine.storage, join(path, name)))
            for name, count in rows.items()
        },
    }
    return draft.model_copy(update=completed, deep=True)


def _equal_start(sessions: pa.Table, others: pa.Table) -> int:
    """How many of the first sessions give the same rows in both. `others` are some of them."""
    ours = sessions[: len(others)]
    is_same = ragged.as_mask(pc.equal(ours[col.SESSION_ID], others[col.SESSION_ID]))
    for numbers in (ses.lengths, lambda rows: rows[col.SESSION_INDEX].to_numpy()):
        is_same = is_same & (numbers(ours) == numbers(others))
    return int(np.append(is_same, False).argmin())


def _describe_clicks(clicks: pa.Table) -> Tally:
    span = pc.min_max(clicks[col.TIME].cast(pa.int64())).as_py().values()
    counts = ClickCounts(
        sessions=int((clicks[col.POSITION].to_numpy() == 0).sum()),
        targets=pc.sum(clicks[col.IS_TARGET], min_count=0).as_py(),
        times=tuple(time for time in span if time is not None),
    )
    return Tally(Fingerprint.of(clicks), counts)


def _describe_examples(examples: pa.Table, hashed: list[str], seen: pa.Array) -> Tally:
    """An example with several targets is counted if any of them is a repeat, or unseen."""
    if col.TARGETS in examples.column_names:
        targets = ragged.flat(examples[col.TARGETS])
        owners = ragged.owners(ragged.lengths(examples[col.TARGETS]))
    else:
        targets, owners = ragged.whole(examples[col.TARGET]), np.arange(len(examples))
    codes = ragged.codes(pa.concat_arrays([targets, ragged.flat(examples[col.PREFIX])]))
    clickers = ragged.owners(ragged.lengths(examples[col.PREFIX]))
    pairs = (np.concatenate([owners, clickers]) << 32) + codes
    is_repeat = ragged.as_mask(pc.is_in(pairs[len(targets) :], pa.array(pairs[: len(targets)])))
    is_unseen = ~ragged.as_mask(pc.is_in(targets, seen))
    counts = (int(ragged.changes(some).sum()) for some in (clickers[is_repeat], owners[is_unseen]))
    return Tally(Fingerprint.of(examples.select(hashed)), TargetCounts(*counts))


def _counts(train: Tally, test: Tally, examples: Tally, items: int) -> Counts:
    return Counts(
        train_examples=train[ClickCounts].targets,
        test_examples=examples[Fingerprint].rows,
        train_sessions=train[ClickCounts].sessions,
        test_sessions=test[ClickCounts].sessions,
        items=items,
        train_clicks=train[Fingerprint].rows,
        test_clicks=test[Fingerprint].rows,
        repeat_targets=examples[TargetCounts].repeats,
        unseen_targets=examples[TargetCounts].unseen,
    )


def _period(clicks: Tally) -> Period | None:
    times = [_EPOCH + timedelta(microseconds=time) for time in clicks[ClickCounts].times]
    return Period(first=min(times), last=max(times)) if times else None

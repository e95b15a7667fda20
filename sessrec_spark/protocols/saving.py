"""Writing a split as a dataset, with its validation split inside."""

from sessrec_spark.core.tally import Tally
from sessrec_spark.datasets import sessions as ses
from sessrec_spark.datasets.manifest import VALIDATION, Manifest, write_manifest
from sessrec_spark.datasets.writer import Tables, write_tables, write_train
from sessrec_spark.engine.blocks import Block, starts
from sessrec_spark.engine.session import Engine
from sessrec_spark.protocols.examples import example_rows
from sessrec_spark.protocols.splits import Split
from sessrec_spark.protocols.steps import with_drops
from sessrec_spark.protocols.times import NEVER
from sessrec_spark.storage.files import join


def write_split(engine: Engine, path: str, split: Split, draft: Manifest) -> Manifest:
    """Write the tables, and return `draft` completed. The caller writes it, last."""
    if split.validation is None:
        return _write(path, split, write_train(split.train, [path], draft)[0], draft)
    paths = [path, join(path, VALIDATION)]
    train, inner_train = write_train(split.train, paths, draft, split.validation.train_of)
    inner = draft.model_copy(update={"name": f"{draft.name}/{VALIDATION}", "steps": []})
    inner = _write(paths[1], split.validation.split, inner_train, inner)
    write_manifest(engine.storage, paths[1], inner)
    return _write(path, split, train, draft.model_copy(update={"validation": VALIDATION}))


def _write(path: str, split: Split, train: Tally, draft: Manifest) -> Manifest:
    protocol = split.protocol
    first_index = starts({key: one.sessions for key, one in split.test_extents.items()})
    first_id = starts({key: one.examples for key, one in split.test_extents.items()})
    tables = Tables(
        split.test.expand(lambda b: [ses.click_rows(ses.indexed(b.rows, first_index[b.key]))]),
        split.test.expand(lambda block: example_rows(block.rows, first_id[block.key], protocol)),
        split.items,
    )
    manifest = write_tables(path, tables, train, draft)
    manifest.steps = with_drops(draft.steps + split.steps)
    if draft.shares_sessions:
        manifest.future_share = _future_share(split) if protocol.reader.has_times else None
        manifest.notes += _future_notes(manifest.future_share)
    return manifest


def _future_share(split: Split) -> float:
    """The share of train's clicks that are later than the first test target."""

    def first_target(block: Block) -> int:
        return int(ses.times(block.rows)[ses.is_target(block.rows)].min(initial=NEVER))

    first = min(split.test.collect(first_target))
    later = split.train.collect(lambda block: int((ses.times(block.rows) > first).sum()))
    return sum(later) / split.train_extent.clicks


def _future_notes(share: float | None) -> list[str]:
    if share is None:
        return ["Without times, it is unknown how much of train lies in the test's future."]
    note = (
        f"{share:.1%} of the train clicks are later than the first test target, so models learn "
        "from the test's future. The protocol global-time avoids that."
    )
    return [note] if share else []

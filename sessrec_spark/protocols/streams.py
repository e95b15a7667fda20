"""The tables of a stream: no split, and every click numbered in time order."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from sessrec_spark.core import columns as col
from sessrec_spark.core import console, ragged
from sessrec_spark.core.tally import Tally
from sessrec_spark.datasets import sessions as ses
from sessrec_spark.datasets.manifest import Manifest
from sessrec_spark.datasets.store import table_schema
from sessrec_spark.datasets.writer import Tables, write_tables
from sessrec_spark.engine.block_files import write_small
from sessrec_spark.engine.blocks import Block, Blocks, starts
from sessrec_spark.engine.session import Engine
from sessrec_spark.protocols.catalog import catalog
from sessrec_spark.protocols.definition import Protocol
from sessrec_spark.protocols.examples import choose_targets
from sessrec_spark.protocols.ordering import numbered, sort_block
from sessrec_spark.protocols.pipeline import Filtered
from sessrec_spark.storage.files import join

_MICROS = "micros"


def write_stream(
    engine: Engine, path: str, filtered: Filtered, protocol: Protocol, draft: Manifest
) -> Manifest:
    with console.step("Writing the stream"):
        order = protocol.order.session_columns
        sessions = filtered.sessions.map(lambda rows: sort_block(rows, order)).cache()
        tables = _tables(numbered(sessions, order, {}), protocol)
        draft = draft.model_copy(update={"kind": "stream", "example_order": "time"})
        schema = table_schema(draft, "train")
        write_small(engine.storage, join(path, "train"), schema.empty_table(), schema)
        return write_tables(path, tables, Tally(), draft)


def _tables(sessions: Blocks, protocol: Protocol) -> Tables:
    def unnest(block: Block) -> Block:
        clicks = ses.click_rows(choose_targets(block.rows, protocol.examples))
        position = clicks[col.POSITION].to_numpy().astype(np.int64)
        sizes = np.minimum(position, protocol.examples.max_prefix or position)
        items = ragged.flat(block.rows[ses.ITEMS])
        extra = {
            col.PREFIX: ses.clicks_before(items, np.arange(len(items)), sizes),
            _MICROS: ragged.flat(block.rows[ses.TIMES]),
            col.ROW: ragged.flat(block.rows[ses.ROWS]),
        }
        extra |= ses.kept_values(block.rows, np.maximum(np.arange(len(items)) - 1, 0))
        return Block(ragged.with_columns(clicks, extra))

    # Never by SESSION_INDEX, which depends on a session's later clicks.
    ties = [col.ROW] if protocol.order.clicks == "time" else []
    clicks = sessions.transform(unnest).order_by(_MICROS, *ties, col.SESSION_ID, col.POSITION)
    clicks = clicks.cache()
    sizes = clicks.summarise(lambda block: (len(block.rows), len(_targets(block))))
    first_click = starts({key: rows for key, (rows, _) in sizes.items()})
    first_example = starts({key: targets for key, (_, targets) in sizes.items()})

    def click_rows(block: Block) -> Iterator[pa.Table]:
        rows = block.rows.drop_columns([col.PREFIX, _MICROS, col.ROW])
        yield ses.with_column(rows, col.SEQUENCE, np.arange(len(rows)) + first_click[block.key])

    def example_rows(block: Block) -> Iterator[pa.Table]:
        kept = {ses.KEPT + name: name for name in protocol.reader.keep}
        rows = _targets(block).select(
            [col.SESSION_ID, col.POSITION, col.PREFIX, col.ITEM_ID, *kept]
        )
        ids = pa.array(np.arange(len(rows)) + first_example[block.key])
        yield rows.rename_columns({col.ITEM_ID: col.TARGET} | kept).add_column(
            0, col.EXAMPLE_ID, ids
        )

    return Tables(
        clicks.expand(click_rows),
        clicks.expand(example_rows),
        catalog(sessions),
    )


def _targets(block: Block) -> pa.Table:
    return block.rows.filter(block.rows[col.IS_TARGET])

"""Writing blocks to Parquet folders. Tasks write the files wherever they reach the folder."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from sessrec_spark.core import columns as col
from sessrec_spark.core.tally import Tally
from sessrec_spark.engine.blocks import Block, Blocks, total
from sessrec_spark.storage.files import Storage, join, spark_path

T = TypeVar("T")

# Elsewhere, a dictionary or statistics would cost more time than they save.
_CODED = {col.ITEM_ID, col.POSITION, col.TARGET}
_WITH_STATISTICS = {col.MODEL, col.EXAMPLE_ID, col.SESSION_INDEX, col.TIME, col.SEQUENCE}


@dataclass(frozen=True)
class Part:
    rows: pa.Table
    folders: tuple[int, ...] = (0,)  # places in the list of folders


def write_blocks(
    blocks: Blocks,
    folder: str,
    schema: pa.Schema,
    tables: Callable[[Block], Iterable[pa.Table]] = lambda block: [block.rows],
    order: Sequence[str] = (),
) -> None:
    """Add the rows that `tables` makes of each block to a folder.

    With `order`, the files hold the rows in that order, file by file by name. Each table must then
    be a sorted range of the rows, and the first of these columns must count from 0.
    """
    write_and_collect(blocks, folder, schema, tables, lambda _: None, order)


def write_and_collect(
    blocks: Blocks,
    folder: str,
    schema: pa.Schema,
    tables: Callable[[Block], Iterable[pa.Table]],
    summary: Callable[[Block], T],
    order: Sequence[str] = (),
) -> list[T]:
    """As `write_blocks`, and `Blocks.collect` in the same pass."""
    storage = blocks.engine.storage
    location = storage.absolute(folder)
    if not _tasks_can_write(storage, [folder]):
        cached = blocks.cache()
        frame = cached.to_frame(tables, schema)
        frame = frame.orderBy(*order) if order else frame
        frame.write.parquet(spark_path(location), "append")
        return cached.collect(summary)

    def write(block: Block) -> tuple[list[str], T]:
        filled = enumerate(_as(schema, rows) for rows in tables(block) if len(rows))
        return [_store(rows, [location], block.key, n, order) for n, rows in filled], summary(block)

    earlier, written = _names_in(storage, folder), blocks.collect(write)
    _commit(storage, folder, earlier.union(*(names for names, _ in written)), schema)
    return [value for _, value in written]


def write_parts(
    blocks: Blocks,
    folders: Sequence[str],
    schema: pa.Schema,
    parts: Callable[[pa.Table], Iterable[Part]],
    describe: Callable[[pa.Table], Tally],
    order: Sequence[str] = (),
) -> list[Tally]:
    """Fill several folders, and encode what they share once. For each, the total of `describe`."""
    storage = blocks.engine.storage
    locations = [storage.absolute(folder) for folder in folders]

    def write_one(at: int) -> Tally:
        own = blocks.expand(lambda b: (p.rows for p in parts(b.rows) if at in p.folders))
        own = own.map(lambda rows: _as(schema, rows))
        return total(
            write_and_collect(
                own, folders[at], schema, lambda b: [b.rows], lambda b: describe(b.rows), order
            )
        )

    def write_all(run: Iterator[Block]) -> Iterator[tuple[str, tuple[int, ...], Tally]]:
        filled = ((b.key, part) for b in run for part in parts(b.rows) if len(part.rows))
        for number, (key, part) in enumerate(filled):
            rows, places = _as(schema, part.rows), [locations[at] for at in part.folders]
            yield _store(rows, places, key, number, order), part.folders, describe(rows)

    if not _tasks_can_write(storage, folders):
        return [write_one(at) for at in range(len(folders))]
    written = blocks.engine.exchange.collect([stream.then(write_all) for stream in blocks.streams])
    by_folder = [{name: t for name, ats, t in written if at in ats} for at in range(len(folders))]
    for folder, files in zip(folders, by_folder, strict=True):
        _commit(storage, folder, set(files), schema)
    return [total(files.values()) for files in by_folder]


def write_small(storage: Storage, folder: str, rows: pa.Table, schema: pa.Schema) -> None:
    """A table that the driver holds."""
    content = _encode(_as(schema, rows)).to_pybytes()
    storage.write_bytes(join(folder, "part-00000.parquet"), content)
    storage.write_bytes(join(folder, "_SUCCESS"), b"")


def _tasks_can_write(storage: Storage, folders: Sequence[str]) -> bool:
    """If not, only Hadoop reaches the folders, and the engine's writer fills each."""
    return all(map(storage.is_direct, folders))


def _store(
    rows: pa.Table, folders: Sequence[str], key: int, number: int, order: Sequence[str]
) -> str:
    place = f"{rows[order[0]][0].as_py():012}" if order else f"{key:05}-{number:05}"
    name, content = f"part-{place}-{uuid.uuid4().hex[:8]}.parquet", _encode(rows)
    for folder in folders:
        with Storage().create(join(folder, name)) as file:
            file.write(content)
    return name


def _commit(storage: Storage, folder: str, names: set[str], schema: pa.Schema) -> None:
    """Keep the files that finished tasks reported, and none of a task that was tried again."""
    found = _names_in(storage, folder)
    if not names <= found:
        raise OSError(0, "the workers do not see this folder as the driver does", folder)
    for name in found - names:
        storage.delete(join(folder, name))
    if not names:
        write_small(storage, folder, schema.empty_table(), schema)
    storage.write_bytes(join(folder, "_SUCCESS"), b"")


def _names_in(storage: Storage, folder: str) -> set[str]:
    return {file.name for file in storage.children(folder)} if storage.entry(folder) else set()


def _as(schema: pa.Schema, rows: pa.Table) -> pa.Table:
    return rows.select(schema.names).cast(schema)


def _encode(rows: pa.Table) -> pa.Buffer:
    coded = [
        f"{field.name}.list.element" if pa.types.is_list(field.type) else field.name
        for field in rows.schema
        if field.name in _CODED or not pa.types.is_primitive(field.type)
    ]
    pq.write_table(
        rows,
        sink := pa.BufferOutputStream(),
        use_dictionary=coded,
        write_statistics=[name for name in rows.column_names if name in _WITH_STATISTICS],
        write_batch_size=2**16,
    )
    return sink.getvalue()

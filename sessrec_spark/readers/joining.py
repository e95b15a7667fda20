"""Small files are split and converted together, so that a thousand cost about what one does."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby

import pyarrow as pa

from sessrec_spark.readers.scan import Chunk

_ENOUGH_BYTES = 4 * 2**20


def joined(chunks: Iterator[Chunk], outline: Callable[[int], object]) -> Iterator[Chunk]:
    """Neighbours whose files have one `outline`, as one chunk in the place of the first."""

    def key(chunk: Chunk) -> object:
        return outline(chunk.file), getattr(chunk.content, "schema", None)

    for _, alike in groupby(chunks, key):
        held: list[Chunk] = []
        size = 0
        for chunk in alike:
            held.append(chunk)
            size += _size(chunk.content)
            if size >= _ENOUGH_BYTES:
                yield _as_one(held)
                held, size = [], 0
        if held:
            yield _as_one(held)


def _size(content: bytes | pa.Table) -> int:
    return len(content) if isinstance(content, bytes) else content.get_total_buffer_size()


def _as_one(chunks: list[Chunk]) -> Chunk:
    first, parts = chunks[0], [chunk.content for chunk in chunks]
    if len(chunks) == 1:
        return first
    if isinstance(first.content, pa.Table):
        return replace(first, content=pa.concat_tables(parts))
    ended = (part.removeprefix(BOM_UTF8) + b"\n" * (not part.endswith(b"\n")) for part in parts)
    return replace(first, content=b"".join(ended))

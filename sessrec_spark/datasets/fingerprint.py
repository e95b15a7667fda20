"""`split_id` and `train_id`: digests of every row, whatever the rows' order or partitioning.

A row's hash is the value of Spark's `xxhash64` of its columns. It is computed here, on the rows
that a task is about to write, so that no table has to be read again.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sessrec_spark.core import ragged
from sessrec_spark.core.ragged import Integers
from sessrec_spark.core.tally import Additive

Words = NDArray[np.uint64]

_P1, _P2, _P3 = 0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9
_P4, _P5 = 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5
_SPARK_SEED = 42
_ROWS_AT_ONCE = 2**15  # so that the arrays stay in the processor's cache


@dataclass(frozen=True)
class Fingerprint(Additive):
    rows: int = 0
    xor: int = 0
    sum: int = 0  # of each hash's top 28 bits

    @classmethod
    def of(cls, rows: pa.Table) -> "Fingerprint":
        hashes = xxhash64(rows.columns)
        return cls(len(rows), int(np.bitwise_xor.reduce(hashes)), int((hashes >> 36).sum()))

    def __add__(self, other: "Fingerprint") -> "Fingerprint":
        return Fingerprint(self.rows + other.rows, self.xor ^ other.xor, self.sum + other.sum)

    def __str__(self) -> str:
        text = f"{self.rows} {self.xor} {self.sum}" if self.rows else "0 None None"
        return hashlib.sha256(text.encode()).hexdigest()[:16]


def xxhash64(columns: Sequence[pa.Array | pa.ChunkedArray]) -> Integers:
    """Each row's hash. The hash of one column is the seed for the next."""
    arrays = [ragged.whole(column) for column in columns]
    hashes = np.full(len(arrays[0]), _SPARK_SEED, np.uint64)
    for start in range(0, len(hashes), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        for values in arrays:
            hashes[part] = _hash(values[part], hashes[part])
    return hashes.view(np.int64)


def _hash(values: pa.Array, seeds: Words) -> Words:
    if values.null_count:  # a null leaves the hash as it is
        hashes, is_valid = seeds.copy(), ragged.as_mask(values.is_valid())
        hashes[is_valid] = _hash(values.drop_null(), seeds[is_valid])
        return hashes
    if pa.types.is_list(values.type):
        return _hash_lists(values, seeds.copy())
    if pa.types.is_string(values.type):
        return _hash_texts(values, seeds.copy())
    numbers = (values.cast(pa.int32()) if pa.types.is_boolean(values.type) else values).to_numpy()
    return _xxh64(numbers.view(np.uint8).reshape(-1, numbers.itemsize), seeds)


def _hash_lists(lists: pa.ListArray, hashes: Words) -> Words:
    bounds, sizes, rows = lists.offsets.to_numpy(), ragged.lengths(lists), np.arange(len(lists))
    for position in range(sizes.max(initial=0)):
        rows = rows[sizes[rows] > position]
        hashes[rows] = _hash(lists.values.take(bounds[rows] + position), hashes[rows])
    return hashes


def _hash_texts(texts: pa.StringArray, hashes: Words) -> Words:
    _, offsets, content = texts.buffers()
    bounds = np.frombuffer(offsets or b"", np.int32)[texts.offset :][: len(texts) + 1]
    data, sizes = np.frombuffer(content or b"", np.uint8), np.diff(bounds)
    for size in np.flatnonzero(np.bincount(sizes)).tolist():
        rows = np.flatnonzero(sizes == size)
        windows = np.lib.stride_tricks.sliding_window_view(data, size)
        hashes[rows] = _xxh64(windows[bounds[rows]], hashes[rows])
    return hashes


def _xxh64(data: NDArray[np.uint8], seeds: Words) -> Words:
    """The XXH64 algorithm, on each row of a matrix of bytes."""
    size = data.shape[1]
    words = list(data[:, : size // 8 * 8].view("<u8").T)
    striped = size // 32 * 4
    hashes = (_stripes(words[:striped], seeds) if striped else seeds + _P5) + size
    for word in words[striped:]:
        hashes = _rotate(hashes ^ _round(word * _P2), 27) * _P1 + _P4
    for half in data[:, size // 8 * 8 : size // 4 * 4].view("<u4").T.astype(np.uint64):
        hashes = _rotate(hashes ^ half * _P1, 23) * _P2 + _P3
    for byte in data[:, size // 4 * 4 :].T.astype(np.uint64):
        hashes = _rotate(hashes ^ byte * _P5, 11) * _P1
    hashes = (hashes ^ hashes >> 33) * _P2
    hashes = (hashes ^ hashes >> 29) * _P3
    return hashes ^ hashes >> 32


def _stripes(words: list[Words], seeds: Words) -> Words:
    lanes = [seeds + _P1 + _P2, seeds + _P2, seeds, seeds - _P1]
    for at, word in enumerate(words):
        lanes[at % 4] = _round(lanes[at % 4] + word * _P2)
    hashes = np.add.reduce(list(map(_rotate, lanes, (1, 7, 12, 18))))
    for lane in lanes:
        hashes = (hashes ^ _round(lane * _P2)) * _P1 + _P4
    return hashes


def _round(words: Words) -> Words:
    return _rotate(words, 31) * _P1


def _rotate(words: Words, bits: int) -> Words:
    return words << np.uint64(bits) | words >> np.uint64(64 - bits)

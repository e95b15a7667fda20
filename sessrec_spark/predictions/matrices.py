"""A keyless matrix, of top items or of every item's score, read a chunk at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.errors import InputError, quoted
from sessrec_spark.core.ragged import Integers
from sessrec_spark.metrics.kernel import is_blank, score_ranks

MAGIC = b"\x93NUMPY"
_CELLS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Matrix:
    path: str
    load: Callable[[], NDArray[Any]]
    rows: int
    width: int
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, path: str, load: Callable[[], NDArray[Any]]) -> "Matrix":
        remedy = "Give a 2-D array of numbers or text, with a row for each example"
        try:
            values = load()
        except Exception as error:  # NumPy's parser of the header raises many kinds
            problem = f"the array is truncated, damaged or holds Python objects ({error})"
            raise InputError(problem, f"{remedy}; save text with .astype(str)", path) from error
        if values.ndim != 2 or not values.size or values.dtype.kind not in "iufU":
            raise InputError(f"it is {values.dtype} of shape {values.shape}", remedy, path)
        return cls(path, load, len(values), values.shape[1], values.dtype)

    @classmethod
    def open(cls, path: str, file: Path) -> "Matrix":
        # Mapped anew for each chunk, so that the pages already read leave this process.
        return cls.of(path, lambda: np.load(file, mmap_mode="r"))

    def chunks(self) -> Iterator[tuple[int, NDArray[Any]]]:
        step = max(_CELLS_AT_ONCE // self.width, 1)
        for start in range(0, self.rows, step):
            yield start, np.asarray(self.load()[start : start + step], self.dtype.newbyteorder("="))


def is_flat_list(value: Any) -> bool:
    """Return whether a Python value is one list of ids, and not a table, a path or a matrix."""
    if isinstance(value, list | tuple):
        return not any(isinstance(entry, list | tuple | np.ndarray) for entry in value)
    return isinstance(value, np.ndarray) and value.ndim == 1 and is_flat_list(value.tolist())


def python_lists(rows: Iterable[Any], name: str) -> pa.Array:
    """Convert lists of Python objects to Arrow. A blank entry, or a blank row, becomes null."""
    lists: list[list[Any] | None] = []
    for row in rows:
        if is_flat_list(row):
            lists.append([None if is_blank(entry) else entry for entry in row])
        elif is_blank(row):
            lists.append(None)
        else:
            problem = f"{quoted(row)} is not a list of ids"
            raise InputError(problem, "Give a list for each example, best first", name)
    try:
        return pa.array(lists)
    except (pa.ArrowException, TypeError, OverflowError) as error:
        problem = f"its ids have no one type ({error})"
        raise InputError(problem, "Convert them all to integers or to text", name) from error


def item_lists(matrix: Matrix) -> Iterator[pa.Table]:
    for _, chunk in matrix.chunks():
        values = chunk.astype(np.float32) if chunk.dtype == np.float16 else chunk
        try:
            items = pa.array(values.ravel())
        except UnicodeError as error:
            raise InputError("its text is damaged", "Save it again", matrix.path) from error
        yield pa.table({col.ITEMS: ragged.nest(items, np.full(len(chunk), matrix.width))})


def ranked_scores(
    scores: NDArray[Any], columns: Integers, targets: Integers | None, depth: int
) -> dict[str, Any]:
    """Each row's best columns, and the ranks of its one target's column.

    `columns` compete, and win ties in that order. A score of -inf leaves its item out.
    """
    place_of = np.full(scores.shape[1] + 1, -1)
    place_of[columns] = np.arange(len(columns))
    scores, depth = scores.take(columns, axis=1), min(depth, len(columns))
    lengths = np.count_nonzero(scores > -np.inf, axis=1)
    is_listed = (np.arange(depth) < lengths[:, None]).ravel()
    top = ragged.nest(columns[_top(scores, depth)[is_listed]], np.minimum(lengths, depth))
    ranked = {col.ITEMS: top, col.LIST_LENGTH: lengths}
    if targets is not None:
        ranks = score_ranks(scores, place_of[targets.clip(-1, len(place_of) - 1)])
        ranked |= dict(zip((col.RANK, col.BEST_RANK, col.WORST_RANK), ranks, strict=True))
    return ranked


def _top(scores: NDArray[Any], depth: int) -> Integers:
    lowest = np.partition(scores, -depth, axis=1)[:, -depth, None]
    rows, places = np.nonzero(scores >= lowest)
    order = np.lexsort((-scores[rows, places].astype(np.float64), rows))
    return places[order][ragged.positions(np.bincount(rows)) < depth]

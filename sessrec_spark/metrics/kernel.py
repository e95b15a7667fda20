"""The metrics themselves, in plain NumPy. Spark's UDF and a training loop call the same code."""

from collections.abc import Iterable
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike, NDArray

DEFAULT_KS = (5, 10, 20)
COLUMN_STEMS = {"hr": "hit", "mrr": "rr", "ndcg": "ndcg"}  # each metric is one column's mean


def cut_offs(ks: Iterable[int]) -> tuple[int, ...]:
    given = list(ks) if isinstance(ks, Iterable) else [ks]
    if not given or not all(isinstance(k, Integral) and 0 < int(k) < 2**31 for k in given):
        raise ValueError(f"cut-offs must be positive integers, not {given}")
    return tuple(sorted(set(map(int, given))))


def rank_metrics(
    ranks: ArrayLike, ks: Iterable[int] = DEFAULT_KS
) -> dict[str, NDArray[np.float64]]:
    """The columns `hit_K`, `rr_K` and `ndcg_K`, from the targets' ranks.

    A rank counts from 1; 0 or NaN says that the target is not in the list. With a rank r of at
    most K the values are 1, 1 / r and 1 / log2(r + 1), and otherwise all are 0.

    >>> rank_metrics([1, 4, 0], ks=[5])["rr_5"].tolist()
    [1.0, 0.25, 0.0]
    """
    given = np.asarray(ranks, np.float64)
    if (given < 0).any():
        raise ValueError("ranks count from 1, with 0 for a target that is not in the list")
    place = np.where(given > 0, given, np.inf)
    gains = {"hit": np.ones_like(place), "rr": 1 / place, "ndcg": 1 / np.log2(place + 1)}
    within = {k: place <= k for k in cut_offs(ks)}
    return {f"{stem}_{k}": gains[stem] * hit for k, hit in within.items() for stem in gains}


def target_ranks(lists: ArrayLike, targets: ArrayLike) -> NDArray[np.int64]:
    """Each target's rank in its row of a matrix of items, best first; 0 if it is not there.

    >>> target_ranks([[9, 9, 2, 5], [1, 2, 3, 4]], [5, 7]).tolist()
    [4, 0]
    """
    try:
        items, wanted = np.asarray(lists), np.asarray(targets)
    except ValueError as error:
        raise ValueError("lists must have one length: pad them with an unused id") from error
    if items.ndim != 2 or wanted.shape != items.shape[:1]:
        raise ValueError(f"expected a row for each target, not {items.shape} and {wanted.shape}")
    kinds = {part.dtype.kind for part in (items, wanted) if part.size}
    if not (kinds <= set("iu") or kinds <= set("UO")):
        raise ValueError(
            f"ids must be integers or text alike, not {items.dtype} and {wanted.dtype}"
        )
    matches = np.column_stack([np.zeros(len(items), bool), items == wanted[:, None]])
    return matches.argmax(axis=1).astype(np.int64)

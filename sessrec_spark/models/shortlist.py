"""The best few of many scored things, in Numba. The lower number wins a tie."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sessrec_spark.ragged import Integers

Floats = NDArray[np.float64]

# Scores this close differ only by the order of their additions, and count as equal.
_TOLERANCE = 1e-13


@njit(inline="always")
def beats(one: int, other: int, scores: Floats, details: Floats) -> bool:
    """`details` decide between equal `scores`."""
    a, b = scores[one], scores[other]
    if abs(a - b) <= _TOLERANCE * max(a, b):
        a, b = details[one], details[other]
        if abs(a - b) <= _TOLERANCE * max(a, b):
            return one < other
    return bool(a > b)


@njit
def offer(best: Integers, size: int, new: int, scores: Floats, details: Floats) -> int:
    """Put `new` into its place among `best[:size]`, if it has one. Returns the new size."""
    if size == len(best):
        if not beats(new, best[size - 1], scores, details):
            return size
        size -= 1
    at = size
    while at > 0 and beats(new, best[at - 1], scores, details):
        best[at] = best[at - 1]
        at -= 1
    best[at] = new
    return size + 1

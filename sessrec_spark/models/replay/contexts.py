"""What a counting model learns from each click, and what it looks up for each prefix.

A context is known by a 64-bit hash of its items. The empty context is 0.
"""

from dataclasses import dataclass

import numpy as np

from sessrec_spark.core import ragged
from sessrec_spark.core.ragged import Integers, Mask

ROOT = 0
ASKS = "asks"  # for each click, the example whose list is made right after it, or -1


@dataclass(frozen=True)
class CountingRule:
    """What a model counts."""

    weights: tuple[int, ...]  # of a click under each of its contexts, from the nearest
    top: int  # the length of a list
    is_tree: bool = False  # a context is the last d clicks, rather than the one click d steps back
    counts_root: bool = False
    exclude_seen: bool = False  # only if it is frozen
    is_frozen: bool = False  # it learns nothing from test

    @property
    def depth(self) -> int:
        return len(self.weights)


@dataclass(frozen=True)
class SessionClicks:
    """The clicks of some whole sessions, end to end."""

    item: Integers
    position: Integers  # in its session
    at: Integers  # its place in the timeline
    learnt_at: Integers  # the place from which the model knows of it
    rule: CountingRule

    def increments(self, chosen: Mask) -> tuple[Integers, Integers, Integers]:
        """Return what the chosen clicks add to the counts, as clicks, contexts and weights.

        A click counts under every context before it but the empty one.
        """
        clicks, depth = np.flatnonzero(chosen), self.rule.depth
        sizes = np.minimum(self.position[clicks], depth)
        weights = np.array(self.rule.weights, np.int64)[ragged.positions(sizes)]
        return np.repeat(clicks, sizes), self._hashes(clicks - 1, sizes), weights

    def questions(self, clicks: Integers) -> tuple[Integers, Integers]:
        """The contexts of the prefixes that end at `clicks`, shallow first, and their numbers."""
        depth = self.rule.depth if self.rule.is_tree else min(self.rule.depth, 1)
        sizes = np.minimum(self.position[clicks] + 1, depth)
        return self._hashes(clicks, sizes), sizes

    def _hashes(self, ends: Integers, sizes: Integers) -> Integers:
        hashes, starts = np.empty(sizes.sum(), np.uint64), ragged.offsets(sizes)
        rows = np.arange(len(ends))
        for back in range(sizes.max(initial=0)):
            rows = rows[sizes[rows] > back]
            seed = (self.item[ends[rows] - back] + 1).astype(np.uint64)
            if back and self.rule.is_tree:
                seed += hashes[starts[rows] + back - 1]
            hashes[starts[rows] + back] = _scramble(seed)
        return hashes.view(np.int64)


def _scramble(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser: one to one, and 0 only for 0."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))

"""The interface of a user's own adaptive model."""

from collections.abc import Collection, Iterable, Sequence
from typing import Protocol, TypeVar

Item = TypeVar("Item", int, str)


class AdaptiveModel(Protocol[Item]):
    """What `sessrec adaptive --model package.module:Class` calls. Items are the log's raw ids.

    The class is built once, with each `--param` as a keyword argument. A list is always asked for
    before its target is shown to `learn`.
    """

    def learn(self, prefix: Sequence[Item], item: Item) -> None:
        """`item` was clicked after `prefix`, which is empty for a session's first click."""

    def recommend(
        self, prefix: Sequence[Item], candidates: Collection[Item], k: int
    ) -> Iterable[Item]:
        """Up to `k` of the `candidates` to follow `prefix`, best first."""

"""An adaptive model of your own: each item's most recent followers.

sessrec adaptive STREAM --model examples.recency:LastFollowers --param memory=50 --out PREDICTIONS
"""

from collections import defaultdict, deque
from collections.abc import Collection, Sequence


class LastFollowers:
    def __init__(self, memory: int = 100) -> None:
        self.followers: dict[int, deque[int]] = defaultdict(lambda: deque(maxlen=memory))

    def learn(self, prefix: Sequence[int], item: int) -> None:
        if prefix:
            self.followers[prefix[-1]].appendleft(item)

    def recommend(self, prefix: Sequence[int], candidates: Collection[int], k: int) -> list[int]:
        distinct = dict.fromkeys(self.followers[prefix[-1]])
        return [item for item in distinct if item in candidates][:k]

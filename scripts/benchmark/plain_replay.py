"""The adaptive context tree as one plain Python loop:  python plain_replay.py STREAM"""

import heapq
import json
import sys
from collections import Counter, OrderedDict, defaultdict

import pandas as pd

POOL, TOP = 1000, 20


def replay(clicks):
    lengths = Counter(session for session, _ in clicks)
    followers, totals = defaultdict(Counter), Counter()
    prefixes, lists, pool, hits = {}, {}, OrderedDict(), 0
    for session, item in clicks:
        hits += item in lists.pop(session, ())
        prefix = prefixes.pop(session, ())
        for start in range(len(prefix) + 1):
            followers[prefix[start:]][item] += 1
            totals[prefix[start:]] += 1
        prefix += (item,)
        if len(prefix) < lengths[session]:
            prefixes[session], lists[session] = prefix, recommend(prefix, followers, totals, pool)
        pool[item] = None
        pool.move_to_end(item)
        if len(pool) > POOL:
            pool.popitem(last=False)
    return hits / (len(clicks) - len(lengths))


def recommend(prefix, followers, totals, pool):
    scores, remaining = dict.fromkeys(pool, 0.0), 1.0
    for depth in range(len(prefix), -1, -1):
        context = prefix[len(prefix) - depth :]
        if context in totals:
            share, counts = remaining * 0.5**depth / (totals[context] + 2), followers[context]
            remaining *= 1 - 0.5**depth
            for item in counts.keys() & scores.keys():
                scores[item] -= share * counts[item]
    return [item for _, item in heapq.nsmallest(TOP, zip(scores.values(), scores, strict=True))]


if __name__ == "__main__":
    stream = pd.read_parquet(f"{sys.argv[1]}/test").sort_values("sequence")
    print(json.dumps({"hr": replay(stream[["session_id", "item_id"]].to_numpy().tolist())}))

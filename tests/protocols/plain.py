"""The protocols in plain Python, from their descriptions. A click is (session, seconds, item)."""

from collections import Counter
from itertools import groupby

DAY = 86_400


def group(clicks, by_time=True):
    sessions = {}
    for session, seconds, item in clicks:
        sessions.setdefault(session, []).append((seconds, item))
    return {s: sorted(c, key=lambda click: click[0]) if by_time else c for s, c in sessions.items()}


def cut_by_gap(events, gap):
    """Sessions of (user, seconds, item, counts) events, keyed by user and first time."""
    sessions, last = {}, {}
    for user, seconds, item, counts in sorted(events, key=lambda event: event[:2]):
        if user not in last or seconds - last[user] > gap:
            key = user, seconds
        last[user] = seconds
        if counts:
            sessions.setdefault(key, []).append((seconds, item))
    return sessions


def without_consecutive(sessions):
    return {
        s: [next(run) for _, run in groupby(c, key=lambda c: c[1])] for s, c in sessions.items()
    }


def without_repeats(sessions):
    return {
        s: [click for at, click in enumerate(c) if click[1] not in [item for _, item in c[:at]]]
        for s, c in sessions.items()
    }


def standard_filter(sessions, support=5, longest=None):
    sessions = {s: c for s, c in sessions.items() if len(c) > 1}
    counts = Counter(item for c in sessions.values() for _, item in c)
    sessions = {s: [x for x in c if counts[x[1]] >= support] for s, c in sessions.items()}
    return {s: c for s, c in sessions.items() if 2 <= len(c) <= (longest or len(c))}


def ends(sessions):
    return {s: max(seconds for seconds, _ in c) for s, c in sessions.items()}


def split(sessions, dates, is_train, is_test, clean=True):
    """Each side's item lists."""
    train = {s: [item for _, item in c] for s, c in sessions.items() if is_train(dates[s])}
    test = {s: [item for _, item in c] for s, c in sessions.items() if is_test(dates[s])}
    if clean:
        known = {item for items in train.values() for item in items}
        test = {s: [item for item in items if item in known] for s, items in test.items()}
    return train, {s: items for s, items in test.items() if len(items) > 1}


def split_at(sessions, cut, clean=True):
    return split(sessions, ends(sessions), lambda end: end < cut, lambda end: end >= cut, clean)


def windows(sessions, offset, shift, train_days, test_days):
    first = min(seconds for c in sessions.values() for seconds, _ in c)
    for fold in range(5):
        start = first + (offset + fold * shift) * DAY
        middle, stop = start + train_days * DAY, start + (train_days + test_days) * DAY
        yield split(
            sessions,
            ends(sessions),
            lambda end, start=start, middle=middle: start <= end < middle,
            lambda end, middle=middle, stop=stop: middle <= end <= stop,
        )

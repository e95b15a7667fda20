"""Whether the times of served lists can be compared with those of the clicks."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from sessrec_spark.core.ragged import Integers
from sessrec_spark.core.spelling import setting
from sessrec_spark.core.tally import Additive
from sessrec_spark.evaluation.alignment import ENOUGH_TO_TELL, Suspicion
from sessrec_spark.evaluation.examples import ANSWERED_AT
from sessrec_spark.evaluation.index import last_up_to
from sessrec_spark.predictions.keys import BY_USER, DETAIL, SERVED_AT, Key
from sessrec_spark.predictions.reading import CODE

_SECOND = 10**6  # microseconds
_USUAL_TICKS = {
    1000: "whole milliseconds",
    _SECOND: "whole seconds",
    60 * _SECOND: "whole minutes",
    3600 * _SECOND: "whole hours",
    86_400 * _SECOND: "whole days",
}
_TICKS = _USUAL_TICKS | {
    _SECOND // 100: "hundredths of a second",
    _SECOND // 10: "tenths of a second",
    5 * _SECOND: "steps of 5 seconds",
    10 * _SECOND: "steps of 10 seconds",
}
_FAR = 25 * 60 * _SECOND  # less than any two time zones differ by
_NEVER = 2**62


@dataclass(frozen=True)
class Clock(Additive):
    """Counts of served lists. Each counter is by the length of a clock's tick."""

    lists: int = 0
    in_test: int = 0  # lists whose session, user or request is in the test
    far: int = 0  # of those, the ones long before or after all its clicks
    on_tick: Counter[int] = field(default_factory=Counter)  # whose time is a multiple of it
    unordered: Counter[int] = field(default_factory=Counter)  # with a click later in that tick
    early: Counter[int] = field(default_factory=Counter)  # a tick or more before the first click

    @property
    def tick(self) -> int:
        """The resolution of the lists' times. A few times may fit an unusual one by chance."""
        ticks = _TICKS if self.lists >= ENOUGH_TO_TELL else _USUAL_TICKS
        return max((tick for tick in ticks if self.on_tick[tick] == self.lists), default=1)


def read_clock(rows: pa.Table, index: pa.Table, at: Integers, key: Key) -> Clock:
    """Compare the lists' times with the clicks'. `at` is each list's row in `index`, or -1."""
    times = rows[DETAIL if key.is_served else SERVED_AT].to_numpy()
    on_tick = Counter({tick: int((times % tick == 0).sum()) for tick in _TICKS})
    answered = index[ANSWERED_AT].to_numpy()
    waits = np.full(len(rows), _NEVER)  # until the next click that would change the list's example
    waits[at >= 0] = answered[at[at >= 0]] - times[at >= 0]
    if not key.is_served:
        return Clock(len(rows), int((at >= 0).sum()), 0, on_tick, _under_each_tick(waits))

    codes, asked = index[CODE].to_numpy(), index[DETAIL].to_numpy()
    first, stop = (np.searchsorted(codes, rows[CODE].to_numpy(), end) for end in ("left", "right"))
    in_test = first < stop
    times, waits, first, stop = times[in_test], waits[in_test], first[in_test], stop[in_test]
    following = last_up_to(asked, times, first, stop) + 1
    if not key.is_request:
        until_asked = np.where(following < stop, asked.take(following, mode="clip") - times, _NEVER)
        waits = np.minimum(waits, until_asked)
    # A list with the very time of a click is on the clicks' clock.
    waits[(following > first) & (asked[following - 1] == times)] = _NEVER
    leads = asked[first] - times
    far = int(((leads > _FAR) | (times - answered[stop - 1] > _FAR)).sum())
    early = Counter({tick: int((leads >= tick).sum()) for tick in _TICKS})
    return Clock(len(rows), len(times), far, on_tick, _under_each_tick(waits), early)


def clock_suspicions(clock: Clock, key: Key, *, lacks_most: bool) -> Iterator[Suspicion]:
    """Find clocks that put lists with the wrong examples. `lacks_most`: most have no list."""
    tick, half = clock.tick, clock.in_test / 2
    # Where an id names the example, the time only says whether the list was late.
    is_by_time = key.is_served and not key.is_request
    if clock.unordered[tick] > (0 if is_by_time else half):
        problem = (
            f"the lists' clock is coarser than the clicks': their times are {_TICKS[tick]}, so "
            f"{clock.unordered[tick]:,} of them may have been served before or after a click"
        )
        remedy = "Log the lists' times as finely as the clicks'"
        if tick == _SECOND:
            whole = setting("settings.reader.whole_seconds", True)
            remedy += f", or prepare the dataset with {whole}, which puts them after that click"
        yield Suspicion(problem, remedy)
    elif lacks_most and key != BY_USER and clock.far > half:
        problem = (
            f"most examples have no list, and {clock.far:,} lists of test sessions are over "
            "25 minutes away from all their clicks"
        )
        yield Suspicion(problem, "Check the lists' time zone and unit of time")
    elif key.is_request and (early := clock.early[max(tick, _SECOND)]) > half:
        problem = (
            f"{early:,} of {clock.in_test:,} lists were served before the click that has their "
            "request's id, as if that id named the list that led to the click"
        )
        remedy = f"Give the lists a session_id, and add {setting('columns.time', 'NAME')}"
        yield Suspicion(problem, remedy)


def _under_each_tick(waits: Integers) -> Counter[int]:
    return Counter({tick: int((waits < tick).sum()) for tick in _TICKS})

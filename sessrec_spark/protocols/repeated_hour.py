"""Local times of the hour that clocks repeat in autumn, placed by the order of the file."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.ragged import Integers
from sessrec_spark.engine.blocks import Block
from sessrec_spark.protocols.sessionize import gather_by_owner, grouped_in_file_order
from sessrec_spark.readers.click_log import Log
from sessrec_spark.readers.clicks import HOUR_MICROS, SHIFT, click_keys, to_clicks

_HOURS_AROUND = 3  # the rows this near a repeated hour show whether the file is in time order
_MOST_STEPS_BACK = 0.01  # of the steps within sessions, in a file that lists them oldest first


def settled(log: Log, hours: Iterable[int]) -> Log:
    """Return a log that places the rows of these hours since 1970, or takes them for bad rows."""
    hours = sorted(hours)
    if not hours or not log.has_order:
        return replace(log, format=log.format.with_shifts({}))
    near = np.add.outer(hours, np.arange(-_HOURS_AROUND, _HOURS_AROUND + 1))

    def look(block: Block) -> tuple[pa.Table, int, int]:
        clicks, owner = grouped_in_file_order(block.rows)
        times, is_sure = clicks[col.TIME].to_numpy(), clicks[SHIFT].to_numpy() == 0
        steps = np.diff(times)[(np.diff(owner) == 0) & (is_sure[1:] | is_sure[:-1])]
        return clicks.filter(np.isin(times // HOUR_MICROS, near)), len(steps), (steps < 0).sum()

    clicks = log.source.read(partial(to_clicks, log=log.format, with_shift=True))
    tables, steps, steps_back = zip(*gather_by_owner(clicks).collect(look), strict=True)
    is_oldest_first = sum(steps_back) <= _MOST_STEPS_BACK * sum(steps)
    shifts = _shifts(pa.concat_tables(tables).sort_by(col.ROW), hours) if is_oldest_first else {}
    return replace(log, format=log.format.with_shifts(shifts))


def _shifts(clicks: pa.Table, hours: list[int]) -> dict[str, int]:
    """Find what to add to each doubtful click's time, from the whole night or else its session."""
    times, possible = clicks[col.TIME].to_numpy(), clicks[SHIFT].to_numpy()
    rows = pd.DataFrame({"owner": ragged.codes(clicks[col.OWNER])})
    rows["night"] = np.searchsorted(np.array(hours) + 24, times // HOUR_MICROS)
    shifts = np.full(len(clicks), np.nan)
    for group in (["night", "owner"], ["night"]):
        for at in rows.groupby(group).indices.values():
            if (found := _only_ascending(times[at], possible[at])) is not None:
                shifts[at] = found
    by_key = pd.Series(shifts, click_keys(clicks).to_pylist())[possible > 0].groupby(level=0)
    agreed = by_key.min()[by_key.min() == by_key.max()]
    return {str(key): int(shift) for key, shift in agreed.items()}


def _only_ascending(times: Integers, possible: Integers) -> Integers | None:
    """Return the shifts that make times ascend, if the clock steps back exactly once."""
    back = np.flatnonzero(np.diff(times) < 0)
    if len(back) != 1:
        return None
    shifts = np.where(np.arange(len(times)) > back[0], possible, 0)
    return shifts if (np.diff(times + shifts) >= 0).all() else None

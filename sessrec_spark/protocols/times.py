"""Times, as microseconds since 1970, and the span that a set of sessions covers."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sessrec_spark.core import ragged
from sessrec_spark.core.tally import Additive
from sessrec_spark.datasets import sessions as ses
from sessrec_spark.datasets.sessions import DATE, TIMES
from sessrec_spark.protocols.session_frames import length, target_count

SECOND = 1_000_000
DAY = 86_400 * SECOND
NEVER = 2**62
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Extent(Additive):
    """How much a set of sessions holds, and when. A session's date is, as a rule, its end."""

    sessions: int = 0
    clicks: int = 0
    examples: int = 0
    first_click: int = NEVER
    first_date: int = NEVER
    last_date: int = -NEVER

    @classmethod
    def of_frame(cls, sessions: DataFrame) -> "Extent":
        """Measure a DataFrame of sessions, in one aggregate."""
        measures = [F.count("*"), F.sum(length()), F.sum(target_count(sessions))]
        if TIMES in sessions.columns:
            measures += [F.min(F.array_min(TIMES)), F.min(DATE), F.max(DATE)]
        [found] = sessions.agg(*measures).collect()
        return cls(*found) if found[0] else cls()

    @classmethod
    def of(cls, rows: pa.Table) -> "Extent":
        counts = len(rows), int(ses.lengths(rows).sum()), int((ses.lengths(rows) - 1).sum())
        if not len(rows) or TIMES not in rows.column_names:
            return cls(*counts)
        dates = rows[DATE].to_numpy()
        return cls(*counts, int(ses.times(rows).min()), int(dates.min()), int(dates.max()))

    def __add__(self, other: "Extent") -> "Extent":
        return Extent(
            self.sessions + other.sessions,
            self.clicks + other.clicks,
            self.examples + other.examples,
            min(self.first_click, other.first_click),
            min(self.first_date, other.first_date),
            max(self.last_date, other.last_date),
        )


def date_by_last_click(sessions: pa.Table) -> pa.Table:
    if TIMES not in sessions.column_names:
        return sessions
    firsts = ragged.offsets(ses.lengths(sessions))[:-1]
    return ses.with_column(sessions, DATE, np.maximum.reduceat(ses.times(sessions), firsts))


def to_micros(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def show_time(micros: int) -> str:
    return f"{_EPOCH + timedelta(microseconds=micros):%Y-%m-%d %H:%M:%S} UTC"

"""The earlier runs that gates compare with. A run that failed is never among them."""

from dataclasses import dataclass
from datetime import date
from math import hypot
from statistics import NormalDist

from sessrec_spark.reports.content import MetricRow
from sessrec_spark.reports.view import ALPHA
from sessrec_spark.studies.history import PastRun

NOTHING = "compared nothing"

Finding = tuple[bool, str]  # whether a rule holds, and what was found


@dataclass(frozen=True)
class Shift:
    """The change of a figure between two runs.

    Other days have other examples, so the two intervals combine as independent ones.
    """

    size: float
    margin: float

    @classmethod
    def between(cls, before: MetricRow, now: MetricRow, tests: int = 1) -> "Shift":
        """Among several `tests`, the margin widens so that all together err as seldom as one."""
        widening = NormalDist().inv_cdf(ALPHA / 2 / tests) / NormalDist().inv_cdf(ALPHA / 2)
        return cls(now.value - before.value, widening * hypot(_margin(before), _margin(now)))

    @property
    def is_fall(self) -> bool:
        return self.size < -self.margin

    def __str__(self) -> str:
        return f"{self.size:+.4f} ± {self.margin:.4f}"


def _margin(row: MetricRow) -> float:
    """Return the interval's longer side, since it is cut off at 0 and 1."""
    ends = [end for end in (row.ci_low, row.ci_high) if end is not None]
    return max((abs(end - row.value) for end in ends), default=0)


def figure(row: MetricRow) -> tuple[str, str, str, str, int]:
    return row.dataset, row.fold, row.model, row.metric, row.k


@dataclass(frozen=True)
class Past:
    today: date
    is_first: bool  # the study has no earlier run
    passed: list[PastRun]  # the recent ones, latest first

    def nothing_to_compare(self, what: str) -> Finding:
        if self.is_first:
            return True, f"{NOTHING}: there is no earlier run"
        lack = f"no recent run that passed has {what}" if self.passed else "no recent run passed"
        return False, f'{NOTHING}: {lack}; to start anew, set compare_from = "{self.today}"'

    def reference(self, row: MetricRow) -> tuple[PastRun, MetricRow] | None:
        """The last run that passed and has this figure, and its value there."""
        found = ((run, old) for run in self.passed for old in run.metrics)
        return next(((run, old) for run, old in found if figure(old) == figure(row)), None)

    def segments(self, row: MetricRow) -> tuple[date | None, dict[tuple[str, str], MetricRow]]:
        """The same for the figure's segments, by segment and group."""
        for run in self.passed:
            rows = run.record.segments if run.record else []
            if same := [old for old in rows if figure(old) == figure(row)]:
                return run.day, {(old.segment, old.group): old for old in same}
        return None, {}

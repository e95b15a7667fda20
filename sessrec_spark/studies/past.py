"""The earlier runs that gates compare with. A run that failed is never among them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import islice
from math import hypot
from statistics import NormalDist

from sessrec_spark.reports.model import GateResult, MetricRow
from sessrec_spark.reports.view import ALPHA
from sessrec_spark.studies.definition import Gate
from sessrec_spark.studies.history import PastRun

RECENT = 7  # runs
NOTHING = "compared nothing"

Finding = tuple[bool, str]  # whether a rule holds, and what was found
StoredGates = Callable[[date], list[GateResult] | None]  # from that date's report, if it is kept


@dataclass(frozen=True)
class Change:
    """Other days have other examples, so the two intervals combine as independent ones."""

    size: float
    margin: float

    @classmethod
    def between(cls, before: MetricRow, now: MetricRow, tests: int = 1) -> "Change":
        """Among several `tests`, the margin widens so that all together err as seldom as one."""
        widening = NormalDist().inv_cdf(ALPHA / 2 / tests) / NormalDist().inv_cdf(ALPHA / 2)
        return cls(now.value - before.value, widening * hypot(_margin(before), _margin(now)))

    @property
    def is_fall(self) -> bool:
        return self.size < -self.margin

    def __str__(self) -> str:
        return f"{self.size:+.4f} ± {self.margin:.4f}"


def _margin(row: MetricRow) -> float:
    """The longer side, since an interval is cut off at 0 and 1."""
    return max(
        (abs(end - row.value) for end in (row.ci_low, row.ci_high) if end is not None), default=0
    )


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


def past_of(today: date, runs: list[PastRun], gates: Sequence[Gate], stored: StoredGates) -> Past:
    return Past(today, not runs, list(islice(_passed(runs, gates, stored), RECENT)))


def _passed(runs: list[PastRun], gates: Sequence[Gate], stored: StoredGates) -> Iterator[PastRun]:
    rejudged = None
    for run in reversed(runs):
        if run.record is None:
            rejudged = _rejudged(runs, gates, stored) if rejudged is None else rejudged
            yield from [run] * (run in rejudged)
        elif run.record.passed:
            yield run


def _rejudged(runs: list[PastRun], gates: Sequence[Gate], stored: StoredGates) -> list[PastRun]:
    """Those that passed, where the history does not say.

    The first release kept outcomes only in the reports, and passed a night that was merely as bad
    as a failed one. So what the history's figures can decide is decided again.
    """
    passed: list[PastRun] = []
    for run in runs:
        if run.record:
            holds = run.record.passed
        elif (results := stored(run.day)) is None:
            holds = all(_holds(gate, run, passed) for gate in gates)
        else:
            had_rule = any("last run" in result.description for result in results)
            again = [gate for gate in gates if gate.not_worse_than_last_run and had_rule]
            holds = all(r.passed for r in results) and all(_holds(g, run, passed) for g in again)
        passed += [run] * holds
    return passed


def _holds(gate: Gate, run: PastRun, passed: list[PastRun]) -> bool:
    past = Past(run.day, False, passed[::-1])
    rows = [] if gate.segment else list(filter(gate.names, run.metrics))
    largest = max((row.k for row in rows), default=None)
    for row in (row for row in rows if row.k == largest):
        if gate.at_least is not None and row.value < gate.at_least:
            return False
        reference = gate.not_worse_than_last_run and past.reference(row)
        if reference and Change.between(reference[1], row).is_fall:
            return False
    return True

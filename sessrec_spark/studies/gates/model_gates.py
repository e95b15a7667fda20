"""The gates on a model's lists and metrics."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import model_validator

from sessrec_spark.core.errors import InputError
from sessrec_spark.evaluation.options import Evaluation, require_model
from sessrec_spark.reports.content import Comparison, MetricRow, SegmentRow
from sessrec_spark.reports.view import ALPHA, View
from sessrec_spark.studies.gates.gate import (
    Gate,
    MetricGate,
    ModelNames,
    Share,
    is_by_day,
    of_groups,
    require_interval,
)
from sessrec_spark.studies.gates.past import NOTHING, Finding, Past, Shift


class AtLeast(MetricGate):
    """A floor on a metric."""

    at_least: Share

    def rule(self) -> str:
        return f"{self.figure} is at least {self.at_least}"

    def held_at(self, row: MetricRow, past: Past) -> bool:
        return row.value >= self.at_least

    def overall(self, row: MetricRow, view: View, past: Past) -> Finding:
        return self.held_at(row, past), f"{row.value:.6f}"

    def in_groups(self, rows: list[SegmentRow], view: View, past: Past) -> Finding:
        ordered = sorted(rows, key=lambda row: row.value)
        return of_groups({row.group: self.overall(row, view, past) for row in ordered})


class MaxMissing(Gate):
    """A cap on the share of examples with no list or an empty one, in the model's worst run."""

    subject = "lists"

    max_missing: Share

    @model_validator(mode="after")
    def _has_no_segment(self) -> Self:
        if self.segment:
            raise ValueError("`max_missing` counts over all examples, and takes no `segment`")
        return self

    def rule(self) -> str:
        return f"at most {100 * self.max_missing:g}% is missing"

    def check(self, options: Evaluation, models: ModelNames) -> None:
        super().check(options, models)
        if options.missing == "error":
            raise InputError("any missing prediction is an error", "Set evaluate.missing = 'miss'")

    def finding(self, view: View, past: Past) -> Finding:
        runs, dataset = view.runs.get(self.model, [self.model]), view.info.dataset
        found = [d for d in view.report.diagnostics if d.dataset == dataset and d.model in runs]
        worst = max(found, key=lambda one: (one.missing + one.empty_lists) / one.examples)
        missing = worst.missing + worst.empty_lists
        empty = f", counting {worst.empty_lists:,} empty lists" if worst.empty_lists else ""
        detail = f"{missing:,} of {worst.examples:,}{empty}"
        return missing / worst.examples <= self.max_missing, detail


class NotWorseThan(MetricGate):
    """A paired test against another model.

    The p-value is not adjusted for other models, so that adding one cannot open the gate.
    """

    not_worse_than: str

    def rule(self) -> str:
        return f"{self.figure} is not significantly worse than {self.not_worse_than}'s"

    def models(self) -> list[str]:
        return [self.model, self.not_worse_than]

    def check(self, options: Evaluation, models: ModelNames) -> None:
        super().check(options, models)
        require_interval(self.metric)
        for name, own in models.items():
            if self.dataset in (None, name) and self.model in own:
                rivals = [model for model in own if model != self.model]
                require_model(self.not_worse_than, rivals, "not_worse_than")
        if options.reference not in (None, *self.models()):
            problem = f"models are tested against {options.reference} alone"
            raise InputError(problem, "Leave evaluate.reference out")

    def overall(self, row: MetricRow, view: View, past: Past) -> Finding:
        return self._tested(view.own(view.report.comparisons), ALPHA)

    def in_groups(self, rows: list[SegmentRow], view: View, past: Past) -> Finding:
        tests = [t for t in view.own(view.report.segment_comparisons) if t.segment == self.segment]
        by_group = {row.group: [test for test in tests if test.group == row.group] for row in rows}
        alpha = ALPHA / len(rows)
        return of_groups({group: self._tested(own, alpha) for group, own in by_group.items()})

    def _tested(self, tests: Sequence[Comparison], alpha: float) -> Finding:
        for test in tests:
            is_pair = {test.model_a, test.model_b} == set(self.models())
            if is_pair and (test.metric, test.k) == (self.metric, self.k):
                lead = test.difference if test.model_a == self.model else -test.difference
                if test.p_value is None:
                    detail = f"{lead:+.4f}, untested (one session, or lists shorter than k)"
                    return lead >= 0, detail
                return lead >= 0 or test.p_value >= alpha, f"{lead:+.4f}, p = {test.p_value:.3g}"
        return False, f"{NOTHING}: the report has no such test against {self.not_worse_than}"


class NotWorseThanLastRun(MetricGate):
    """A test against the last run that passed."""

    not_worse_than_last_run: Literal[True]

    def rule(self) -> str:
        return f"{self.figure} is not significantly worse than the last run's"

    def check(self, options: Evaluation, models: ModelNames) -> None:
        super().check(options, models)
        require_interval(self.metric)

    def held_at(self, row: MetricRow, past: Past) -> bool:
        reference = past.reference(row)
        return not (reference and Shift.between(reference[1], row).is_fall)

    def overall(self, row: MetricRow, view: View, past: Past) -> Finding:
        if not (reference := past.reference(row)):
            return past.nothing_to_compare(f"{self.metric}@{self.k} of {self.model}")
        shift = Shift.between(reference[1], row)
        return not shift.is_fall, f"{shift} since {reference[0].day}"

    def in_groups(self, rows: list[SegmentRow], view: View, past: Past) -> Finding:
        day, before = past.segments(rows[0])
        if is_by_day(rows) and (last := past.reference(rows[0])):
            # A day that the last run did not have is compared with that run as a whole.
            whole = {(row.segment, row.group): last[1] for row in rows}
            day, before = day or last[0].day, whole | before
        known = [row for row in rows if (row.segment, row.group) in before]
        if not known:
            return past.nothing_to_compare(f"this figure by {self.segment}")
        shifts = {r.group: Shift.between(before[r.segment, r.group], r, len(known)) for r in known}
        ordered = sorted(shifts.items(), key=lambda pair: pair[1].size)
        holds, detail = of_groups({group: (not one.is_fall, str(one)) for group, one in ordered})
        new = f"; new groups, not compared: {len(rows) - len(known)}" if known != rows else ""
        return holds, f"{detail} since {day}{new}"

"""The run of one date: its steps, then the gates, the report and the history."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property, partial

import sessrec_spark as sr
from sessrec_spark.core import console
from sessrec_spark.core.errors import InputError
from sessrec_spark.datasets.manifest import Manifest, is_dataset
from sessrec_spark.protocols.definition import EmptyTest
from sessrec_spark.reports.model import GateResult, TrendPoint
from sessrec_spark.reports.view import views
from sessrec_spark.storage.files import CATALOG_PREFIX, Storage, join
from sessrec_spark.studies import data_gates, gates, history, reuse
from sessrec_spark.studies.definition import REPORT
from sessrec_spark.studies.past import Past, past_of
from sessrec_spark.studies.plan import Plan
from sessrec_spark.studies.status import Status, failure
from sessrec_spark.studies.steps import Input, Step


@dataclass
class Night:
    storage: Storage
    plan: Plan
    status: Status  # it is filled in on the way
    manifests: dict[str, Manifest] = field(default_factory=dict)  # by dataset, as they are made
    examples: dict[str, int] = field(default_factory=dict)

    def run(self) -> "sr.Report":
        if absent := reuse.absent(self.storage, self.plan.inputs):
            remedy = f"Check the paths and the date; a catalog table is {CATALOG_PREFIX}NAME"
            raise InputError(f"there is no data at {', '.join(absent)}", remedy)
        try:
            report = self._evaluated()
        except InputError as error:
            # Broken data can stop a step, and it is then the cause to report.
            self.status.gates = list(self._data_gates())
            if self._has_passed():
                raise
            console.warn(f"No report was written. {error}")
            self._record(None, None)
            raise failure(self.status.gates, None) from error
        self.status.gates = list(self._data_gates())
        if self._has_passed():
            self.status.gates += gates.judge(report.content, self.plan.gates, self._past)
        report = self._published(report)
        if not self._has_passed():
            raise failure(self.status.gates, report)
        return report

    def _has_passed(self) -> bool:
        return all(gate.passed for gate in self.status.gates)

    def _make(self, name: str, out: str, key: str | None, write: Callable[[], None]) -> None:
        self.status.steps[name] = reuse.make(self.storage, name, out, key, write)

    def _take(self, step: Step) -> None:
        self._make(step.description, step.out, reuse.step_key(self.storage, step), step.run)

    def _evaluated(self) -> "sr.Report":
        for evaluation in self.plan.evaluations:
            self._make_dataset(evaluation.name, evaluation.truth)
        for step in (*self.plan.predictions, *self.plan.evaluations):
            self._take(step)
        first, *others = (step.report() for step in self.plan.evaluations)
        report = first.merge(*others)
        for found in report.content.diagnostics:  # a plain truth is counted only now
            self.examples.setdefault(found.dataset, found.examples)
        return report

    def _make_dataset(self, name: str, path: str) -> None:
        try:
            if step := self.plan.datasets.get(name):
                self._take(step)
        except EmptyTest:
            self.examples[name] = 0
            raise
        if not path.startswith(CATALOG_PREFIX) and is_dataset(self.storage, path):
            dataset = sr.open_dataset(path)
            self.manifests[name] = dataset.manifest
            self.examples[name] = sum(f.counts.test_examples for f in dataset.folds().values())

    def _data_gates(self) -> Iterator[GateResult]:
        for gate in self.plan.study.data_gates:
            for name, count in self.examples.items():
                if gate.dataset in (None, name):
                    manifest = self.manifests.get(name)
                    yield from data_gates.judge(gate, name, count, manifest, self._past)

    @cached_property
    def _earlier(self) -> list[history.PastRun]:
        return history.earlier_runs(self.storage, self.plan.study.history, self.plan.day)

    @cached_property
    def _past(self) -> Past:
        if (since := self.plan.study.compare_from) > self.plan.day:
            console.warn(f"compare_from has no effect on {self.plan.day}, which is before {since}.")
        runs = [run for run in self._earlier if not run.day < since <= self.plan.day]
        return past_of(self.plan.day, runs, self.plan.gates, self._stored_gates)

    def _stored_gates(self, day: date) -> list[GateResult] | None:
        with suppress(InputError):
            content = sr.open_report(join(self.plan.run_file.out(day), REPORT)).content
            if content.provenance.settings.get("date") == str(day):
                return content.gates
        return None

    def _published(self, report: "sr.Report") -> "sr.Report":
        study, day = self.plan.study, self.plan.day
        report = report.arrange(**study.report.model_dump(exclude={"figures"}))
        content, out = report.content, join(study.out, REPORT)
        content.provenance.settings = {"date": str(day)} | study.evaluate.model_dump()
        content.gates = self.status.gates
        runs = [*((run.day, run.metrics) for run in self._earlier), (day, content.metrics)]
        shown = {("hr", view.k) for view in views(content)}
        content.trend = [
            TrendPoint(date=run_day, **row.model_dump())
            for run_day, rows in (runs if self._earlier else ())
            for row in rows
            if (row.metric, row.k) in shown
        ]
        parts = [Input(step.out) for step in self.plan.evaluations]
        key = reuse.key_of(self.storage, [day, study.report, content.gates, content.trend], parts)
        figures = study.report.figures
        self._make("Report", out, key, lambda: report.save(out, overwrite=True, figures=figures))
        self.status.report = out
        self._record(report, key)
        console.note(f"Wrote {out}")
        return report

    def _record(self, report: "sr.Report | None", key: str | None) -> None:
        record = history.Record(passed=self._has_passed(), examples=self.examples)
        record.segments = report.content.segments if report else []
        metrics = report.content.metrics if report else []
        folder = history.folder_of(self.plan.study.history, self.plan.day)
        self._make(
            "History", folder, key, partial(history.write, self.storage, folder, metrics, record)
        )

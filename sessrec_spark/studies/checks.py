"""Refusing what no result could satisfy, before the work is done. `models` are each dataset's."""

from collections.abc import Collection

from sessrec_spark.core.errors import InputError
from sessrec_spark.core.settings import suggest
from sessrec_spark.evaluation.options import Evaluation, require_model
from sessrec_spark.metrics.registry import LABELS, METRICS
from sessrec_spark.reports.view import BUILT_IN_SEGMENTS
from sessrec_spark.studies.definition import Gate, ReportPlan, Study

Models = dict[str, list[str]]


def check_dataset(name: str | None, datasets: Collection[str]) -> None:
    if name and name not in datasets:
        raise InputError(f"there is no dataset {name!r}", f"Choose among {', '.join(datasets)}")


def check_gate(gate: Gate, options: Evaluation, models: Models) -> None:
    check_dataset(gate.dataset, models)
    scope = [own for name, own in models.items() if gate.dataset in (None, name)]
    require_model(gate.model, [model for own in scope for model in own], "the model")
    _check_figure(gate.metric, gate.k, options)
    if gate.segment:
        _check_segment(gate.segment, gate.metric, options)
    if gate.max_missing is not None and options.missing == "error":
        raise InputError("any missing prediction is an error", "Set evaluate.missing = 'miss'")
    is_test = gate.not_worse_than or gate.not_worse_than_last_run
    if is_test and gate.metric in ("coverage", "popularity"):
        raise InputError(f"{gate.metric} has no interval to test with", "Use at_least")
    for own in scope if gate.not_worse_than else ():
        if gate.model in own:
            rivals = [model for model in own if model != gate.model]
            require_model(str(gate.not_worse_than), rivals, "not_worse_than")
        if options.reference not in (None, gate.model, gate.not_worse_than):
            problem = f"models are tested against {options.reference} alone"
            raise InputError(problem, "Leave evaluate.reference out")


def check_dated_history(study: Study) -> None:
    """Refuse gates that look back if each date has its own history: they would always pass."""
    needs_past = [gate.not_worse_than_last_run for gate in study.gates]
    needs_past += [gate.min_examples is not None for gate in study.data_gates]
    if any(needs_past):
        problem = "it holds a date, so the gates would find no earlier run to compare with"
        raise InputError(problem, "Take {date} out of `history`")


def check_report(report: ReportPlan, options: Evaluation, models: Models) -> None:
    report.check(dict.fromkeys(model for own in models.values() for model in own), models, LABELS)
    for metric in report.metrics or ["hr"]:
        _check_figure(metric, report.k, options)


def _check_figure(metric: str, k: int | None, options: Evaluation) -> None:
    if metric not in LABELS:
        problem = f"there is no metric {metric!r} ({suggest(metric, LABELS)})"
        raise InputError(problem, "Give a name from metrics.csv")
    if k is not None and k not in options.k:
        raise InputError(f"k = {k} is not evaluated", "Add it to evaluate.k")
    if metric.startswith("rest_") and not options.rest_of_session:
        raise InputError(f"{metric} is not evaluated", "Set evaluate.rest_of_session = true")
    if metric.startswith("sampled_") and not options.sampled:
        raise InputError(f"{metric} is not evaluated", "Set evaluate.sampled, as in sampled = 100")


def _check_segment(segment: str, metric: str, options: Evaluation) -> None:
    if segment not in (known := [*options.by, *BUILT_IN_SEGMENTS, "goal"]):
        problem = f"there is no segment {segment!r} ({suggest(segment, known)})"
        raise InputError(problem, "Add a column of your own to evaluate.by")
    if metric not in (main := [one.name for one in METRICS if one.is_main]):
        raise InputError(f"{metric} is not given by segment", f"Choose among {', '.join(main)}")

"""Scoring predictions."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from inspect import signature
from os import PathLike, fspath
from typing import Any, Literal

import numpy as np
from pyspark.sql import SparkSession

from sessrec_spark.core import columns as col
from sessrec_spark.core import console
from sessrec_spark.core.errors import InputError
from sessrec_spark.core.settings import suggest, validate
from sessrec_spark.datasets.store import Dataset
from sessrec_spark.engine.choice import Wish
from sessrec_spark.engine.session import running
from sessrec_spark.engine.sharing import work_beside
from sessrec_spark.evaluation import evaluate as evaluation
from sessrec_spark.evaluation.options import Evaluation, default_name
from sessrec_spark.evaluation.runs.run_inputs import RunInput
from sessrec_spark.evaluation.score_store import ScoreStore
from sessrec_spark.metrics import kernel
from sessrec_spark.metrics.ranks import Convention
from sessrec_spark.predictions.matrices import is_flat_list
from sessrec_spark.predictions.prediction_format import PredictionFormat
from sessrec_spark.reports import remarks
from sessrec_spark.reports.folder import write_report
from sessrec_spark.reports.report import Report, open_report
from sessrec_spark.storage.files import CATALOG_PREFIX, join
from sessrec_spark.storage.outputs import require_folder_name, staged_output

_LIKE_A_PATH = re.compile(rf"[/*]|\.[A-Za-z]|^{CATALOG_PREFIX}")


class Predictions:
    """A model's predictions, with what their columns do not say.

    `data` is a path or several, a Spark or pandas DataFrame, an Arrow table, a NumPy matrix or a
    dict of lists by `example_id`. The options are `ids`, `rows`, `layout`, `columns`,
    `list_separator`, `best_score` and `time_format`:

        Predictions(top20, ids="index0")
    """

    def __init__(self, data: Any, **options: Any) -> None:
        self.data, self.reading = data, validate(PredictionFormat, options, "Predictions")


def evaluate(
    truth: Any,
    predictions: Mapping[str, Any] | Any,
    *,
    ks: Iterable[int] | int = kernel.DEFAULT_KS,
    missing: col.Missing = "error",
    reference: str | None = None,
    average: Literal["example", "session"] = "example",
    by: Sequence[str] | str = (),
    targets: Literal["one", "many"] = "one",
    convention: Convention = "trec",
    exclude_seen: bool = False,
    sampled: int | None = None,
    catalog_size: int | None = None,
    fixed_negatives: bool = False,
    rest_of_session: bool = False,
    head_share: float = 0.2,
    popular_items: str | PathLike[str] | None = None,
    accept_suspect: bool = False,
    show_histories: bool = False,
    name: str | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    spark: SparkSession | None = None,
    engine: Wish | None = None,
    **reading: Any,
) -> Report:
    """Score each model's predictions against a dataset or a truth table.

    `predictions` maps each model's name to a path, a table, a matrix or a `Predictions`, whose
    options may also be given here for all. With `out` the report is saved as it is made.
    docs/evaluation.md explains the settings.
    """
    settings = {
        "missing": missing,
        "reference": reference,
        "average": average,
        "by": by,
        "targets": targets,
        "convention": convention,
        "exclude_seen": exclude_seen,
        "sampled": sampled,
        "catalog_size": catalog_size,
        "fixed_negatives": fixed_negatives,
        "rest_of_session": rest_of_session,
        "head_share": head_share,
        "popular_items": _as_given(popular_items),
        "accept_suspect": accept_suspect,
        "show_histories": show_histories,
    }
    if ks is not kernel.DEFAULT_KS:  # only cut-offs that were asked for count as set
        settings["k"] = list(ks) if isinstance(ks, Iterable) else [ks]
    options = validate(Evaluation, settings, "the options")
    shared = _reading(evaluate, reading)
    source, given = _as_given(truth), _all_given(predictions)
    inputs = [source, *(one.data for one in given)]
    paths = _paths_of(inputs)
    files = [path for path in paths if not path.startswith(CATALOG_PREFIX)]
    spark = spark or _session_of([truth, *inputs])
    if out is not None:
        paths.append(require_folder_name(fspath(out)))
    with running(paths, spark, engine, "evaluate") as on:
        run = partial(evaluation.evaluate, on, source, given, options, shared, name)
        if out is None:
            report = Report(run(kept := ScoreStore()), kept.write, files)
        else:
            folder = fspath(out)
            with staged_output(
                on.storage, folder, "report", overwrite=overwrite, inputs=files
            ) as stage:
                work_beside(stage)
                write_report(on.storage, stage, run(ScoreStore(join(stage, "scores"))))
            report = open_report(folder)
    for warning in remarks.warnings(report.content) if console.is_library() else ():
        console.warn(warning)
    return report


def _reading(function: Callable[..., Any], options: dict[str, Any]) -> PredictionFormat:
    """Check the keyword arguments that `function` does not name."""
    for key in options.keys() - PredictionFormat.model_fields.keys():
        known = [*signature(function).parameters, *PredictionFormat.model_fields]
        raise InputError(f"there is no option {key!r} ({suggest(key, known)})", "Correct its name")
    return validate(PredictionFormat, options, "the options")


def _as_given(data: Any) -> Any:
    """Paths as text, rows of a matrix as an array, and any table as it is."""
    if isinstance(data, Dataset):
        return data.path
    if not isinstance(data, list | tuple):
        return fspath(data) if isinstance(data, PathLike) else data
    if not data or not isinstance(data[0], str | PathLike):
        try:
            return np.asarray(data)
        except ValueError:  # the rows differ in length
            return np.fromiter(data, object)
    return fspath(data[0]) if len(data) == 1 else list(map(fspath, data))


def _paths_of(inputs: Iterable[Any]) -> list[str]:
    flat = (one for data in inputs for one in (data if isinstance(data, list) else [data]))
    return [one for one in flat if isinstance(one, str)]


def _given(name: str, data: Any) -> RunInput:
    if isinstance(data, Predictions):
        return RunInput(name, _as_given(data.data), data.reading)
    return RunInput(name, _as_given(data))


def _all_given(predictions: Any) -> list[RunInput]:
    if not isinstance(predictions, Mapping) or _is_by_example(predictions):
        data = _given("", predictions).data
        return [_given(default_name(data) if isinstance(data, str) else "model", predictions)]
    if not predictions:
        raise InputError("there are no predictions", 'Give {"NAME": PREDICTIONS}')
    return [_given(str(name), data) for name, data in predictions.items()]


def _is_by_example(mapping: Mapping[Any, Any]) -> bool:
    """Return whether a mapping holds one model's lists of items, and not models by name."""
    lists = [value for value in mapping.values() if value is not None]
    if not lists or not all(map(is_flat_list, lists)):
        return False
    has_names = all(isinstance(key, str) for key in mapping)
    return not (has_names and any(len(one) and all(map(_may_be_path, one)) for one in lists))


def _may_be_path(entry: Any) -> bool:
    if isinstance(entry, str):
        return bool(_LIKE_A_PATH.search(entry)) or (
            entry.isprintable() and os.access(entry, os.F_OK)
        )
    return isinstance(entry, PathLike)


def _session_of(inputs: Iterable[Any]) -> SparkSession | None:
    sessions = (
        one.spark if isinstance(one, Dataset) else getattr(one, "sparkSession", None)
        for one in inputs
    )
    return next(filter(None, sessions), None)

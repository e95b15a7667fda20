"""What `evaluate` and `score` accept as a truth, as predictions and as their options."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from inspect import signature
from os import PathLike, fspath
from typing import Any

import numpy as np
from pyspark.sql import SparkSession

from sessrec_spark.core.errors import InputError
from sessrec_spark.core.settings import suggest, validate
from sessrec_spark.datasets.store import Dataset
from sessrec_spark.evaluation.options import default_name
from sessrec_spark.evaluation.runs.run_inputs import RunInput
from sessrec_spark.predictions.matrices import is_flat_list
from sessrec_spark.predictions.prediction_format import PredictionFormat
from sessrec_spark.storage.files import CATALOG_PREFIX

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


def shared_format(function: Callable[..., Any], options: dict[str, Any]) -> PredictionFormat:
    """Check the keyword arguments that `function` does not name."""
    for key in options.keys() - PredictionFormat.model_fields.keys():
        known = [*signature(function).parameters, *PredictionFormat.model_fields]
        raise InputError(f"there is no option {key!r} ({suggest(key, known)})", "Correct its name")
    return validate(PredictionFormat, options, "the options")


def as_input(data: Any) -> Any:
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


def paths_of(inputs: Iterable[Any]) -> list[str]:
    flat = (one for data in inputs for one in (data if isinstance(data, list) else [data]))
    return [one for one in flat if isinstance(one, str)]


def run_input(name: str, data: Any) -> RunInput:
    if isinstance(data, Predictions):
        return RunInput(name, as_input(data.data), data.reading)
    return RunInput(name, as_input(data))


def run_inputs(predictions: Any) -> list[RunInput]:
    if not isinstance(predictions, Mapping) or _is_by_example(predictions):
        data = run_input("", predictions).data
        return [run_input(default_name(data) if isinstance(data, str) else "model", predictions)]
    if not predictions:
        raise InputError("there are no predictions", 'Give {"NAME": PREDICTIONS}')
    return [run_input(str(name), data) for name, data in predictions.items()]


def _is_by_example(mapping: Mapping[Any, Any]) -> bool:
    """Return whether a mapping holds one model's lists of items, and not models by name."""
    lists = [value for value in mapping.values() if value is not None]
    if not lists or not all(map(is_flat_list, lists)):
        return False
    has_names = all(isinstance(key, str) for key in mapping)
    return not (has_names and any(len(one) and all(map(_may_be_path, one)) for one in lists))


def _may_be_path(entry: Any) -> bool:
    if not isinstance(entry, str):
        return isinstance(entry, PathLike)
    return bool(_LIKE_A_PATH.search(entry)) or (entry.isprintable() and os.access(entry, os.F_OK))


def session_of(inputs: Iterable[Any]) -> SparkSession | None:
    """Return the session of the first dataset or Spark DataFrame that has one."""
    sessions = (
        one.spark if isinstance(one, Dataset) else getattr(one, "sparkSession", None)
        for one in inputs
    )
    return next(filter(None, sessions), None)

"""Per-example scores as a DataFrame, and their means."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
from pyspark.sql import DataFrame

from sessrec_spark.api.evaluation import _as_given, _given, _paths_of, _reading, _session_of
from sessrec_spark.core import columns as col
from sessrec_spark.core.errors import InputError
from sessrec_spark.core.settings import validate
from sessrec_spark.engine.blocks import Blocks
from sessrec_spark.engine.exchange import union
from sessrec_spark.engine.session import running
from sessrec_spark.evaluation import evaluate as evaluation
from sessrec_spark.evaluation.examples import by_cluster
from sessrec_spark.evaluation.options import Evaluation
from sessrec_spark.metrics import kernel, stored
from sessrec_spark.metrics.ranks import Convention
from sessrec_spark.metrics.summary import add_up
from sessrec_spark.reports.model import Diagnostics

_SUMMARY = "metric string, k int, value double, ci_low double, ci_high double, examples long"


def score(
    truth: Any,
    predictions: Any,
    ks: Iterable[int] = kernel.DEFAULT_KS,
    *,
    missing: col.Missing = "error",
    by: Sequence[str] | str = (),
    targets: Literal["one", "many"] = "one",
    convention: Convention = "trec",
    exclude_seen: bool = False,
    catalog_size: int | None = None,
    fixed_negatives: bool = False,
    accept_suspect: bool = False,
    **reading: Any,
) -> DataFrame:
    """A row per example, with `rank`, `list_length`, `status`, `hit_K`, `rr_K` and `ndcg_K`.

    This is `evaluate` for one model and without the report. It takes the same inputs and makes
    the same checks, at once, so that bad input raises `InputError` here. An example without a
    prediction is such an error, unless `missing` is "miss" (it scores 0) or "skip" (it is left
    out). Whatever else is irregular is counted in a warning. The other options are those of
    `evaluate` and of `Predictions`, such as `ids="index0"`.
    """
    settings = {name: value for name, value in locals().items() if name in Evaluation.model_fields}
    if missing not in ("error", "miss", "skip"):
        raise ValueError(f"missing must be 'error', 'miss' or 'skip', not {missing!r}")
    options, shared = validate(Evaluation, settings, "the options"), _reading(score, reading)
    if ks is not kernel.DEFAULT_KS:
        options = options.model_copy(update={"k": kernel.cut_offs(ks)})
    given, source = _given("predictions", predictions), _as_given(truth)
    paths = _paths_of([source, given.data])
    with running(paths, _session_of([truth, given.data])) as engine:
        truths, _ = evaluation.open_truths(engine, source, options, None)
        folds = [
            evaluation.score(one, [given], shared, [t.info.fold for t in truths]) for one in truths
        ]
        scores = union(
            [fold.blocks.keep(fold.scoring.scores, fold.scoring.scores_schema) for fold in folds]
        ).drop(col.MODEL)
    findings = [sentence for fold in folds for sentence in _findings(fold.diagnostics[0])]
    findings += [
        note.rstrip(".") for t in truths if t.info.kind == "truth" for note in t.info.notes
    ]
    if findings:
        warnings.warn("; ".join(findings), stacklevel=2)
    return scores


def summarize(scores: DataFrame) -> DataFrame:
    """The means of `score`'s columns: `metric`, `k`, `value`, `ci_low`, `ci_high`, `examples`.

    The 95% intervals treat the session as the unit, and are null with only one. If `scores` has
    a `model` or a `fold` column, as a report's does, each gets its own rows.
    """
    if not stored.metrics_in(list(scores.columns)) or col.EXAMPLE_ID not in scores.columns:
        raise InputError("it lacks example_id or hit_K", "Pass what score() returned", "scores")
    labels = [name for name in (col.MODEL, col.FOLD) if name in scores.columns]
    with running(spark=_session_of([scores])) as engine:
        frame, examples = stored.narrowed(
            scores if _session_of([scores]) else engine.spark.createDataFrame(scores), labels
        )
        blocks = by_cluster(Blocks.from_frame(engine, frame, 1), stored.CLUSTER, examples)
        estimates = add_up(blocks.collect(lambda block: list(stored.sums(block.rows, labels))))
    rows = []
    for topic in sorted(estimates):
        for measure, mean in estimates[topic].items():
            if np.isnan(mean.value):
                raise InputError(
                    f"{measure.metric}@{measure.k} holds a null or NaN",
                    "Score a miss as 0",
                    "scores",
                )
            rows.append((*topic.group, *measure, mean.value, *mean.bounded_interval, mean.examples))
    if not rows:
        raise InputError("it has no rows", "Check the filters that made it", "scores")
    return engine.spark.createDataFrame(
        rows, ", ".join([*(f"{label} string" for label in labels), _SUMMARY])
    )


def _findings(found: Diagnostics) -> list[str]:
    counts = {
        "have no prediction": found.missing,
        "have a list that repeats an item": found.lists_with_repeats,
        "have a target tied with another item (their ids decide)": found.tied_targets,
    }
    findings = [f"{n:,} of {found.examples:,} examples {what}" for what, n in counts.items() if n]
    if found.unknown:
        findings.append(f"{found.unknown:,} predictions have no example")
    return findings + [one[0].lower() + one[1:].rstrip(".") for one in found.warnings]

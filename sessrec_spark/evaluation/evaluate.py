"""A truth and some predictions in, a report's content and every example's scores out.

`_join` joins a run's lists to the truth and finds the targets' ranks. `_findings` then computes
the metric columns with the pandas UDF, and aggregates them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pyspark.sql import functions as F

from sessrec_spark.core import columns as col
from sessrec_spark.engine.materialising import materialise
from sessrec_spark.engine.sail_memory import wide_rows
from sessrec_spark.engine.session import Engine, job
from sessrec_spark.evaluation.checks.audit import require_distinct_keys
from sessrec_spark.evaluation.checks.diagnostics import diagnose, reach_of, require_sound_join
from sessrec_spark.evaluation.join import (
    join_to_truth,
    keyed_examples,
    mean_width,
    with_latest_list_scored,
)
from sessrec_spark.evaluation.joined import (
    Joined,
    Run,
    add_exposure,
    audited,
    column,
    exposure_figures,
    side_by_side,
    with_list_labels,
    without_lists,
)
from sessrec_spark.evaluation.options import Evaluation, models_of, require_model
from sessrec_spark.evaluation.results.comparing import compare, summary_of
from sessrec_spark.evaluation.results.cut_offs import choose_cut_offs
from sessrec_spark.evaluation.results.findings import Findings, across_folds
from sessrec_spark.evaluation.runs.run_inputs import RunInput, expand, open_predictions
from sessrec_spark.evaluation.runs.run_lists import RunLists, lists_of_runs
from sessrec_spark.evaluation.sampling import with_candidates
from sessrec_spark.evaluation.score_store import ScoreStore
from sessrec_spark.evaluation.scoring import Scoring
from sessrec_spark.evaluation.target_ranks import with_target_ranks
from sessrec_spark.evaluation.truth.example_set import ExampleSet
from sessrec_spark.evaluation.truth.folds import open_truths
from sessrec_spark.evaluation.truth.ground_truth import Truth
from sessrec_spark.metrics.aggregation import estimates_by_session, hit_curves
from sessrec_spark.metrics.segments import Segment
from sessrec_spark.metrics.summary import Topic
from sessrec_spark.predictions.prediction_format import PredictionFormat
from sessrec_spark.predictions.reading import names_a_model
from sessrec_spark.reports.content import Diagnostics, Provenance, ReportContent

# The options that a report keeps with each dataset, since figures under others do not compare.
_RULES: tuple[str, ...] = ("missing", "reference", "head_share", "popular_items")
_RULES += ("exclude_seen", "sampled", "fixed_negatives")


@dataclass(frozen=True)
class Scored:
    """One dataset or fold, joined and checked."""

    truth: Truth
    joined: Joined
    diagnostics: list[Diagnostics]
    scoring: Scoring


def evaluate(
    engine: Engine,
    truth: Any,
    predictions: Sequence[RunInput],
    options: Evaluation,
    shared: PredictionFormat,
    name: str | None,
    scores: ScoreStore,
) -> ReportContent:
    """Score predictions against a truth, fold by fold, and return the report's content.

    `shared` holds what was said of all predictions, for those that do not say otherwise.
    """
    given = [one for source in predictions for one in expand(engine.storage, source)]
    models = models_of([one.name for one in given])
    if options.reference:
        require_model(options.reference, list(models), "the reference")
    truths, whole = open_truths(engine, truth, options, name)
    folds = [one.info.fold for one in truths]
    by = [name for name in options.by if names_a_model(name)]
    found = [_findings(score(one, given, shared, folds, by), models, scores) for one in truths]
    (whole or truths[-1].info).checks = truths[-1].fairness()
    if whole:
        whole.convention = truths[0].info.convention
        found.append(across_folds(found, whole))
    made = Provenance(
        engine=engine.name,
        spark_version=engine.spark.version,
        settings=options.model_dump(mode="json"),
    )
    report = ReportContent(average=options.average, datasets=[], metrics=[], provenance=made)
    for one in found:
        for rule in _RULES:
            setattr(one.info, rule, getattr(options, rule))
        one.add_to(report)
    return report


def score(
    truth: Truth,
    given: Sequence[RunInput],
    shared: PredictionFormat,
    folds: list[str],
    by: Sequence[str] = (),
) -> Scored:
    """Join and check one dataset or fold. `by` names model columns that the lists may differ in."""
    engine, options, info = truth.engine, truth.options, truth.info
    opened = [
        open_predictions(engine, one, shared, truth.expected, info.fold, folds, truth.period)
        for one in given
    ]
    with job("Reading the truth"):
        examples = truth.load(is_replayed=any(one.is_replayed for one in opened))
        width = mean_width(examples.frame)
    with job("Opening the predictions"):
        lists = lists_of_runs(truth, examples, opened, shared.rows, by)
    runs = [_join(truth, examples, one, width, is_alone=len(lists) == 1) for one in lists]
    with job("Checking the predictions"):
        for run in runs:
            require_sound_join(truth, run, examples.count)
        joined = side_by_side(truth, examples, runs)
        for run in runs:
            add_exposure(run, joined, truth)
    of_lists = [Segment(name) for name in by if name not in options.by]
    ranks = with_list_labels(joined, of_lists)
    cut_offs = choose_cut_offs(
        options.k,
        {run.name: reach_of(truth, run) for run in runs},
        keeps_all=options.keeps_every_k(truth.expected.goals),
        is_fold=bool(info.fold),
    )
    reported = [k for k in cut_offs.ks if any(cut_offs.has(run.name, k) for run in runs)]
    diagnostics = [diagnose(truth, run, reported) for run in runs]
    info.notes += [*examples.notes, *options.notes(has_several=examples.has_several)]
    info.convention = options.convention if examples.has_several else None
    if options.sampled:
        ranks = with_candidates(ranks, runs, truth, has_several=examples.has_several)
    scoring = Scoring(
        ranks,
        [run.name for run in runs],
        [run.name for run in runs if run.audit.tied_targets],
        cut_offs,
        examples.cluster,
        examples.segments + of_lists,
        truth.expected.goals,
        examples.has_several,
        options.convention if examples.has_several else "trec",
        options.sampled or 0,
        info.fold,
    )
    return Scored(truth, joined, diagnostics, scoring)


def _join(
    truth: Truth, examples: ExampleSet, lists: RunLists, width: float, *, is_alone: bool
) -> Run:
    """Join one run to the truth, and audit the join. A lone run carries the examples' columns."""
    found, key, options = lists.found, lists.key, truth.options
    fold = f" of fold {truth.info.fold}" if truth.info.fold else ""
    with job(f"Joining {lists.name} to the truth{fold}"), wide_rows(width):
        require_distinct_keys(examples, key, truth.info.path)
        keyed = keyed_examples(examples.frame, key, lists.items, with_all_columns=is_alone)
        joined = join_to_truth(keyed, found.frame(lists.items), key, width)
        ranks = with_target_ranks(joined, max(options.k))
        ranks = without_lists(ranks, lists, truth, examples.count)  # the lists go no further
        if key.is_timed:
            ranks = with_latest_list_scored(ranks)
        return audited(lists, materialise(ranks), truth, examples)


def _findings(scored: Scored, models: dict[str, list[str]], store: ScoreStore) -> Findings:
    """Turn the ranks into metric columns, and those into means, intervals and tests."""
    truth, scoring, joined = scored.truth, scored.scoring, scored.joined
    summary, ks = summary_of(scoring, models, truth.options), scoring.cut_offs.ks
    session = [F.col(col.SESSION_ID)] if scoring.cluster == col.SESSION_ID else []
    with job("Computing each example's metrics"):
        scores = scoring.store_scores(store)  # the pandas UDF
    with job("Computing means and intervals"):
        estimates = estimates_by_session(scores, session, summary)  # groupBy
        ranks = {name: column(run, col.RANK) for run, name in enumerate(scoring.runs)}
        estimates |= hit_curves(scores, ranks, max(ks), session if summary.per_session else [])
    for run in joined.runs:
        estimates[Topic(run.name)] |= exposure_figures(run, ks, joined.count)
    return compare(truth, scoring, summary, estimates, models, scored.diagnostics)

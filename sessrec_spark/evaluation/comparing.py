"""From the ranks of one dataset or fold to its findings: scores, estimates and explanations."""

from collections.abc import Mapping, Sequence
from itertools import combinations

from pyspark.sql import functions as F

from sessrec_spark.core import columns as col
from sessrec_spark.engine.session import job
from sessrec_spark.evaluation.dataset_truth import DatasetTruth
from sessrec_spark.evaluation.explanations import explain
from sessrec_spark.evaluation.findings import Findings, add_means
from sessrec_spark.evaluation.joined import column
from sessrec_spark.evaluation.options import Evaluation
from sessrec_spark.evaluation.score_store import ScoreStore
from sessrec_spark.evaluation.scoring import Scoring
from sessrec_spark.evaluation.truth import Truth
from sessrec_spark.metrics.aggregation import estimates_by_session, hit_curves
from sessrec_spark.metrics.estimates import Estimate
from sessrec_spark.metrics.registry import OTTO_K, OTTO_WEIGHTS
from sessrec_spark.metrics.summary import OTTO_SCORE, Measure, Summary, Topic
from sessrec_spark.reports.model import Diagnostics

_EXPLAINED_PAIRS = 15  # of more, only those with the best model are explained


def compare(
    truth: Truth,
    scoring: Scoring,
    models: Mapping[str, Sequence[str]],
    diagnostics: Sequence[Diagnostics],
    exposure: Mapping[str, Mapping[Measure, Estimate]],
    store: ScoreStore,
) -> Findings:
    """Score and compare `models`, given with their runs. `exposure` has each run's coverage."""
    summary, cut_offs = _summary(scoring, models, truth.options), scoring.cut_offs
    session = [F.col(col.SESSION_ID)] if scoring.cluster == col.SESSION_ID else []
    ranks = {name: column(run, col.RANK) for run, name in enumerate(scoring.runs)}
    with job("Computing each example's metrics"):
        scores = scoring.store_scores(store)
    with job("Computing means and intervals"):
        estimates = estimates_by_session(scores, session, summary)
        weighed_by = session if summary.per_session else []
        estimates |= hit_curves(scores, ranks, max(cut_offs.ks), weighed_by)
    for name, figures in exposure.items():
        estimates[Topic(name)] |= figures
    add_means(estimates, summary.means)
    if summary.has_otto_score and OTTO_SCORE not in estimates[Topic(scoring.runs[0])]:
        truth.info.notes.append("There is no OTTO score: one of its goals has no example.")
    estimates = cut_offs.limit(estimates, summary.means)
    pairs = summary.pairs
    if len(pairs) > _EXPLAINED_PAIRS:
        models_in_pairs = (model for pair in pairs for model in pair)
        best = max(models_in_pairs, key=lambda m: estimates[Topic(m)][summary.tested[0]].value)
        pairs = [pair for pair in pairs if best in pair]
    explanations = []
    if pairs:
        is_public = isinstance(truth, DatasetTruth) and truth.is_public
        with_cases = truth.options.show_histories or is_public
        items = [truth.items(one.ids) for one in diagnostics]
        first_runs = [(models[a][0], models[b][0]) for a, b in pairs]
        with job("Explaining the differences"):
            explanations = explain(scoring, first_runs, truth.info, items, with_cases=with_cases)
    return Findings(
        truth.info, estimates, summary.means, scoring.segments, diagnostics, explanations
    )


def _summary(scoring: Scoring, models: Mapping[str, Sequence[str]], options: Evaluation) -> Summary:
    ks, pairs = scoring.cut_offs.ks, list(combinations(models, 2))
    if options.reference:
        pairs = [(model, options.reference) for model in models if model != options.reference]
    headline = ("recall", "ndcg", "hr") if scoring.has_several else ("hr", "mrr")
    return Summary(
        scoring.metric_columns(),
        scoring.segments,
        main=[Measure(one.name, k) for one in scoring.metrics(0) if one.is_main for k in ks],
        tested=[Measure(name, scoring.cut_offs.shared) for name in headline],
        means={model: runs for model, runs in models.items() if len(runs) > 1},
        pairs=pairs,
        per_session=options.average == "session",
        has_otto_score=set(scoring.goals) == set(OTTO_WEIGHTS) and OTTO_K in ks,
    )

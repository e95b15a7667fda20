"""A truth and some predictions in, a report's content and every example's scores out."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sessrec_spark.datasets.manifest import is_dataset
from sessrec_spark.datasets.store import open_dataset
from sessrec_spark.engine.materialising import materialise
from sessrec_spark.engine.session import Engine, job
from sessrec_spark.evaluation.checks.audit import require_distinct_keys
from sessrec_spark.evaluation.checks.diagnostics import diagnose, reach_of, require_sound_join
from sessrec_spark.evaluation.comparing import compare
from sessrec_spark.evaluation.cut_offs import choose_cut_offs
from sessrec_spark.evaluation.dataset_truth import DatasetTruth, describe
from sessrec_spark.evaluation.examples import Examples
from sessrec_spark.evaluation.findings import Findings, across_folds
from sessrec_spark.evaluation.inputs import Given, expand, open_predictions
from sessrec_spark.evaluation.join import join_to_truth, keyed_examples, with_latest_list_scored
from sessrec_spark.evaluation.joined import (
    Joined,
    Run,
    add_exposure,
    audited,
    exposure_figures,
    side_by_side,
    with_list_labels,
    without_lists,
)
from sessrec_spark.evaluation.options import Evaluation, models_of, require_model
from sessrec_spark.evaluation.plain_truth import PlainTruth
from sessrec_spark.evaluation.run_lists import RunLists, lists_of_runs
from sessrec_spark.evaluation.sampling import with_candidates
from sessrec_spark.evaluation.score_store import ScoreStore
from sessrec_spark.evaluation.scoring import Scoring
from sessrec_spark.evaluation.target_ranks import with_target_ranks
from sessrec_spark.evaluation.truth import Truth
from sessrec_spark.metrics.segments import Segment
from sessrec_spark.predictions.reading import names_a_model
from sessrec_spark.predictions.source import Reading
from sessrec_spark.predictions.truth import SPELLINGS
from sessrec_spark.readers.formats import open_table
from sessrec_spark.reports.model import MEAN, DatasetInfo, Diagnostics, Provenance, Report
from sessrec_spark.storage.files import CATALOG_PREFIX, join, name_of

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
    predictions: Sequence[Given],
    options: Evaluation,
    shared: Reading,
    name: str | None,
    scores: ScoreStore,
) -> Report:
    """`shared` holds what was said of all predictions, for those that do not say otherwise."""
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
    report = Report(average=options.average, datasets=[], metrics=[], provenance=made)
    for one in found:
        for rule in _RULES:
            setattr(one.info, rule, getattr(options, rule))
        one.add_to(report)
    return report


def open_truths(
    engine: Engine, data: Any, options: Evaluation, name: str | None
) -> tuple[Sequence[Truth], DatasetInfo | None]:
    """One truth; or a collection's, and the description of their mean."""
    is_path = isinstance(data, str) and not data.startswith(CATALOG_PREFIX)
    if not is_path or not is_dataset(engine.storage, data):
        if wanted := {name: [name] for name in options.by if names_a_model(name)}:
            options = _for_truth(options, open_table(engine, data, "truth", SPELLINGS).find(wanted))
        return [PlainTruth.open(engine, data, options, name)], None
    whole = open_dataset(engine.storage, data)
    name = name or whole.manifest.name
    truths = []
    for child, fold in whole.folds().items():
        info = describe(fold.manifest, join(data, child), name, name_of(child))
        truths.append(
            DatasetTruth.open(engine, fold, _for_truth(options, fold.manifest.kept), info)
        )
    is_collection = whole.manifest.kind == "collection"
    return truths, describe(whole.manifest, data, name, MEAN) if is_collection else None


def _for_truth(options: Evaluation, columns: Collection[str]) -> Evaluation:
    """Leave out of `by` the model columns that the truth lacks, since the lists may have them."""
    by = tuple(name for name in options.by if name in columns or not names_a_model(name))
    return options.model_copy(update={"by": by})


def score(
    truth: Truth, given: Sequence[Given], shared: Reading, folds: list[str], by: Sequence[str] = ()
) -> Scored:
    """Join and check one dataset or fold. `by` names model columns that the lists may differ in."""
    engine, options, info = truth.engine, truth.options, truth.info
    opened = [
        open_predictions(engine, one, shared, truth.expected, info.fold, folds) for one in given
    ]
    with job("Reading the truth"):
        examples = truth.load(is_replayed=any(one.is_replayed for one in opened))
    with job("Opening the predictions"):
        lists = lists_of_runs(truth, examples, opened, shared.rows, by)
    runs = [_join(truth, examples, one, is_alone=len(lists) == 1) for one in lists]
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


def _join(truth: Truth, examples: Examples, lists: RunLists, *, is_alone: bool) -> Run:
    """Join one run to the truth, and audit the join. A lone run carries the examples' columns."""
    found, key, options = lists.found, lists.key, truth.options
    fold = f" of fold {truth.info.fold}" if truth.info.fold else ""
    with job(f"Joining {lists.name} to the truth{fold}"):
        require_distinct_keys(examples, key, truth.info.path)
        keyed = keyed_examples(examples.frame, key, lists.items, with_all_columns=is_alone)
        joined = join_to_truth(keyed, found.frame(lists.items), key)
        ranks = with_target_ranks(joined, max(options.k))
        ranks = without_lists(ranks, lists, truth, examples.count)  # the lists go no further
        if key.is_timed:
            ranks = with_latest_list_scored(ranks)
        return audited(lists, materialise(ranks), truth, examples)


def _findings(scored: Scored, models: dict[str, list[str]], scores: ScoreStore) -> Findings:
    ks, count = scored.scoring.cut_offs.ks, scored.joined.count
    exposure = {run.name: exposure_figures(run, ks, count) for run in scored.joined.runs}
    return compare(scored.truth, scored.scoring, models, scored.diagnostics, exposure, scores)

"""Joining every model's predictions to the examples, with nothing dropped unseen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
import pyarrow as pa

from sessrec_spark.core import columns as col
from sessrec_spark.core import console, ragged
from sessrec_spark.core.errors import InputError
from sessrec_spark.core.spelling import setting
from sessrec_spark.core.tally import Tally
from sessrec_spark.engine.blocks import Block, Blocks, total
from sessrec_spark.engine.exchange import Meeting
from sessrec_spark.evaluation import index as indexing
from sessrec_spark.evaluation.audit import Audit, Audits, ByRun, audit, column, side_by_side
from sessrec_spark.evaluation.clocks import read_clock
from sessrec_spark.evaluation.dataset_truth import DatasetTruth
from sessrec_spark.evaluation.examples import ANSWERED_AT, Examples
from sessrec_spark.evaluation.index import SLOT, Index
from sessrec_spark.evaluation.inputs import Opened
from sessrec_spark.evaluation.items import SAY_IDS
from sessrec_spark.evaluation.matching import NO_LIST, Matcher, Unmatched
from sessrec_spark.evaluation.matrix import recognise_matrix
from sessrec_spark.evaluation.truth import Truth
from sessrec_spark.metrics.exposure import Exposure
from sessrec_spark.predictions.keys import ASKED_AT, BY_EXAMPLE, BY_ROW, DETAIL, MIRRORED_ID, Key
from sessrec_spark.predictions.matrices import Matrix
from sessrec_spark.predictions.reading import LABEL, Recognised, recognise
from sessrec_spark.readers.sources import RowCounts
from sessrec_spark.readers.summary import InputSummary

_MIRRORED = Key("in the other row order", MIRRORED_ID)
_NO_RANKS = pa.schema({SLOT: pa.int64(), col.RANK: pa.int32(), col.LIST_LENGTH: pa.int32()})


@dataclass
class Run:
    """One file of predictions: a model, or one seed of it."""

    opened: Opened
    found: Recognised
    matcher: Matcher
    ranks: Blocks  # keyed as the examples are
    schema: pa.Schema
    tally: Tally
    input: InputSummary
    audit: Audit = field(default_factory=Audit)
    exposure: Exposure = field(default_factory=Exposure)  # of the lists that are scored
    foreign: float = 0  # the share of listed ids that the dataset lacks, exact if above a half

    @property
    def name(self) -> str:
        return self.opened.name

    @property
    def path(self) -> str:
        return self.opened.data.path

    @property
    def is_keyless(self) -> bool:
        return self.found.key == BY_ROW

    @property
    def is_baseline(self) -> bool:
        """Whether sessrec made these lists itself."""
        return bool(self.opened.model)

    @property
    def is_mirrored(self) -> bool:
        return self.matcher.key == _MIRRORED


@dataclass(frozen=True)
class Joined:
    runs: list[Run]
    rows: Blocks  # the examples to score, with every run's columns
    schema: pa.Schema
    count: int


def join(
    truth: Truth,
    examples: Examples,
    opened: Sequence[Opened],
    rows: col.ExampleOrder | None,
    by: Sequence[str],
    screen: Callable[[Run], None],
) -> Joined:
    """Put every model's ranks beside the examples.

    `rows` is the order of a lone file, or of every keyless one that does not state its own. The
    lists keep the model columns that `by` names. `screen` may refuse an audited run for a fault
    that explains its missing predictions, before those are refused.
    """
    if rows and len(opened) == 1 and not opened[0].reading.rows:
        reading = opened[0].reading.model_copy(update={"rows": rows})
        opened, rows = [replace(opened[0], reading=reading)], None

    @cache
    def index(key: Key, ids: str) -> Index:
        return indexing.build(
            examples, key, truth.items(ids), truth.info.path, shows=len(opened) > 1
        )

    runs = []
    for one in opened:
        with console.step(
            f"Scoring {one.name}" + f" on fold {truth.info.fold}" * bool(truth.info.fold)
        ):
            runs.append(_match(truth, examples, one, rows, by, index))
    if rows and not any(run.is_keyless for run in runs):
        remedy = "Leave it out, or give it for the one model that is numbered in the other order"
        raise InputError(f"{setting('rows')} describes keyless files, and none is", remedy)
    if not (truth.expected.is_dataset or truth.expected.goals):
        index(BY_EXAMPLE, runs[0].matcher.items.ids)  # under any key, no example_id may come twice
    joined = _audited(truth, examples, runs, screen)
    is_thinned = joined.count < examples.count
    for number, run in enumerate(runs):
        has_unused = is_thinned or run.audit.lists > run.audit.examples - run.audit.missing.count
        needs_second_pass = has_unused and run.tally[Exposure].lists
        run.exposure = run.tally[Exposure]
        if needs_second_pass:
            run.exposure = _exposure(truth, examples, joined, number, run.matcher)
        if isinstance(truth, DatasetTruth) and 2 * run.exposure.unknown_items > run.exposure.listed:
            # Items that are new in the test are no candidates, but their ids are the dataset's.
            known = run.matcher.items.named(ragged.whole(truth.dataset.numbering[col.ITEM_ID]))
            matcher = replace(run.matcher, candidates=(known, np.zeros(len(known), np.int64)))
            shown = _exposure(truth, examples, joined, number, matcher)
            run.foreign = shown.unknown_items / shown.listed
    return joined


def _match(
    truth: Truth,
    examples: Examples,
    opened: Opened,
    rows: col.ExampleOrder | None,
    by: Sequence[str],
    index: Callable[[Key, str], Index],
) -> Run:
    reading, data = opened.reading, opened.data
    ids, items = reading.ids or "raw", truth.items(reading.ids or "raw")
    expected = truth.expected
    if ids != "raw":
        expected = replace(expected, types=expected.types | {col.TARGET: "long"})
    if isinstance(data, Matrix):
        key = _row_key(truth, reading.rows or rows, data.path)
        found = recognise_matrix(
            data, reading, truth, expected, examples.count, lambda: index(key, ids)
        )
    else:
        found = recognise(data, reading, expected, opened.fold, by)
        if found.key == BY_ROW and reading.ids is None and found.layout != "full-rank":
            raise InputError(
                "a table without example_id needs to say what its ids are", SAY_IDS, data.path
            )
        key = found.key
        if key.id == col.EXAMPLE_ID:
            key = _row_key(truth, reading.rows or (rows if key == BY_ROW else None), data.path)
    if found.layout == "full-rank" and examples.has_several:
        problem = "it gives one rank for each example, and the truth has several targets"
        raise InputError(problem, "Give lists of items", data.path)
    own = index(key, ids)
    matcher = Matcher(
        key, items, truth.options.k, own.empty, found.layout, items.candidates, data.path
    )
    match = partial(_match_block, matcher, has_times=found.has_times)
    ranks = found.lists().look_up(own.blocks, own.route, match)
    ranks = ranks.regroup(lambda rows: rows[SLOT].to_numpy() >> 32, examples.blocks.count).cache()
    outlines = ranks.outlines()
    tally = total(block.tally for block in outlines)
    if tally[RowCounts].bad:
        raise found.first_fault()
    schema = outlines[0].rows.schema if outlines else _NO_RANKS
    return Run(opened, found, matcher, ranks, schema, tally, found.source.summary(tally))


def _match_block(
    matcher: Matcher, piece: Block, index: pa.Table | None, *, has_times: bool
) -> Block:
    """Match some lists, and add their model labels and the counts of their clock."""
    matched = matcher(piece, index)
    labels = [name for name in piece.rows.column_names if name.startswith(LABEL)]
    if not (labels or has_times):
        return matched
    index = matcher.empty_index if index is None else index
    at, _ = indexing.locate(piece.rows, index, matcher.key)
    rows = ragged.with_columns(matched.rows, {n: piece.rows[n].filter(at >= 0) for n in labels})
    clock = Tally(read_clock(piece.rows, index, at, matcher.key)) if has_times else Tally()
    return Block(rows, matched.key, matched.tally + clock)


def _row_key(truth: Truth, rows: col.ExampleOrder | None, path: str) -> Key:
    if rows is not None and truth.example_order is None:
        problem = f"{setting('rows')} needs a static dataset whose sessions are known"
        raise InputError(problem, "Leave it out: row i is then example i", path)
    return BY_EXAMPLE if rows in (None, truth.example_order) else _MIRRORED


def _audited(
    truth: Truth, examples: Examples, runs: list[Run], screen: Callable[[Run], None]
) -> Joined:
    options, empties = truth.options, [run.schema.empty_table() for run in runs]
    keys, depth = [run.matcher.key for run in runs], max(truth.options.k)

    def beside(meeting: Meeting) -> Block | None:
        own, *ranks = meeting
        tables = [
            found.rows if found else empty for found, empty in zip(ranks, empties, strict=True)
        ]
        if own is None:
            return None
        rows = side_by_side(own.rows, tables)
        audits = ByRun(audit(rows, run, key, depth) for run, key in enumerate(keys))
        return Block(rows, own.key, Tally(Audits(audits)))

    def common(rows: pa.Table) -> pa.Table:
        for run in range(len(keys)):
            rows = rows.filter(rows[column(run, col.LIST_LENGTH)].to_numpy() != NO_LIST)
        return rows

    rows = examples.blocks.zip([run.ranks for run in runs], beside).cache()
    outlines = rows.outlines()
    for run, found in zip(runs, total(b.tally for b in outlines)[Audits].runs, strict=True):
        run.audit, unknown = found, run.tally[Unmatched].unknown
        screen(run)
        run.audit.require_one_list_each(run.path)
        if run.is_keyless:
            run.audit.require_complete(
                unknown, run.path, "add example_id: without it, row i is example i"
            )
        elif options.missing == "error":
            miss, skip = (setting("missing", rule) for rule in ("miss", "skip"))
            run.audit.require_complete(
                unknown, run.path, f"use {miss} to score gaps as 0, or {skip} to leave them out"
            )
    count = examples.count
    if options.missing == "skip" and any(run.audit.missing for run in runs):
        rows = rows.map(common)
        if not (count := sum(rows.collect(lambda block: len(block.rows)))):
            problem = "no example has a prediction from every model"
            raise InputError(problem, "Check that the files are of this split", truth.info.path)
    return Joined(runs, rows, outlines[0].rows.schema, count)


def _exposure(
    truth: Truth, examples: Examples, joined: Joined, number: int, matcher: Matcher
) -> Exposure:
    """Read a run's lists again, and count the items of the scored ones only."""
    run, served_at = joined.runs[number], column(number, DETAIL)
    has_list = column(number, col.LIST_LENGTH)

    def scored(rows: pa.Table) -> pa.Table:
        rows = rows.filter(rows[has_list].to_numpy() != NO_LIST)
        if served_at not in rows.column_names:
            return rows
        instant = rows[served_at].to_numpy()
        return ragged.with_columns(rows, {ASKED_AT: instant, ANSWERED_AT: instant + 1})

    few = replace(examples)
    vars(few)["blocks"] = joined.rows.map(scored)
    index = indexing.build(few, run.matcher.key, run.matcher.items, truth.info.path, shows=False)
    key = replace(run.matcher.key, is_request=False)  # only the lists of these instants
    matcher = replace(matcher, key=key, empty_index=index.empty)
    return (
        run.found.lists()
        .look_up(index.blocks, index.route, matcher.exposure_alone)
        .tally()[Exposure]
    )

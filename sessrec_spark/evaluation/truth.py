"""The ground truth of one evaluation: a plain table here, and a dataset in `dataset_truth`."""

import hashlib
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.errors import InputError
from sessrec_spark.core.ragged import Integers
from sessrec_spark.core.spelling import setting
from sessrec_spark.datasets.manifest import Period
from sessrec_spark.engine.blocks import Block
from sessrec_spark.engine.session import Engine
from sessrec_spark.evaluation.examples import (
    Examples,
    IdSpan,
    by_cluster,
    require_one_group,
    with_goal,
    with_span,
)
from sessrec_spark.evaluation.items import Items
from sessrec_spark.evaluation.options import Evaluation
from sessrec_spark.metrics import segments as seg
from sessrec_spark.metrics.ranking import TieOrder
from sessrec_spark.metrics.ranks import IS_TAIL
from sessrec_spark.predictions import truth as plain
from sessrec_spark.predictions.columns import Expected
from sessrec_spark.predictions.truth import TargetCounts, TruthTable
from sessrec_spark.readers.formats import open_table
from sessrec_spark.readers.sources import RowCounts
from sessrec_spark.readers.summary import InputSummary, Skip
from sessrec_spark.reports.model import DatasetInfo
from sessrec_spark.storage.files import name_of


@dataclass
class Truth(ABC):
    engine: Engine
    options: Evaluation
    info: DatasetInfo
    expected: Expected

    @abstractmethod
    def load(self, *, is_replayed: bool) -> Examples: ...

    @abstractmethod
    def items(self, ids: str) -> Items:
        """The items as predictions with these `ids` name them."""

    @property
    def example_order(self) -> col.ExampleOrder | None:
        """None where a matrix's rows cannot be in the other order."""
        return None

    @property
    def catalog_size(self) -> int | None:
        return self.options.catalog_size

    @property
    def positions_may_shift(self) -> bool:
        return False

    @property
    def period(self) -> Period | None:
        return None

    def fairness(self) -> dict[str, str]:
        """Whether the truth is a fair test: each check's finding."""
        return {}

    def popular_items(self) -> pa.Array | None:
        path, kind = self.options.popular_items, self.expected.types[col.TARGET]
        if path is None:
            return None
        lines = self.engine.storage.read_bytes(path).decode("utf-8-sig", "replace").splitlines()
        remedy = "Write one raw item id on each line, without a header"
        items = {line.strip(): number for number, line in enumerate(lines, start=1) if line.strip()}
        for item, number in items.items():
            if kind == "long" and not re.fullmatch(r"0|-?[1-9]\d{0,17}", item):
                raise InputError(f"{item[:40]!r} is not an item id", remedy, path, f"line {number}")
        if not items:
            raise InputError("the file lists no item", remedy, path)
        return pa.array(list(items)).cast(col.id_type(kind))


@dataclass(frozen=True)
class TrecItems(Items):
    """The items of TREC's qrels. trec_eval gives a tie to the id that comes last as text."""

    @property
    def tie_order(self) -> TieOrder:
        return self._descending

    def columns_of(self, width: int, path: str) -> Integers:
        columns = super().columns_of(width, path)
        return columns[np.argsort(self._descending(pa.array(columns)))]

    def _descending(self, named: pa.Array) -> pa.Array:
        return pc.rank(self.raw(named).cast(pa.string()), "descending", tiebreaker="dense")


@dataclass
class PlainTruth(Truth):
    table: TruthTable

    @classmethod
    def open(cls, engine: Engine, data: Any, options: Evaluation, name: str | None) -> "PlainTruth":
        opened = open_table(engine, data, "truth", plain.SPELLINGS)
        path, files = opened.path, opened.listing.files
        if options.rest_of_session:
            problem = f"{setting('rest_of_session', True)} needs whole sessions"
            raise InputError(problem, "Give a dataset", path)
        table = plain.read_truth(
            opened,
            many=options.targets == "many",
            by=options.by,
            prefixes=options.exclude_seen,
            accept_suspect=options.accept_suspect,
        )
        has_sessions = col.SESSION_ID in table.expected.types
        if options.average == "session" and not has_sessions:
            problem = f"{setting('average', 'session')} needs sessions"
            raise InputError(problem, "Add a session_id column", path)
        # Hadoop's spelling of a local file, under which earlier reports know it.
        stamps = [(re.sub("^/", "file:/", f.location), f.size, f.modified_ms) for f in files]
        info = DatasetInfo(
            dataset=name or (name_of(path).partition(".")[0] if files else path) or "truth",
            kind="truth",
            path=path,
            split_id=table.expected.split_id,
            files_id=hashlib.sha256(repr(stamps).encode()).hexdigest()[:16] if files else None,
            sessions_known=has_sessions,
        )
        return cls(engine, options, info, table.expected, table)

    def load(self, *, is_replayed: bool) -> Examples:
        table, goals = self.table, self.expected.goals
        cluster = col.SESSION_ID if self.info.sessions_known else col.EXAMPLE_ID
        read = table.source.read(table.convert).transform(partial(with_span, cluster)).cache()
        tally = read.tally()
        if tally[RowCounts].bad:
            raise table.source.first_fault(table.convert)
        summary = table.source.summary(tally)
        note_input(self.info, summary)
        count = summary.rows * max(len(goals), 1)
        segments = [seg.GOAL] * bool(goals) + [seg.Segment(name) for name in self.options.by]
        popular, has_lists, is_long = self.popular_items(), table.has_lists, table.is_long
        by, path = segments[bool(goals) :], self.info.path
        order, is_trec = dict.fromkeys([cluster, col.EXAMPLE_ID]), table.is_trec

        def finish(block: Block) -> Block:
            rows = plain.without_flags(ragged.sorted_by(block.rows, *order), path)
            block = Block(rows, block.key)
            require_one_group(block.rows, by if is_long else [], path)
            block = plain.tidy_targets(block, is_long) if has_lists else block
            rows = with_goal(block.rows, goals) if goals else block.rows
            rows = plain.with_stand_ins(rows) if is_trec else rows
            if popular is not None and not has_lists:
                rows = rows.append_column(IS_TAIL, pc.invert(pc.is_in(rows[col.TARGET], popular)))
            return Block(rows, block.key, block.tally)

        blocks = by_cluster(read, cluster, count, tally[IdSpan].ids).transform(finish).cache()
        found = blocks.tally()[TargetCounts] if has_lists else TargetCounts(count)
        if found.examples == found.without_targets:
            raise InputError("the truth has no examples", "Check the file", self.info.path)
        irregular = found.with_several + (found.without_targets if is_trec else 0)
        has_several = has_lists and (irregular > 0 or not table.may_be_single)
        notes = (*_notes(found, table), *summary.notes)
        count = found.examples if is_trec else found.examples - found.without_targets
        return Examples(blocks, count, cluster, segments, has_several, notes)

    def items(self, ids: str) -> Items:
        if ids != "raw" and self.expected.types[col.TARGET] != "long":
            problem = f"{setting('ids', ids)} needs item numbers, and the targets are text"
            raise InputError(
                problem, f"Use {setting('ids', 'raw')}, or give a dataset", self.info.path
            )
        return TrecItems(ids) if self.table.is_trec else Items(ids)


def note_input(info: DatasetInfo, read: InputSummary) -> None:
    info.files, info.rows, info.skipped_files = read.files or None, read.rows, skipped_files(read)
    info.table_version = read.version


def skipped_files(read: InputSummary) -> list[str]:
    """A marker such as _SUCCESS is in nearly every folder, so its name says enough."""
    named = ((name_of(p) if rule == Skip.MARKER else p, rule) for p, rule in read.skipped.items())
    return list(dict.fromkeys(f"{path} ({rule})" for path, rule in named))


def _notes(found: TargetCounts, table: TruthTable) -> tuple[str, ...]:
    notes = []
    if found.without_targets and table.is_trec:
        notes.append(f"{found.without_targets:,} queries have no relevant item, and score 0.")
    elif found.without_targets and not table.expected.goals:
        notes.append(f"{found.without_targets:,} examples have no target, and are left out.")
    if found.repeated:
        notes.append(f"{found.repeated:,} targets repeat another of their example, and count once.")
    return tuple(notes)

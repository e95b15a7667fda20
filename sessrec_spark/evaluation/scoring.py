"""The last pass: ranks go through the pandas UDF, and its columns are stored and added up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.errors import InputError
from sessrec_spark.core.spelling import setting
from sessrec_spark.engine.blocks import Block
from sessrec_spark.evaluation.audit import column
from sessrec_spark.evaluation.cut_offs import CutOffs
from sessrec_spark.evaluation.matching import NO_LIST
from sessrec_spark.metrics import ranks as r
from sessrec_spark.metrics import segments as seg
from sessrec_spark.metrics.registry import OTTO_K, OTTO_WEIGHTS, Metric, column_names, metrics_for
from sessrec_spark.metrics.summary import Summary, Sums, Topic, Values
from sessrec_spark.metrics.udf import metrics_of

_OF_A_RUN = (col.RANK, r.RANKS, r.REST_RANKS, r.CANDIDATES)
_OF_THE_TRUTH = (r.GAINS, r.IS_TAIL, r.REST_CLICKS)
_BOUNDS = {"best": col.BEST_RANK, "worst": col.WORST_RANK}
_STATUSES = pa.array(["missing", "empty", "ok"])


@dataclass(frozen=True)
class Scoring:
    runs: Sequence[str]
    tied: Sequence[str]  # the runs whose ties need bounds
    schema: pa.Schema  # of the examples with every run's ranks
    cut_offs: CutOffs
    cluster: str
    segments: Sequence[seg.Segment]
    goals: Sequence[str]
    has_several: bool
    convention: r.Convention
    negatives: int
    fold: str

    @property
    def ks(self) -> Sequence[int]:
        return self.cut_offs.ks

    def metrics(self, run: int) -> list[Metric]:
        """Return the metrics that a run's layout allows. All runs have the same main ones."""
        return metrics_for(self._inputs(run))

    @property
    def wants_otto_score(self) -> bool:
        return set(self.goals) == set(OTTO_WEIGHTS) and OTTO_K in self.ks

    @property
    def input_schema(self) -> pa.Schema:
        names = self._carried + [
            name for inputs in self._calls.values() for name in inputs.values()
        ]
        return pa.schema(map(self.schema.field, dict.fromkeys(names)))

    @property
    def scores_schema(self) -> pa.Schema:
        """Of `scores/`."""
        labels = {col.MODEL: pa.string()} | ({col.FOLD: pa.string()} if self.fold else {})
        session = (
            self.schema.field(col.SESSION_ID).type if self.cluster == col.SESSION_ID else pa.int64()
        )
        ids = {col.EXAMPLE_ID: self.schema.field(col.EXAMPLE_ID).type, col.SESSION_ID: session}
        lists = {col.RANK: pa.int32(), col.LIST_LENGTH: pa.int32(), col.STATUS: pa.string()}
        metrics = dict.fromkeys(column_names(self._inputs(0), self.ks, main=True), pa.float64())
        return pa.schema(
            labels | ids | lists | metrics | ({col.GOAL: pa.string()} if self.goals else {})
        )

    def with_metrics(self, ranks: DataFrame) -> DataFrame:
        calls = {
            p: metrics_of(own, self.ks, self.convention, self.negatives)
            for p, own in self._calls.items()
        }
        used = {name for inputs in self._calls.values() for name in inputs.values()} - set(
            self._carried
        )
        metrics = [
            F.col(f"{prefix}.{name}").alias(prefix + name)
            for prefix, inputs in self._calls.items()
            for name in column_names(inputs, self.ks)
        ]
        return ranks.withColumns(calls).select(
            *(n for n in ranks.columns if n not in used), *metrics
        )

    def scores(self, block: Block) -> Iterator[pa.Table]:
        rows, size = block.rows, len(block.rows)
        shared = {col.EXAMPLE_ID: rows[col.EXAMPLE_ID], col.FOLD: pa.repeat(self.fold, size)}
        shared[col.SESSION_ID] = (
            rows[col.SESSION_ID] if self.cluster == col.SESSION_ID else pa.nulls(size)
        )
        shared |= {col.GOAL: rows[seg.GOAL.column]} if self.goals else {}
        for number, run in enumerate(self.runs):
            rank, length = (rows[column(number, n)].to_numpy() for n in (col.RANK, col.LIST_LENGTH))
            own = {col.MODEL: pa.repeat(run, size), col.RANK: pa.array(rank, mask=rank == 0)}
            own |= {
                col.LIST_LENGTH: length.clip(0),
                col.STATUS: _STATUSES.take(length.clip(max=1) - NO_LIST),
            }
            for k in self.ks:
                for name in column_names(self._inputs(number), [k], main=True):
                    is_given = self.cut_offs.has(run, k)
                    own[name] = rows[column(number, name)] if is_given else pa.nulls(size, "double")
            yield pa.table(shared | own)

    def sums(self, block: Block, summary: Summary) -> list[Sums]:
        rows = block.rows
        is_first = ragged.run_starts(rows, self.cluster)
        runs = {
            run: Values.of(rows, column(n, ""), product(self.metrics(n), self.ks))
            for n, run in enumerate(self.runs)
        }
        groups = {one.name: ragged.whole(rows[one.column]) for one in self.segments}
        for name, values in groups.items():
            require_few_groups(name, len(values.unique()))
        sums = list(summary.sums(runs, is_first, groups))
        if self.wants_otto_score:
            sums += summary.otto(runs, is_first, groups[seg.GOAL.name])
        # With several targets, only HR and MRR follow from the first one's rank.
        bounded = metrics_for([col.RANK])[: 2 if self.has_several else None]
        for number, run in enumerate(self.runs):
            sums.append(
                summary.curve(
                    run, rows[column(number, col.RANK)].to_numpy(), is_first, max(self.ks)
                )
            )
            for kind in ("best", "worst") if run in self.tied else ():
                values = Values.of(
                    rows, column(number, f"{kind}_"), [(m, k) for m in bounded for k in self.ks]
                )
                sums.append(
                    values.sums(Topic(run, kind=kind), is_first, per_session=summary.per_session)
                )
        return sums

    def _inputs(self, run: int) -> dict[str, str]:
        inputs = {name: column(run, name) for name in _OF_A_RUN} | {n: n for n in _OF_THE_TRUTH}
        if not self.has_several:
            del inputs[r.RANKS], inputs[r.GAINS]
        return {name: own for name, own in inputs.items() if own in self.schema.names}

    @property
    def _calls(self) -> dict[str, dict[str, str]]:
        """Each call of the UDF, by the prefix of the columns that it makes."""
        calls = {column(number, ""): self._inputs(number) for number in range(len(self.runs))}
        for number in map(self.runs.index, self.tied):
            calls |= {
                column(number, f"{kind}_"): {col.RANK: column(number, rank)}
                for kind, rank in _BOUNDS.items()
            }
        return calls

    @property
    def _carried(self) -> list[str]:
        own = (
            column(n, name) for n in range(len(self.runs)) for name in (col.RANK, col.LIST_LENGTH)
        )
        return [col.EXAMPLE_ID, self.cluster, *(one.column for one in self.segments), *own]


def require_few_groups(segment: str, groups: int) -> None:
    if groups > seg.MAX_GROUPS and segment != seg.DATE.name:
        problem = f"{segment} has more than the limit of {seg.MAX_GROUPS} groups"
        raise InputError(problem, f"Give {setting('by')} a column with fewer values")

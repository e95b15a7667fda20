"""The one aggregator: means, intervals and differences of the columns that the UDF computed.

Each block of whole sessions gives a few sums, and `add_up` makes estimates of all blocks' sums.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from sessrec_spark.core import ragged
from sessrec_spark.core.errors import InputError
from sessrec_spark.core.ragged import Floats, Integers, Mask
from sessrec_spark.metrics.estimates import Estimate, blend, cluster_sums, combine, moments
from sessrec_spark.metrics.registry import OTTO_K, OTTO_WEIGHTS, Metric

CURVE_DEPTH = 100


class Measure(NamedTuple):
    metric: str
    k: int


OTTO_SCORE = Measure("otto_score", OTTO_K)


class Topic(NamedTuple):
    """What some estimates are of: a model, or its lead over a rival, in all or in one group."""

    model: str
    rival: str | None = None
    segment: str | None = None
    group: Any = None
    # A curve is the hit rate at every k. Best and worst are the cases of a model's ties, and wins
    # and losses the shares of the examples on which it leads and trails.
    kind: Literal["mean", "curve", "best", "worst", "wins", "losses", "otto"] = "mean"


Estimates = dict[Topic, dict[Measure, Estimate]]
Sums = tuple[Topic, list[Measure], Floats]


@dataclass(frozen=True)
class Values:
    """A row for each measure and a column for each example."""

    measures: list[Measure]
    values: Floats
    weights: dict[Measure, Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: pa.Table, prefix: str, wanted: Iterable[tuple[Metric, int]]) -> "Values":
        columns, weights = {}, {}
        for metric, k in wanted:
            columns[Measure(metric.name, k)] = rows[prefix + metric.column(k)].to_numpy()
            if metric.weight:
                weights[Measure(metric.name, k)] = rows[prefix + metric.weight_column(k)].to_numpy()
        return cls(list(columns), np.array(list(columns.values()), np.float64), weights)

    def holding(self, values: Floats) -> "Values":
        return Values(self.measures, values, self.weights)

    def only(self, measures: Sequence[Measure]) -> "Values":
        rows = [self.measures.index(measure) for measure in measures]
        weights = {m: own for m, own in self.weights.items() if m in measures}
        return Values(list(measures), self.values[rows], weights)

    def among(self, examples: Integers) -> "Values":
        weights = {measure: own[examples] for measure, own in self.weights.items()}
        return Values(self.measures, self.values.take(examples, axis=1), weights)

    def sums(self, topic: Topic, is_first: Mask, *, per_session: bool = False) -> Sums:
        sums = cluster_sums(self.values, is_first, per_session=per_session)
        for measure, weights in self.weights.items():
            row = self.measures.index(measure)
            own = self.values[row : row + 1]
            sums[row] = cluster_sums(own, is_first, weights, per_session=per_session)
        return topic, self.measures, sums


@dataclass(frozen=True)
class Summary:
    """What to estimate, for runs that all have the same examples."""

    main: Sequence[Measure]  # those that each segment gets
    tested: Sequence[Measure]  # those that are compared within each segment
    means: Mapping[str, Sequence[str]]  # the models of several runs
    pairs: Sequence[tuple[str, str]]
    per_session: bool

    def sums(
        self, runs: Mapping[str, Values], is_first: Mask, segments: Mapping[str, pa.Array]
    ) -> Iterator[Sums]:
        """For one block, whose examples are grouped by session."""
        per_session, session = self.per_session, np.cumsum(is_first)
        topics = {Topic(name): values for name, values in self.with_means(runs).items()}
        by_segment = {topic: values.only(self.main) for topic, values in topics.items() if segments}
        for topic, values in topics.items():
            yield values.sums(topic, is_first, per_session=per_session)
        for a, b in self.pairs:
            gaps = difference(topics[Topic(a)], topics[Topic(b)])
            yield gaps.sums(Topic(a, b), is_first, per_session=per_session)
            # Against a mean of runs, a third of a hit would count as much as a whole one.
            if a not in self.means and b not in self.means:
                wins, losses = (gaps.values > 0).sum(axis=1), (gaps.values < 0).sum(axis=1)
                yield shares(Topic(a, b, kind="wins"), gaps.measures, wins, len(session))
                yield shares(Topic(a, b, kind="losses"), gaps.measures, losses, len(session))
            by_segment[Topic(a, b)] = gaps.only(self.tested)
        for segment, column in segments.items():
            for group, members in groups(column):
                starts = ragged.changes(session[members])
                for topic, values in by_segment.items():
                    part = topic._replace(segment=segment, group=group)
                    yield values.among(members).sums(part, starts, per_session=per_session)

    def with_means(self, runs: Mapping[str, Values]) -> dict[str, Values]:
        means = {}
        for model, own in self.means.items():
            alike = in_common([runs[run] for run in own])
            means[model] = alike[0].holding(np.mean([one.values for one in alike], axis=0))
        return dict(runs) | means

    def curve(self, model: str, ranks: Integers, is_first: Mask, depth: int) -> Sums:
        depth, sizes = min(depth, CURVE_DEPTH), ragged.run_sizes(is_first)
        weights = np.repeat(1 / sizes, sizes) if self.per_session else None
        hits = np.bincount(np.minimum(ranks, depth + 1), weights, depth + 2)[1:-1].cumsum()
        measures = [Measure("hr", k) for k in range(1, depth + 1)]
        total = len(sizes) if self.per_session else len(ranks)
        return shares(Topic(model, kind="curve"), measures, hits, total)

    def otto(self, runs: Mapping[str, Values], is_first: Mask, goals: pa.Array) -> Iterator[Sums]:
        """OTTO's score blends three ratios of the same sessions, so it needs their covariances."""
        recall = Measure("pooled_recall", OTTO_K)
        topics = {Topic(name): v.only([recall]) for name, v in self.with_means(runs).items()}
        topics |= {
            Topic(a, b): difference(topics[Topic(a)], topics[Topic(b)]) for a, b in self.pairs
        }
        is_goal = np.array([goals.to_numpy(zero_copy_only=False) == goal for goal in OTTO_WEIGHTS])
        for topic, values in topics.items():
            sums = moments(values.values[0], is_goal * values.weights[recall], is_first)
            yield topic._replace(kind="otto"), [OTTO_SCORE], sums


def in_common(runs: Sequence[Values]) -> list[Values]:
    """Return each run's values of the measures that all of them have."""
    shared = [m for m in runs[0].measures if all(m in run.measures for run in runs)]
    return [run if run.measures == shared else run.only(shared) for run in runs]


def difference(a: Values, b: Values) -> Values:
    a, b = in_common([a, b])
    gaps = a.values - b.values
    # A mean of equal runs is off by a rounding, which a test would find significant.
    return a.holding(np.where(np.abs(gaps) < 1e-14, 0, gaps))


def shares(topic: Topic, measures: list[Measure], counts: Floats, total: int) -> Sums:
    """Counts out of a total, which need no interval."""
    sums = np.zeros((len(counts), 7))
    sums[:, 0], sums[:, 2], sums[:, 4] = total, total, counts
    return topic, measures, sums


def groups(column: pa.Array) -> Iterator[tuple[Any, Integers]]:
    """Each distinct value, and the rows that have it."""
    encoded = column.dictionary_encode()
    codes = encoded.indices.to_numpy().astype(np.min_scalar_type(len(encoded.dictionary)))
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return zip(encoded.dictionary.to_pylist(), members, strict=True)


def add_up(blocks: Iterable[Iterable[Sums]]) -> Estimates:
    sums = defaultdict(list)
    measures: dict[Topic, list[Measure]] = {}
    for topic, names, values in (found for block in blocks for found in block):
        sums[topic].append(values)
        if measures.setdefault(topic, names) != names:
            raise InputError("a metric's column holds a null", "Score a miss as 0", "scores")
    estimates: Estimates = {}
    for topic, parts in sums.items():
        if topic.kind == "otto":
            if not (blended := blend(parts, list(OTTO_WEIGHTS.values()))):
                continue
            found, whole = [blended], topic._replace(kind="mean")
        else:
            found, whole = combine(parts), topic
        estimates.setdefault(whole, {}).update(zip(measures[topic], found, strict=True))
    return estimates

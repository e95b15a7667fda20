"""The means of a table of scores, such as a report's `scores/`."""

import re
from collections.abc import Iterator, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.metrics.registry import METRICS, Metric
from sessrec_spark.metrics.summary import Sums, Topic, Values

CLUSTER = "cluster"


def metrics_in(names: Sequence[str]) -> list[tuple[Metric, int]]:
    ks = sorted({int(found[1]) for name in names if (found := re.search(r"_(\d+)$", name))})
    return [
        (metric, k) for metric in METRICS for k in ks if metric.formulas(k).keys() <= set(names)
    ]


def narrowed(scores: DataFrame, labels: Sequence[str]) -> tuple[DataFrame, int]:
    """The columns to add up, and the rows' number. An example without a session is a cluster."""
    session = F.col(col.SESSION_ID) if col.SESSION_ID in scores.columns else F.lit(None)
    examples, placed = scores.agg(F.count("*"), F.count(session)).collect()[0]
    cluster = session if placed else F.col(col.EXAMPLE_ID)
    if 0 < placed < examples:
        ids = (
            F.concat(F.lit(mark), own.cast("string"))
            for mark, own in (("s", session), ("e", F.col(col.EXAMPLE_ID)))
        )
        cluster = F.coalesce(*ids)
    names = [name for metric, k in metrics_in(scores.columns) for name in metric.formulas(k)]
    frame = scores.select(
        *(F.coalesce(F.col(label).cast("string"), F.lit("")).alias(label) for label in labels),
        cluster.alias(CLUSTER),
        col.EXAMPLE_ID,
        *(F.col(name).cast("double").alias(name) for name in names),
    )
    return frame, examples


def sums(rows: pa.Table, labels: Sequence[str]) -> Iterator[Sums]:
    """For each combination of `labels`, which becomes the topic's group."""
    rows = ragged.sorted_by(rows, *labels, CLUSTER, col.EXAMPLE_ID)
    sizes = ragged.run_sizes(ragged.run_starts(rows, *labels))
    for part in map(rows.slice, ragged.offsets(sizes), sizes):
        topic = Topic("", group=tuple(part[label][0].as_py() for label in labels))
        wanted = metrics_in(rows.column_names)
        # A model or fold has only nulls at a cut-off that its lists do not reach.
        given = [(m, k) for m, k in wanted if part[m.column(k)].null_count < len(part)]
        values = Values.of(part, "", given if labels and given else wanted)
        yield values.sums(topic, ragged.run_starts(part, CLUSTER))

"""Writing a dataset. Its counts and fingerprints are taken from the files as written."""

import hashlib
from datetime import UTC, datetime, timedelta
from typing import Any

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F

from sessrec_spark import schema as col
from sessrec_spark.datasets.manifest import Counts, Manifest, Period, Table
from sessrec_spark.datasets.store import Dataset
from sessrec_spark.sessions import Tables
from sessrec_spark.storage.filesystem import Storage, join
from sessrec_spark.storage.outputs import file_sizes

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TIMESTAMP_TYPE = "spark.sql.parquet.outputTimestampType"


def write_tables(storage: Storage, path: str, tables: Tables, draft: Manifest) -> Manifest:
    """Write the four tables, and return `draft` completed. The caller writes it, last."""
    spark = tables.train.sparkSession
    spark.conf.set(_TIMESTAMP_TYPE, "TIMESTAMP_MICROS")  # part of the format, not a preference
    for name in ("train", "test", "items"):
        getattr(tables, name).write.parquet(join(path, name))
    written = Dataset(spark, storage, path, draft)
    train, test = _describe_clicks(written.train), _describe_clicks(written.test)
    examples = _describe_examples(tables.examples, written.items)
    split_id = _fingerprint(examples)
    tables.examples.withColumn(col.SPLIT_ID, F.lit(split_id)).write.parquet(join(path, "examples"))
    counts = Counts(
        train_examples=train.targets,
        test_examples=examples.rows,
        train_sessions=train.sessions,
        test_sessions=test.sessions,
        items=written.items.count(),
        train_clicks=train.rows,
        test_clicks=test.rows,
        repeat_targets=examples.repeats,
        unseen_targets=examples.unseen,
    )
    rows = {
        "train": train.rows,
        "test": test.rows,
        "examples": examples.rows,
        "items": counts.items,
    }
    completed: dict[str, Any] = {
        "counts": counts,
        "split_id": split_id,
        "train_id": _fingerprint(train),
        "train_period": _period(train),
        "test_period": _period(test),
        "tables": {
            name: Table(rows=count, files=file_sizes(storage, join(path, name)))
            for name, count in rows.items()
        },
    }
    return draft.model_copy(update=completed)


def _describe_clicks(clicks: DataFrame) -> Row:
    micros = F.unix_micros(col.TIME)
    return clicks.agg(
        *_content(*clicks.columns),
        F.count_if(F.col(col.POSITION) == 0).alias("sessions"),
        F.count_if(col.IS_TARGET).alias("targets"),
        F.min(micros).alias("first"),
        F.max(micros).alias("last"),
    ).collect()[0]


def _describe_examples(examples: DataFrame, items: DataFrame) -> Row:
    seen = items.where(F.col(col.SUPPORT) > 0).select(
        F.col(col.ITEM_ID).alias(col.TARGET), col.SUPPORT
    )
    return (
        examples.join(seen, on=col.TARGET, how="left")
        .agg(
            *_content(col.EXAMPLE_ID, col.SESSION_ID, col.POSITION, col.PREFIX, col.TARGET),
            F.count_if(F.array_contains(col.PREFIX, F.col(col.TARGET))).alias("repeats"),
            F.count_if(F.isnull(col.SUPPORT)).alias("unseen"),
        )
        .collect()[0]
    )


def _content(*columns: str) -> list[Column]:
    """Aggregates that depend on every row, but not on the rows' order or partitioning."""
    row_hash = F.xxhash64(*columns)
    return [
        F.count("*").alias("rows"),
        F.bit_xor(row_hash).alias("xor"),
        F.sum(F.shiftright(row_hash, 36)).alias("sum"),  # 28 bits, so that the sum cannot overflow
    ]


def _fingerprint(content: Row) -> str:
    return hashlib.sha256(f"{content.rows} {content.xor} {content.sum}".encode()).hexdigest()[:16]


def _period(clicks: Row) -> Period | None:
    if clicks.first is None:
        return None
    first, last = (_EPOCH + timedelta(microseconds=time) for time in (clicks.first, clicks.last))
    return Period(first=first, last=last)

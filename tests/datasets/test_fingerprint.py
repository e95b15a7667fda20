"""Fingerprints are the same on every engine, and in every release."""

import random

import pyarrow as pa
import pytest

from sessrec_spark.datasets.writer import fingerprint, summarise
from sessrec_spark.engine.tasks import from_tables


def every_type(count=150):
    rng = random.Random(0)

    def text(size):
        return "".join(rng.choices("ab0 é字", k=size))

    def column(make, kind):
        nulls = () if pa.types.is_list(kind) else range(3, count, 11)  # no stored list is null
        return pa.array([None if at in nulls else make(at) for at in range(count)], kind)

    return pa.table(
        {
            "long": column(lambda _: rng.randrange(-(2**63), 2**63), pa.int64()),
            "int": column(lambda _: rng.randrange(-(2**31), 2**31), pa.int32()),
            "flag": column(lambda at: at % 3 == 0, pa.bool_()),
            "time": column(lambda _: rng.randrange(-(10**15), 10**15), pa.timestamp("us", "UTC")),
            "no_time": pa.nulls(count, pa.timestamp("us", "UTC")),
            "ascii": column(lambda at: "x" * at, pa.string()),
            "text": column(text, pa.string()),
            "longs": column(lambda at: rng.sample(range(99), at % 7), pa.list_(pa.int64())),
            "texts": column(lambda at: [text(n * 9) for n in range(at % 5)], pa.list_(pa.string())),
        }
    )


def fingerprint_of(*parts):
    frame = from_tables(parts, parts[0].schema)
    return fingerprint(summarise(frame, frame.columns))


@pytest.mark.conformance
def test_every_type_and_no_rows_keep_the_fingerprints_that_were_stored(engine):
    assert fingerprint_of(every_type()) == "90be2ceff7c44afb"
    assert fingerprint_of(every_type()[:0]) == "65fab4aba64fb0d1"


def test_a_fingerprint_ignores_order_and_parts_but_no_value(engine):
    rows = every_type()
    whole = fingerprint_of(rows)

    assert fingerprint_of(rows[70:], rows[:70]) == whole
    assert fingerprint_of(rows[1:], rows[1:2]) != whole

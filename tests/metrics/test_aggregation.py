"""The aggregator, on small frames of metric columns."""

import random

import pytest
from pyspark.sql import functions as F

from sessrec_spark.metrics.aggregation import estimates_by_session, hit_curves
from sessrec_spark.metrics.segments import Segment
from sessrec_spark.metrics.summary import Measure, MetricColumns, Summary, Topic

MRR, DEVICE = Measure("mrr", 20), Segment("device")
SCHEMA = f"example_id long, session_id long, {DEVICE.column} string, a double, b double"


def summary(*runs, **options):
    """Runs "a" and "b" have their own columns, and "a#1" has that of "a"."""
    columns = {Topic(run): {MRR: MetricColumns(run[0], None)} for run in runs}
    return Summary(columns, main=[MRR], tested=[MRR], **options)


def estimate(frame, wanted):
    found = estimates_by_session(frame, [F.col("session_id")], wanted)
    return {topic: measures[MRR] for topic, measures in found.items()}


@pytest.mark.conformance
def test_each_group_and_pair_gets_its_mean(engine):
    rows = [(0, 0, "tv", 1.0, 0.0), (1, 0, "pc", 1 / 2, 1 / 2), (2, 1, "pc", 0.0, 1 / 4)]
    wanted = summary("a", "b", segments=[DEVICE], pairs=[("a", "b")])

    found = estimate(engine.spark.createDataFrame(rows, SCHEMA), wanted)

    assert found[Topic("a")].value == 1 / 2
    assert found[Topic("a")].variance == pytest.approx(2 * (1 / 4 + 1 / 4) / 9)
    assert found[Topic("a", None, "device", "pc")].value == 1 / 4
    assert found[Topic("a", "b", "device", "pc")].value == -1 / 8
    assert found[Topic("a", "b", "device", "tv")].variance is None
    assert (found[Topic("a", "b")].wins, found[Topic("a", "b")].losses) == (1, 1)


@pytest.mark.parametrize("options", [{}, {"segments": [DEVICE], "pairs": [("a", "b")]}])
def test_no_digit_depends_on_the_partitions_or_the_order_of_rows(engine, options):
    rng = random.Random(0)
    rows = [
        (at, rng.randrange(60), rng.choice("xyz"), 1 / rng.randint(1, 20), 1 / rng.randint(1, 20))
        for at in range(600)
    ]
    wanted = summary("a", "b", **options)
    whole = estimate(engine.spark.createDataFrame(rows, SCHEMA), wanted)

    rng.shuffle(rows)
    engine.block_bytes = 1

    assert estimate(engine.spark.createDataFrame(rows, SCHEMA).repartition(7), wanted) == whole


@pytest.mark.parametrize("per_session", [False, True])
def test_a_constant_has_no_variance_and_a_mean_of_equal_runs_no_lead(engine, per_session):
    rng, seeds = random.Random(1), ["a#1", "a#2", "a#3"]
    rows = [(at, rng.randrange(40), "", 1 / rng.randint(1, 20), 1 / 7) for at in range(300)]
    options = {"means": {"mean": seeds}, "pairs": [("mean", "a")], "per_session": per_session}
    wanted = summary("a", "b", *seeds, **options)

    found = estimate(engine.spark.createDataFrame(rows, SCHEMA), wanted)

    assert found[Topic("b")].variance == 0
    assert (found[Topic("mean", "a")].value, found[Topic("mean", "a")].p_value) == (0, 1)


@pytest.mark.conformance
def test_a_curve_weighs_examples_or_sessions_alike(engine):
    ranks = engine.spark.createDataFrame([(0, 1), (0, 2), (0, 9), (1, 0)], "session long, rank int")

    for session, expected in (([], [1 / 4, 2 / 4]), ([F.col("session")], [1 / 6, 2 / 6])):
        [curve] = hit_curves(ranks, {"gru": "rank"}, 2, session).values()

        assert [point.value for point in curve.values()] == pytest.approx(expected)

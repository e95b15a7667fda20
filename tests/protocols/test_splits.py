"""The steps from filtered sessions to a dataset's tables, on frames that can be checked by eye."""

import random
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from chispa import assert_df_equality
from pyspark.sql import functions as F

import sessrec_spark as sr
from sessrec_spark.engine.materialising import materialise
from sessrec_spark.engine.session import running
from sessrec_spark.engine.tasks import collect, from_tables
from sessrec_spark.protocols import session_frames as frames
from sessrec_spark.protocols.catalog import catalog
from sessrec_spark.protocols.definition import Protocol
from sessrec_spark.protocols.examples import choose_targets, example_rows
from sessrec_spark.protocols.prepare import draft_manifest
from sessrec_spark.protocols.saving import write_split
from sessrec_spark.protocols.splits import split_at
from sessrec_spark.protocols.splitters.base import Cut
from sessrec_spark.protocols.times import DAY, Extent
from tests import helpers

SESSIONS = "session_id long, date long, items array<long>, times array<long>"


def protocol_with(**tables):
    return Protocol.model_validate({"name": "test", "reader": {"ids": "integer"}} | tables)


def assert_rows(frame, rows, schema):
    expected = frame.sparkSession.createDataFrame(rows, schema)
    actual = frame.select(*expected.columns).orderBy(expected.columns[0])
    assert_df_equality(actual, expected, ignore_nullable=True)


@pytest.fixture
def sessions(engine):
    rows = [(1, 30, [5, 6, 7], [10, 20, 30]), (2, 25, [8, 5], [5, 25]), (3, 40, [9], [40])]
    return materialise(engine.spark.createDataFrame(rows, SESSIONS))


@pytest.mark.conformance
def test_a_cut_inside_sessions_shortens_train_and_dates_it_anew(sessions):
    early = frames.clicks_until(20)
    cut = Cut("", frames.has_two_clicks_until(20), F.size("items") > 1, early, first_target=early)

    assert_rows(cut.train(sessions), [(1, 20, [5, 6], [10, 20])], SESSIONS)
    ranges = "session_id long, in_train int, first_target long, last_target long"
    assert_rows(cut.test(sessions), [(1, 2, 2, 2), (2, 0, 1, 1)], ranges)


@pytest.mark.parametrize("count", [3, frames.MAX_BROADCAST_SESSIONS + 1])
def test_sessions_are_numbered_in_order_with_or_without_a_broadcast(sessions, count):
    numbered = frames.numbered(sessions, count, ["date"], {"before": frames.length()})

    schema = "session_id long, session_index long, before long"
    assert_rows(numbered, [(1, 1, 2), (2, 0, 0), (3, 2, 5)], schema)


def test_a_session_explodes_into_clicks_of_which_the_first_is_no_target(sessions):
    one = sessions.where("session_id = 2").withColumn("session_index", F.lit(0))

    at = [datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=time) for time in (5, 25)]
    schema = "position int, item_id long, time timestamp, is_target boolean"
    assert_rows(frames.click_rows(one), [(0, 8, at[0], False), (1, 5, at[1], True)], schema)


def test_items_are_numbered_by_first_appearance_and_have_a_limit(sessions, monkeypatch):
    numbered = frames.numbered(sessions, 3, ["date"], {})

    assert catalog(numbered).to_pydict() == {
        "item_id": [8, 5, 6, 7, 9],
        "item_index": [1, 2, 3, 4, 5],
        "support": [1, 2, 1, 1, 1],
    }
    monkeypatch.setattr("sessrec_spark.protocols.catalog.MAX_ITEMS", 4)
    with pytest.raises(sr.InputError, match="limit of 4 distinct items"):
        catalog(numbered)


@pytest.mark.conformance
def test_each_goal_with_a_target_gives_an_example(engine):
    events = ["click", "click", "buy", "click", "buy", "buy"]
    schema = "session_id long, first_example long, items array<long>, event array<string>"
    sessions = engine.spark.createDataFrame([(1, 10, [1, 4, 9, 2, 3, 9], events)], schema)
    goals = {"click": "next", "cart": "all", "buy": "all"}
    reader = {"ids": "integer", "event": "type", "events": list(goals), "keep_event": True}
    protocol = protocol_with(reader=reader, examples={"targets": "set", "goals": goals})

    examples = example_rows(choose_targets(materialise(sessions), protocol.examples), protocol)

    schema = "example_id long, prefix array<long>, targets array<long>, goal string"
    assert_rows(examples, [(10, [1], [4], "click"), (11, [1], [3, 9], "buy")], schema)


RULES = [
    {"split": {"by": "share", "unseen_items": "drop"}, "fraction": {"denominator": 2}},
    {"split": {"by": "start", "test_days": 2}, "examples": {"targets": "set", "max_prefix": 2}},
    {"split": {"by": "global-time", "quantile": 0.7}, "order": {"examples": "longest-first"}},
    {"split": {"by": "leave-one-out"}, "fraction": {"denominator": 2}},
]


@pytest.mark.parametrize("seed", range(len(RULES)))
def test_no_stored_row_depends_on_the_partitions_the_order_of_rows_or_the_broadcast(
    configure, monkeypatch, tmp_path, seed
):
    rng, protocol, rows, found = random.Random(seed), protocol_with(**RULES[seed]), [], []
    for session in range(80):
        start, size = rng.randrange(12), rng.randint(1, 5)
        times = sorted((start + rng.randrange(2)) * DAY for _ in range(size))
        clicks = {"items": rng.choices(range(60), k=size), "times": times}
        rows.append({"session_id": session, "first_row": session, "date": times[-1]} | clicks)

    for size, broadcast in ((10**6, 80), (2000, 80), (4000, 0)):
        monkeypatch.setattr(frames, "MAX_BROADCAST_SESSIONS", broadcast)
        configure({"spark.sessrec.blockBytes": size})
        table, out = pa.Table.from_pylist(rng.sample(rows, len(rows))), tmp_path / str(size)
        with running():
            sessions = materialise(from_tables([table], table.schema))
            extent = Extent.of(sessions)
            [cut] = protocol.split.cuts(sessions, extent)
            split = split_at(sessions, cut, protocol)
            manifest = write_split(str(out), split, draft_manifest(protocol, []))
        inner = helpers.manifest(out / "validation") | {"tables": None}
        found.append([manifest.model_dump(exclude={"tables"}), inner, split.items.to_pylist()])

    assert found[0] == found[1] == found[2]


def test_a_large_catalog_reaches_the_tasks(spark, tmp_path):
    """Its ids are far more than a plan may hold."""
    items = [f"item-{number:0300}" for number in range(20_000)]
    late = 10**9 + 21_000
    clicks = pa.table(
        {
            "session_id": [f"s{number // 2}" for number in range(20_002)],
            "item_id": [*items, items[7], items[3]],
            "time": pa.array(
                [*range(10**9, 10**9 + 20_000), late, late + 1], pa.timestamp("s", "UTC")
            ),
        }
    )
    protocol = {"split": {"unseen_items": "drop", "validation": False, "test_seconds": 5}}

    dataset = sr.prepare(clicks, protocol, out=tmp_path / "out")

    assert (dataset.counts.items, dataset.counts.test_examples) == (20_000, 1)


@pytest.mark.conformance
def test_an_example_carries_a_kept_column_with_a_dot_in_its_name(engine):
    schema = "session_id long, items array<long>, `keep:a.b` array<string>"
    sessions = engine.spark.createDataFrame([(1, [5, 6, 7], ["x", None, "z"])], schema)
    protocol = protocol_with(reader={"ids": "integer", "keep": ["a.b"]})

    examples = example_rows(sessions, protocol).withColumnRenamed("keep:a.b", "kept")

    assert_rows(examples, [(6, "x"), (7, None)], "target long, kept string")


@pytest.mark.conformance
def test_a_session_s_settings_do_not_move_a_click_s_time(engine, configure):
    schema = "session_id long, session_index long, items array<long>, times array<long>"
    sessions = engine.spark.createDataFrame([(1, 0, [5], [10**15])], schema)
    configure({"spark.sql.session.timeZone": "Asia/Tokyo"})
    configure({"spark.sql.timestampType": "TIMESTAMP_NTZ"})

    clicks = frames.click_rows(sessions)

    assert collect(clicks)["time"].equals(pa.chunked_array([[10**15]], pa.timestamp("us", "UTC")))

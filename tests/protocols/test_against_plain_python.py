"""Protocols without a reference output, against plain Python on seeded random logs."""

import json
import random
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
from pyspark.sql import functions as F

from tests import helpers
from tests.conftest import ENGINE
from tests.helpers import DAY
from tests.protocols import plain

EPOCH = int(helpers.START.timestamp())


def random_clicks(seed, days, sessions=400, grain=3600):
    """Times lie on a coarse grid, so they tie within sessions, between them, and with the cuts."""
    rng = random.Random(seed)
    clicks = []
    for session in rng.sample(range(1, 100_000), sessions):
        start = rng.randrange(int(days * DAY) // grain) * grain
        for _ in range(rng.choice([1, 2, 2, 3, 4, 6, 9])):
            item = int(rng.paretovariate(0.5)) % 150
            clicks.append((session, EPOCH + start + rng.randrange(3) * grain, item))
    rng.shuffle(clicks)
    return clicks


@pytest.fixture
def prepare(sessrec, configure, tmp_path):
    configure({"spark.sessrec.blockBytes": 15_000})

    def run(lines, protocol, *settings, validation=False):
        raw = helpers.write_lines(tmp_path / "log.txt", lines)
        changes = [
            f"--set={one}" for one in (f"split.validation={str(validation).lower()}", *settings)
        ]
        sessrec("prepare", raw, "--protocol", protocol, "--out", tmp_path / "out", *changes)
        return tmp_path / "out"

    return run


def table_lines(clicks):
    return [
        "Time\tItemId\tSessionId",
        *(f"{t}.0\t{item}\t{session}" for session, t, item in clicks),
    ]


def diginetica_log(seed, days, sessions):
    rng = random.Random(seed)
    rows = [
        (s, t // DAY * DAY, rng.choice([80, 900, 1000, 5000]), i)
        for s, t, i in random_clicks(seed, days, sessions)
    ]
    lines = [
        f"{s};NA;{i};{frame};{datetime.fromtimestamp(t, UTC):%Y-%m-%d}" for s, t, frame, i in rows
    ]
    return rows, ["sessionId;userId;itemId;timeframe;eventdate", *lines]


def sides(dataset):
    return helpers.sessions(dataset, "train"), helpers.sessions(dataset, "test")


def assert_as_srgnn(dataset, sessions, dates, span):
    cut = max(dates[session] for session in sessions) - span
    expected = plain.split(sessions, dates, lambda date: date < cut, lambda date: date > cut)
    train, test = (sorted(side.items(), key=lambda pair: dates[pair[0]]) for side in expected)
    assert [list(side.items()) for side in sides(dataset)] == [train, test]
    assert [(e["prefix"], e["target"]) for e in helpers.examples(dataset)] == [
        (items[:at], items[at]) for _, items in test for at in range(len(items) - 1, 0, -1)
    ]
    numbered = [row["item_id"] for row in helpers.rows(dataset / "items", "item_index")]
    assert numbered == list(dict.fromkeys(item for _, items in train for item in items))


def test_tmall_stops_reading_and_drops_long_sessions(prepare):
    clicks = random_clicks(1, days=0.01, grain=20)
    clicks += [(100_001, EPOCH, 1)] * 41 + [(100_002, EPOCH, 1)] * 40
    unread = [(120_001, EPOCH + DAY, 1), (100_002, EPOCH + DAY, 1)]

    dataset = prepare(table_lines(clicks + unread), "tmall")

    sessions = plain.standard_filter(plain.group(clicks, by_time=False), longest=40)
    assert_as_srgnn(dataset, sessions, {session: t for session, t, _ in clicks}, 100)
    assert 100_002 in sessions and 100_001 not in sessions


def test_unsorted_diginetica_ignores_the_timeframe(prepare):
    rows, lines = diginetica_log(2, days=40, sessions=400)

    dataset = prepare(lines, "diginetica-unsorted")

    sessions = plain.standard_filter(plain.group([(s, t, i) for s, t, _, i in rows], by_time=False))
    assert_as_srgnn(dataset, sessions, {session: t for session, t, _, _ in rows}, 7 * DAY)


@pytest.mark.parametrize(
    ("protocol", "settings", "clean"),
    [
        ("news", [], lambda s: plain.standard_filter(s, support=1)),
        ("mooc", [], lambda s: plain.standard_filter(s, support=1)),
        ("recsys-ct", [], lambda s: plain.standard_filter(plain.without_consecutive(s))),
        (
            "recsys-ct",
            ["filter.repeats=drop-all"],
            lambda s: plain.standard_filter(plain.without_repeats(s)),
        ),
    ],
)
def test_context_tree_protocols_test_on_the_last_tenth(spark, prepare, protocol, settings, clean):
    clicks = random_clicks(3, days=10)

    dataset = prepare(table_lines(clicks), protocol, *settings, validation=protocol == "news")

    def last_tenth(sessions):
        ends, ids = plain.ends(sessions), spark.createDataFrame([[s] for s in sessions], ["id"])
        dates = {s: (ends[s], tie) for s, tie in ids.select("id", F.xxhash64("id")).collect()}
        cut = sorted(dates.values())[len(sessions) * 9 // 10]
        return plain.split(sessions, dates, lambda date: date < cut, lambda date: date >= cut)

    sessions = clean(plain.group(clicks))
    train, test = last_tenth(sessions)
    assert sides(dataset) == (train, test)
    if protocol == "news":
        assert sides(dataset / "validation") == last_tenth({s: sessions[s] for s in train})


def test_rsc15_windows(prepare):
    clicks = [
        (s, t - EPOCH, i) for s, t, i in random_clicks(4, days=165, sessions=1500, grain=DAY // 2)
    ]

    dataset = prepare(helpers.yoochoose_lines(clicks), "rsc15-sliding")

    expected = plain.windows(plain.standard_filter(plain.group(clicks)), 5, 31, 30, 1)
    assert [sides(dataset / fold) for fold in helpers.manifest(dataset)["children"]] == list(
        expected
    )


def test_diginetica_windows(prepare):
    rows, lines = diginetica_log(5, days=152, sessions=600)

    dataset = prepare(lines, "diginetica-sliding")

    sessions = plain.standard_filter(plain.group([(s, t + f / 1000, i) for s, t, f, i in rows]))
    expected = list(plain.windows(sessions, 45, 18, 25, 7))
    assert [sides(dataset / f"folds/{fold}") for fold in range(5)] == expected


def named(side):
    return {
        f"{user}@{datetime.fromtimestamp(t, UTC):%Y-%m-%dT%H:%M:%S}": c
        for (user, t), c in side.items()
    }


@pytest.mark.parametrize("protocol", ["retailrocket", "retailrocket-sliding"])
def test_retailrocket_lets_carts_bridge_gaps(prepare, protocol):
    rng = random.Random(6)
    clicks = random_clicks(6, days=137, sessions=900, grain=1800)
    events = [(s % 300, t, i, rng.random() < 0.8) for s, t, i in clicks]
    lines = [
        f"{t}{rng.randrange(1000):03},{u},{'view' if v else 'addtocart'},{i},"
        for u, t, i, v in events
    ]

    header = "timestamp,visitorid,event,itemid,transactionid"
    dataset = prepare([header, *lines], protocol)

    sessions = plain.standard_filter(plain.cut_by_gap(events, 1800))
    if protocol == "retailrocket":
        expected = {"": plain.split_at(sessions, max(plain.ends(sessions).values()) - 2 * DAY)}
    else:
        expected = {
            f"folds/{n}": fold for n, fold in enumerate(plain.windows(sessions, 0, 27, 25, 2))
        }
    for path, (train, test) in expected.items():
        assert sides(dataset / path) == (named(train), named(test))


def test_raw_tmall_has_a_session_per_user_and_day(prepare):
    events = [(s % 60, t // DAY * DAY, i, i % 7 > 0) for s, t, i in random_clicks(7, days=6)]
    lines = [
        f"{u},{i},1,1,,{datetime.fromtimestamp(t, UTC):%m%d},{0 if c else 2}"
        for u, t, i, c in events
    ]

    header = "user_id,item_id,cat_id,seller_id,brand_id,time_stamp,action_type"
    dataset = prepare([header, *lines], "tmall-raw")

    sessions = plain.standard_filter(plain.cut_by_gap(events, 0))
    train, test = plain.split_at(sessions, max(plain.ends(sessions).values()))
    assert sides(dataset) == (named(train), named(test))


def test_otto_keeps_clicks_and_unseen_items(prepare):
    everything = plain.group(random_clicks(8, days=28))
    lines = [
        json.dumps(
            {
                "session": s,
                "events": [
                    {"aid": i, "ts": t * 1000, "type": "clicks" if i % 5 else "carts"} for t, i in c
                ],
            }
        )
        for s, c in everything.items()
    ]

    dataset = prepare(lines, "otto")

    sessions = plain.standard_filter(
        {s: [x for x in c if x[1] % 5] for s, c in everything.items()}, 1
    )
    cut = max(plain.ends(sessions).values()) - 7 * DAY
    assert sides(dataset) == plain.split_at(sessions, cut, clean=False)
    assert helpers.manifest(dataset)["counts"]["unseen_targets"] > 0


def test_own_log_gives_one_result_from_any_format_and_row_order(sessrec, spark, tmp_path):
    clicks = random_clicks(9, days=10)
    frame = pd.DataFrame(clicks, columns=["Visit", "at", "sku"]).astype({"Visit": str})
    frame["at"], frame["sku"] = (
        pd.to_datetime(frame["at"], unit="s"),
        frame["sku"].map("{:03}".format),
    )
    frame.to_parquet(tmp_path / "log.parquet")  # nanoseconds, which Spark alone cannot read
    frame[::-1].to_json(tmp_path / "log.jsonl", orient="records", lines=True, date_format="iso")
    frame.sample(frac=1, random_state=0, ignore_index=True).to_orc(
        tmp_path / "log.orc", index=False
    )
    table = spark.createDataFrame(frame.astype(str)).repartition(3)
    table.createOrReplaceTempView("own_log")
    cut = helpers.START + timedelta(days=8)
    protocol = tmp_path / "shop.toml"
    protocol.write_text(f"""
        reader = {{ session = "visit", item = "sku", time = "at" }}
        order = {{ clicks = "time-item" }}
        filter = {{ min_item_clicks = 12, min_session_clicks = 3, fixed_point = true }}
        split = {{ by = "date", test_from = {cut:%Y-%m-%d}, validation = false }}
        examples = {{ targets = "last", max_prefix = 3 }}
    """)

    ids = set()
    for kind in ("parquet", "jsonl", "table", *["orc"] * (ENGINE == "spark")):
        raw = "own_log" if kind == "table" else tmp_path / f"log.{kind}"
        sessrec(
            "prepare",
            raw,
            "--protocol",
            protocol,
            f"--set=reader.format={kind}",
            "--out",
            tmp_path / kind,
        )
        ids.add(tuple(helpers.manifest(tmp_path / kind)[key] for key in ("split_id", "train_id")))

    sessions, before = plain.group(sorted((str(s), t, f"{i:03}") for s, t, i in clicks)), None
    while sessions != before:
        before = sessions
        sessions = plain.standard_filter({s: c for s, c in sessions.items() if len(c) >= 3}, 12)
    train, test = plain.split_at(sessions, cut.timestamp(), clean=False)
    assert len(ids) == 1
    assert sides(tmp_path / "table") == (train, test)
    actual = {
        e["session_id"]: [*e["prefix"], e["target"]] for e in helpers.examples(tmp_path / "table")
    }
    assert actual == {session: items[-4:] for session, items in test.items()}


def test_stream_numbers_clicks_by_time_then_file_order(sessrec, configure, tmp_path):
    configure({"spark.sessrec.blockBytes": 10_000})
    clicks = random_clicks(10, days=2)
    raw, out = helpers.write_lines(tmp_path / "log.tsv", table_lines(clicks)), tmp_path / "out"

    sessrec(
        "prepare",
        raw,
        "--protocol",
        "news",
        "--stream",
        "--set=stream.max_session_clicks=4",
        "--out",
        out,
    )

    sizes, seen, expected = {s: len(c) for s, c in plain.group(clicks).items()}, {}, []
    for session, _, item in sorted(clicks, key=lambda click: click[1]):
        if sizes[session] > 1 and len(prefix := seen.setdefault(session, [])) < 4:
            expected.append((session, list(prefix), item))
            prefix.append(item)
    stored = helpers.rows(out / "test", "sequence")
    assert [(c["sequence"], c["session_id"], c["item_id"]) for c in stored] == [
        (number, session, item) for number, (session, _, item) in enumerate(expected)
    ]
    actual = [(e["session_id"], e["prefix"], e["target"]) for e in helpers.examples(out)]
    assert actual == [example for example in expected if example[1]]

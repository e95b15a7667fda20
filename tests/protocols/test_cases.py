"""Small inputs whose right values can be seen by eye, and real samples against pandas."""

import json
import re

import pandas as pd
import pytest

from sessrec_spark.protocols.library import builtin, builtin_names, load_protocol
from sessrec_spark.storage.files import Storage
from tests import helpers
from tests.conftest import CHECKOUT

UNFILTERED = ["--set=filter.min_item_clicks=1", "--set=split.validation=false"]


@pytest.fixture
def prepare(sessrec, tmp_path):
    def run(raw, protocol, *options):
        raw = helpers.write_lines(tmp_path / "log", raw) if isinstance(raw, list) else raw
        sessrec(
            "prepare", raw, "--protocol", protocol, *UNFILTERED, *options, "--out", tmp_path / "out"
        )
        return tmp_path / "out"

    return run


def test_diginetica_orders_clicks_by_timeframe_as_numbers(prepare):
    train = [
        f"1;NA;{item};{timeframe};2016-01-01" for item, timeframe in [(1, 900), (2, 1000), (3, 80)]
    ]
    test = [f"2;NA;{item};{at};2016-02-01" for at, item in enumerate([1, 2, 1, 2])]

    dataset = prepare(["sessionId;userId;itemId;timeframe;eventdate", *train, *test], "diginetica")

    assert helpers.sessions(dataset, "train") == {1: [3, 1, 2]}
    assert [example["target"] for example in helpers.examples(dataset)] == [2, 1, 2]
    counts = helpers.manifest(dataset)["counts"]
    assert (counts["train_clicks"], counts["train_examples"], counts["items"]) == (3, 2, 3)


def test_times_a_second_apart_are_ordered_and_unchanged(prepare):
    rows = ["1,2,1400000001", "1,1,1400000000", "2,1,1400900000", "2,2,1400900001"]

    clicks = helpers.clicks(prepare(["SessionId,ItemId,Time", *rows], "mooc"), "train")

    assert [(c["item_id"], c["time"].timestamp()) for c in clicks] == [(1, 1.4e9), (2, 1.4e9 + 1)]


def test_a_target_that_the_fraction_cut_away_stays_and_counts_as_unseen(prepare):
    early = [(0, 0, 9), (0, 1, 1)] + [
        (s, s * 60 + n, n + 1) for s in range(1, 64) for n in range(2)
    ]
    test = [(99, 3 * helpers.DAY, 1), (99, 3 * helpers.DAY + 1, 9)]

    dataset = prepare(helpers.yoochoose_lines(early + test), "yoochoose1_64")

    counts = helpers.manifest(dataset)["counts"]
    assert (counts["train_examples"], counts["test_examples"], counts["unseen_targets"]) == (
        1,
        1,
        1,
    )


def globo(samples):
    clicks = pd.concat(map(pd.read_csv, sorted((samples / "globo").iterdir())))
    return samples / "globo", CHECKOUT / "examples/globo.toml", clicks["session_id"]


def otto(samples):
    lines = map(json.loads, (samples / "otto/train.jsonl").read_text().splitlines())
    events = pd.json_normalize(list(lines), "events", "session")
    return samples / "otto/train.jsonl", "otto", events.query("type == 'clicks'")["session"]


def news(samples):
    path = samples / "news2/news2_test.txt"
    return path, "news", pd.read_csv(path, sep="\t")["SessionId"]


@pytest.mark.parametrize("sample", [globo, otto, news])
def test_real_samples_give_the_counts_of_pandas(prepare, samples, sample):
    raw, protocol, sessions = sample(samples)

    counts = helpers.manifest(prepare(raw, protocol, "--set=split.unseen_items=keep"))["counts"]

    sizes = sessions.value_counts().loc[lambda size: size > 1]
    assert counts["train_sessions"] + counts["test_sessions"] == len(sizes)
    assert counts["train_clicks"] + counts["test_clicks"] == sizes.sum()


def test_retailrocket_sample_gives_the_sessions_of_pandas(prepare, samples):
    events = pd.read_csv(samples / "retailrocket/events.csv").sort_values(
        ["visitorid", "timestamp"]
    )
    gaps = (events["timestamp"] // 1000).groupby(events["visitorid"]).diff()
    sizes = (~(gaps <= 1800)).cumsum()[events["event"] == "view"].value_counts()

    dataset = prepare(samples / "retailrocket/events.csv", "retailrocket", "--stream")

    counts, sizes = helpers.manifest(dataset)["counts"], sizes[sizes > 1]
    assert (counts["test_sessions"], counts["test_clicks"]) == (len(sizes), sizes.sum())


@pytest.mark.parametrize("name", builtin_names())
def test_a_printed_protocol_is_a_file_with_the_same_rules(sessrec_without_spark, tmp_path, name):
    (tmp_path / "mine.toml").write_text(sessrec_without_spark("protocols", name).out)

    mine = load_protocol(Storage(), str(tmp_path / "mine.toml"), {})

    assert mine.rules() == builtin(name).rules()
    assert mine.reader == builtin(name).reader


def test_a_misspelt_key_names_the_nearest(sessrec_without_spark, tmp_path):
    (tmp_path / "mine.toml").write_text('extends = "rsc15"\n[split]\ntest_day = 2')

    refusal = sessrec_without_spark(
        "prepare", "log", "--protocol", tmp_path / "mine.toml", "--out=x", code=2
    )

    assert re.search(
        r"mine.toml, split: unknown key 'test_day' \(did you mean 'test_days'", refusal.err
    )

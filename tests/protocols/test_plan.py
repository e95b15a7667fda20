"""How `prepare` works on a log of many blocks: what moves, and that the result is the same."""

import random

import pyarrow.parquet as pq
import pytest

import sessrec_spark as sr
from sessrec_spark.core import columns as col
from sessrec_spark.datasets.sessions import ITEMS, lengths
from sessrec_spark.engine.blocks import Blocks
from tests import helpers

SESSIONS = 900


def write_log(path):
    """Interleaved sessions over 30 days, with tied times and rare items. No random generator."""
    clicks = [
        (session * 37 % 1009, session * 2880 + session * 7919 % 9000 + at // 2 * 60, item)
        for at in range(7)
        for session in range(SESSIONS)
        if at <= session * 13 % 7
        for item in [(session * 31 + at * at * 17) % 997 % (20 + session % 400)]
    ]
    return helpers.write_lines(path, helpers.yoochoose_lines(clicks))


@pytest.fixture
def log(configure, tmp_path):
    configure({"spark.sessrec.blockBytes": 20_000})
    return write_log(tmp_path / "log.dat")


def ids(dataset):
    return [[one.manifest.split_id, one.manifest.train_id] for one in (dataset, dataset.validation)]


FIRST_RELEASE = [
    ["3a8e7dce4505bca7", "6cd06947151c2d9a"],
    ["2d00903a6e88d902", "45c0fb88b626717c"],
]  # of 304c0bd


@pytest.mark.conformance
def test_many_small_blocks_give_the_first_releases_fingerprints(log, tmp_path):
    dataset = sr.prepare(log, "rsc15", out=tmp_path / "out")

    assert ids(dataset) == FIRST_RELEASE
    stored = pq.read_table(tmp_path / "out/examples")["example_id"].to_pylist()
    assert stored == list(range(dataset.counts.test_examples))


def test_the_engines_writer_stores_the_same(log, tmp_path, monkeypatch):
    """It serves where only Hadoop reaches the folder."""
    monkeypatch.setattr("sessrec_spark.engine.block_files._tasks_can_write", lambda *_: False)

    dataset = sr.prepare(log, "rsc15", out=tmp_path / "out")

    assert ids(dataset) == FIRST_RELEASE
    assert dataset.validation.train.count() == dataset.validation.counts.train_clicks


def test_train_clicks_cross_one_shuffle(log, tmp_path, monkeypatch):
    moved, regroup = [], Blocks.regroup

    def clicks(block):
        if ITEMS in block.rows.column_names:
            return int(lengths(block.rows).sum())
        return (
            len(block.rows)
            * (col.ITEM_ID in block.rows.column_names)
            * (col.SUPPORT not in block.rows.column_names)
        )

    def counting(blocks, route, count):
        moved.append(sum(blocks.collect(clicks)))
        return regroup(blocks, route, count)

    monkeypatch.setattr(Blocks, "regroup", counting)

    sr.prepare(log, "rsc15", out=tmp_path / "out")

    assert list(filter(None, moved)) == [len(log.read_text().splitlines())]


SPLITS = [
    {"split": {"by": "share", "test_share": 0.3}, "fraction": {"denominator": 2}},
    {
        "split": {"by": "start", "test_days": 1, "unseen_items": "drop"},
        "examples": {"targets": "set"},
    },
    {"split": {"by": "global-time", "unseen_items": "drop"}, "filter": {"duplicates": "drop"}},
    {
        "split": {"by": "leave-one-out"},
        "filter": {"min_item_clicks": 3, "max_clicks_per_minute": 4},
    },
]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(len(SPLITS)))
def test_nothing_depends_on_the_blocks_or_on_how_they_move(configure, tmp_path, seed):
    """Blocks are so small that many are empty. One of the layouts is a cluster's shuffle."""
    rng = random.Random(seed)
    users = [rng.randrange(16) for _ in range(70)]
    rows = [f"u{u},i{rng.randrange(15)},{u * 30_000 + rng.randrange(4) * 20_000}" for u in users]
    raw = helpers.write_lines(tmp_path / "log", ["session_id,item_id,time", *rows])
    protocol, found = {"reader": {"time_format": "epoch_s"}} | SPLITS[seed], []

    for size, spool in ((10**6, "true"), (100, "true" if seed else "false")):
        configure({"spark.sessrec.blockBytes": size, "spark.sessrec.spool": spool})
        dataset = sr.prepare(raw, protocol, out=tmp_path / str(size))
        found.append(
            [
                (one.manifest.model_dump(exclude={"tables"}), one.catalog.to_pylist())
                for one in (dataset, dataset.validation)
            ]
        )

    assert found[0] == found[1]

"""The join under any row order and any gaps, and what it moves."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sessrec_spark as sr
from sessrec_spark.engine.blocks import Blocks
from sessrec_spark.engine.spool import Spool
from sessrec_spark.evaluation.examples import by_cluster
from tests import helpers

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

KEYS = st.sampled_from([-70_000, -1, 0, 1, 2, 3, 40_000, 70_000, 2**40])
LISTS = st.lists(st.integers(0, 4), min_size=1, max_size=4, unique=True)


@settings(max_examples=15)
@given(
    st.dictionaries(KEYS, st.integers(0, 4), min_size=1),
    st.lists(st.tuples(KEYS, LISTS), min_size=1, max_size=9),
    st.sampled_from([int, str]),
    st.sampled_from([150, 2**20]),
)
def test_shuffled_missing_and_repeated_keys_equal_a_dictionary(
    spark, configure, targets, lists, spell, size
):
    configure({"spark.sessrec.blockBytes": size})
    truth = pa.table({"example_id": list(map(spell, targets)), "target": list(targets.values())})
    given_lists = pa.table(
        {"example_id": [spell(key) for key, _ in lists], "items": [own for _, own in lists]}
    )
    keys = [key for key, _ in lists]

    if any(keys.count(key) > 1 for key in targets):
        with pytest.raises(sr.InputError, match="two lists for one example"):
            sr.score(truth, given_lists, missing="miss")
        return
    rows = sr.score(truth, given_lists, missing="miss").collect()

    own = {key: dict(lists).get(key, []) for key in targets}
    expected = {spell(k): own[k].index(t) + 1 if t in own[k] else None for k, t in targets.items()}
    assert {row.example_id: row["rank"] for row in rows} == expected
    assert len(rows) == len(targets)


def test_on_one_machine_no_list_is_shuffled_and_the_jobs_are_few(sessrec, monkeypatch, tmp_path):
    helpers.write_parquet(tmp_path / "truth", example_id=[0, 1], target=[5, 6])
    helpers.write_parquet(tmp_path / "lists", example_id=[0, 1], items=[[5], [5]])
    moved, jobs, regroup, collect = [], [], Spool.regroup, Spool.collect

    def watched(self, *arguments):
        result = regroup(self, *arguments)
        moved.extend(one.read().rows.schema for one in result.stored)
        return result

    monkeypatch.setattr(Spool, "regroup", watched)
    monkeypatch.setattr(Spool, "collect", lambda *arguments: jobs.append(1) or collect(*arguments))
    sessrec(
        "evaluate", tmp_path / "truth", f"--predictions={tmp_path}/lists", "--out", tmp_path / "r"
    )

    assert len(moved) == 3  # the truth by session and by key, and the ranks
    assert not any(pa.types.is_list(kind) for schema in moved for kind in schema.types)
    assert len(jobs) <= 8


@pytest.mark.parametrize("examples", [10**8, 10**10])
def test_a_block_of_a_sorted_truth_is_cut_into_few_pieces_however_large_the_whole(engine, examples):
    one = Blocks.of(engine, [pa.table({"session_id": np.arange(200_000) // 4})])

    sizes = by_cluster(one, "session_id", examples, examples // 4).collect(lambda b: len(b.rows))

    assert sum(sizes) == 200_000
    assert 1 < len(sizes) < 100


def test_a_few_long_histories_are_spread_evenly(configure, monkeypatch):
    configure({"spark.sessrec.blockBytes": 1_600_000})
    ids, sizes = np.arange(50_000), []
    truth = pa.table({"example_id": ids, "session_id": 10**6 + ids // 250, "target": ids})

    def watched(*arguments):
        blocks = by_cluster(*arguments)
        sizes.extend(blocks.collect(lambda block: len(block.rows)))
        return blocks

    monkeypatch.setattr("sessrec_spark.evaluation.truth.by_cluster", watched)
    sr.evaluate(truth, {"m": pa.table({"example_id": ids, "items": list(ids[:, None])})})

    assert sum(sizes) == 50_000
    assert max(sizes) < 12_500


def test_a_report_says_why_one_model_beats_another(spark):
    targets = ["a"] * 30 + ["b"] * 10 + ["c"] * 5
    truth = pd.DataFrame({"example_id": range(45), "target": targets, "shop": ["x", "y", "z"] * 15})
    one, other = (
        truth[["example_id"]].assign(items=[items] * 45) for items in (["a", "c"], ["b", "c"])
    )

    report = sr.evaluate(
        truth, {"one": one, "other": other}, ks=2, by="shop", show_histories=True
    ).content

    [test], [why] = [t for t in report.comparisons if t.metric == "hr"], report.explanations
    assert (test.wins, test.losses, test.ties) == (30, 10, 5)
    assert [(row.item, row.examples, row.net_hits) for row in why.items] == [
        ("a", 30, 30),
        ("b", 10, -10),
    ]
    shown = [(case.targets, case.list_a, case.rank_a, case.rank_b) for case in why.cases]
    assert shown == [(["a"], ["a", "c"], 1, None)] * 2 + [(["b"], ["a", "c"], None, 1)] * 2
    groups = [t for t in report.segment_comparisons if t.metric == "hr"]
    assert [t.difference for t in groups] == pytest.approx([6 / 15, 7 / 15, 7 / 15])
    assert min(t.p_holm for t in groups) == pytest.approx(3 * min(t.p_value for t in groups))


def test_groups_have_a_limit_and_intervals_stay_between_0_and_1(spark):
    truth = pd.DataFrame({"example_id": range(501), "target": [1] * 500 + [2]})
    lists = truth[["example_id"]].assign(items=[[1]] * 501)

    assert sr.evaluate(truth, lists, ks=1).metrics["ci_high"].max() == 1
    with pytest.raises(sr.InputError, match="limit of 500 groups"):
        sr.evaluate(truth.assign(user=range(501)), lists, by="user")

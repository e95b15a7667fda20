"""The join under any row order and any gaps, and what it moves."""

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sessrec_spark as sr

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


@pytest.mark.parametrize("ids", [[0, 1, 1, 3], [0, 2, 2, 2, 4], [0, 1, 1, 4, 4, 5], [7, 7]])
def test_an_example_that_comes_twice_is_refused_also_where_the_ids_span_their_count(spark, ids):
    truth = pd.DataFrame({"example_id": ids, "target": 1})
    lists = pd.DataFrame({"example_id": ids[:1], "items": [[1]]})

    with pytest.raises(sr.InputError, match="an example is in the truth twice"):
        sr.evaluate(truth, {"m": lists}, missing="miss")

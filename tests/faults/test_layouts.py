"""Predictions and truths whose columns or entries could be misread, with their right values."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sessrec_spark as sr
from tests import helpers

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.usefixtures("spark")]

INF = np.inf


def truth_of(*targets):
    return pa.table({"example_id": range(len(targets)), "target": targets})


def one_row(**columns):
    return pa.table({"example_id": [0]} | {name: [value] for name, value in columns.items()})


def structs(**fields):
    return one_row(items=pd.DataFrame(fields).to_dict("records"))


def ranks(truth, predictions, **options):
    scores = sr.score(truth, predictions, [3], **options).collect()
    return [row["rank"] for row in sorted(scores, key=lambda row: row.example_id)]


def values(report):
    return report.metrics.set_index("metric")["value"].to_dict()


@pytest.mark.parametrize(
    ("fields", "options", "rank"),
    [
        ({"rank": [1, 2, 3]}, {}, 1),
        ({"rank": [3, 1, 2]}, {}, 3),
        ({"position": [0, 1, 2]}, {}, 1),
        ({"price": [5.0, 9.0, 7.0]}, {}, 1),
        ({"distance": [0.1, 0.2, 0.3]}, {}, 1),
        ({"similarity": [0.3, 0.2, 0.1]}, {}, 1),
        ({"distance": [0.2, 0.1, 0.3]}, {"best_score": "lowest"}, 2),
        ({"price": [1, 2, 3], "score": [0.5, 0.9, 0.1]}, {}, 2),
        ({"rank": [1, 2, 3], "score": [0.1, 0.5, 0.9]}, {}, 1),
        ({"slot": [3, 2, 1]}, {"columns": {"rank": "slot"}}, 3),
    ],
)
def test_only_a_rank_or_a_score_orders_a_list_of_structs(fields, options, rank):
    assert ranks(truth_of(7), structs(item_id=[7, 8, 9], **fields), **options) == [rank]


def test_ranks_in_json_structs_are_numbers(tmp_path):
    items = [{"sku": "b", "rank": 10}, {"sku": "a", "rank": 9}]
    path = helpers.write_lines(tmp_path / "m", [json.dumps({"example_id": 0, "items": items})])

    assert ranks(truth_of("a"), path) == [1]


@pytest.mark.parametrize("name", ["similarity", "_2", "pred"])
def test_a_field_that_may_be_the_score_must_agree_with_the_list(name):
    lists = structs(_1=[7, 8], **{name: [0.1, 0.9]})

    with pytest.raises(sr.InputError, match=f'columns={{"score": "{name}"}}'):
        ranks(truth_of(7), lists)
    assert ranks(truth_of(7), lists, columns={"score": name}) == [2]


def test_ranks_and_scores_beside_a_list_are_not_ignored():
    assert ranks(truth_of(7), one_row(items=[7, 8], ranks=[2, 1])) == [2]
    with pytest.raises(sr.InputError, match="rise"):
        ranks(truth_of(7), one_row(items=[7, 8], score=[0.1, 0.9]))


@pytest.mark.parametrize(
    "columns",
    [
        {"clicked": [1, 0]},
        {"clicked": [True, None]},
        {"gekauft": ["yes", "no"]},
        {"rating": [5, 1]},
        {"event_type": ["click", "impression"]},
        {"target": [1, 0]},
        {"click_count": [3, 0]},
        {"stars": [5.0, 0.0]},
        {"type": ["click", "impression"]},
    ],
    ids=str,
)
def test_a_column_that_may_mark_the_targets_is_refused(columns):
    truth = pd.DataFrame({"example_id": 0, "item_id": [4, 5]} | columns)

    with pytest.raises(sr.InputError, match=f"{next(iter(columns))} .*relevance"):
        sr.evaluate(truth, one_row(items=[5, 4]), ks=2, targets="many")


def test_renamed_to_relevance_only_the_ones_are_targets(sessrec, tmp_path):
    lists = helpers.write_parquet(tmp_path / "m", example_id=[0], items=[[5, 4]])
    for name, code in (("clicked", 2), ("relevance", 0)):
        lines = [f"example_id,item_id,{name}", "0,4,1", "0,5,0"]
        truth = helpers.write_lines(tmp_path / "t.csv", lines)
        options = [f"--predictions={lists}", "--targets=many", "--k=2", f"--out={tmp_path}/r"]
        sessrec("evaluate", truth, *options, code=code)

    assert helpers.metric_values(tmp_path / "r")["mrr", 2] == 1 / 2


@pytest.mark.parametrize(
    "columns",
    [
        {"target": 4, "relevance": 0},
        {"target": 4, "clicked": False},
        {"target": 4, "is_target": 0},
        {"target": 4, "next_item": 5},
        {"target": 4, "targets": [4, 5]},
        {"targets": [4, 5], "clicked": [1, 0]},
    ],
    ids=str,
)
def test_an_unused_column_that_contradicts_the_target_is_refused(columns):
    with pytest.raises(sr.InputError, match=list(columns)[1]):
        sr.evaluate(one_row(**columns), one_row(items=[4]), ks=1)


def test_columns_that_cannot_change_the_result_need_no_setting():
    long = {"example_id": [0, 0, 1], "item_id": [4, 5, 6], "is_mobile": [1, 1, 0]}
    long |= {"clicked": [1, 1, 1], "price": [2.5, 1.0, 0.0], "index": [0, 1, 2], "note": [None] * 3}
    single = one_row(target=4, targets=[4], relevance=2, item_id=9, converted=0)

    assert ranks(pa.table(long), {0: [5], 1: [9, 6]}, targets="many") == [1, 2]
    assert ranks(single, {0: [4]}) == [1]


@pytest.mark.parametrize(
    "predictions",
    [
        pa.table({"example_id": [0, 0], "item_id": [8, 7], "score": [1, -INF]}),
        pa.table({"example_id": [0, 0], "item_id": [8, 7], "score": [1, -INF], "rank": [1, 2]}),
        pa.table({"example_id": [0], "item_id": [7], "score": ["-inf"]}),
        one_row(items=[8, 7], scores=[1, -INF]),
        one_row(items="7 8", scores="-inf 1"),
        one_row(item_1=8, item_2=7, score_1=1.0, score_2=-INF),
        structs(item_id=[7, 8], score=[-INF, 1]),
        structs(item_id=[8, 7], score=[1, -INF], rank=[1, 2]),
        sr.Predictions(one_row(items=[8, 7], scores=[1, INF]), best_score="lowest"),
    ],
)
def test_an_item_that_scores_minus_infinity_is_left_out(predictions):
    assert ranks(truth_of(7), predictions) == [None]


def test_padding_is_never_a_hit():
    assert sr.target_ranks([[1, 2, -1], [-1, 2, 3]], [-1, 2]).tolist() == [0, 2]
    assert sr.target_ranks([["a", ""], ["a", None]], ["", None]).tolist() == [0, 0]
    assert ranks(truth_of(-1, 2), [[1, 2, -1], [-1, 2, 3]], ids="raw") == [None, 2]
    assert ranks(truth_of(0), [[1, 2, -1]], ids="index0") == [None]


def test_the_kernel_reads_objects_by_their_type():
    assert sr.target_ranks([[None, 7]], [7]).tolist() == [2]
    with pytest.raises(ValueError, match="integers or text alike"):
        sr.target_ranks(np.array([[17]], object), ["17"])


def test_the_kernels_default_leaves_out_a_cut_off_that_no_list_reaches():
    columns = sr.rank_metrics(sr.target_ranks([range(10)], [3]))

    assert [name for name in columns if name.startswith("hit")] == ["hit_5", "hit_10"]


@pytest.mark.parametrize("prefix", ["d", ""])
def test_trec_files_get_trec_evals_ties_and_empty_queries(tmp_path, prefix):
    judged = [f"q1 0 {prefix}9 1", f"q1 0 {prefix}2 0", f"q2 0 {prefix}2 0"]
    lines = [f"{query} Q0 {prefix}{n} 1 1.0 x" for query in ("q1", "q2") for n in (2, 10, 9)]
    qrels = helpers.write_lines(tmp_path / "qrels", judged)

    report = sr.evaluate(qrels, helpers.write_lines(tmp_path / "run", lines), ks=3)

    # As text, 9 comes after 2 and 10, so q1 scores 1. q2 scores 0.
    expected = dict.fromkeys(["hr", "mrr", "ndcg", "recall", "map"], 1 / 2)
    assert values(report) == pytest.approx(expected | {"precision": 1 / 6, "pooled_recall": 1})


@pytest.mark.parametrize(
    "lists",
    [
        pd.DataFrame([["x", "a"], ["b", "y"]]).to_numpy(),
        pd.DataFrame([[None, "a"], ["b", np.nan]]).to_numpy(),
        pd.Series([["x", "a"], ["b"]]).to_numpy(),
        np.array([["", "a"], ["b", ""]]),
        pd.Series([["x", "a"], ["b"]]),
        [["x", "a"], ["b"]],
    ],
)
def test_arrays_of_text_ids_are_read(lists):
    assert ranks(truth_of("a", "b"), lists) == [2, 1]


def test_a_dict_of_lists_is_read_wherever_predictions_are():
    truth, lists = truth_of(7, 8), {1: np.array([8]), 0: [None, 7]}
    named = pa.table({"example_id": ["s", "t"], "target": ["a", "b"]})

    assert ranks(truth, lists) == [2, 1]
    for given in (lists, {"m": lists}, sr.Predictions(lists)):
        assert values(sr.evaluate(truth, given, ks=2))["mrr"] == (1 / 2 + 1) / 2
    assert values(sr.evaluate(named, {"s": ["x", "a"], "t": []}, ks=2))["mrr"] == 1 / 4


def test_a_dict_of_paths_or_of_columns_keeps_its_meaning(tmp_path):
    paths = [helpers.write_parquet(tmp_path / f"{n}", example_id=[n], items=[[7]]) for n in (0, 1)]

    assert set(sr.evaluate(truth_of(7, 7), {"m": paths}, ks=1).metrics["model"]) == {"m"}
    assert ranks(truth_of(7), {"example_id": [0], "items": [[7]]}) == [1]


@pytest.mark.parametrize(
    ("target", "columns"),
    [
        (7, {"items": [None, None, 7]}),
        (7, {"items": [np.nan, 8.0, 7.0]}),
        (7, {"items": ["", "8", "7"]}),
        (7, {"items": "[None, 8, 7]"}),
        (7, {"items": "8,,7"}),
        (7, {"item_1": 8, "item_2": None, "item_3": 7}),
        ("a", {"items": [None, "", "a"]}),
        ("a", {"items": "[None, '', 'a']"}),
    ],
    ids=str,
)
def test_an_empty_entry_keeps_its_place(target, columns):
    report = sr.evaluate(truth_of(target), one_row(**columns), ks=3)

    assert values(report)["mrr"] == 1 / 3
    assert not report.content.diagnostics[0].lists_with_repeats


def test_lists_of_empty_entries_alone_are_misses():
    assert ranks(truth_of("a", "b"), {0: [None], 1: [None, ""]}) == [None, None]


def test_empty_entries_are_not_taken_for_unknown_ids(shop):
    lists = {row["example_id"]: [None, None, row["prefix"][-1]] for row in helpers.examples(shop)}

    report = sr.evaluate(shop, {"a": lists, "b": lists}, ks=3)

    assert "of the predicted ids" not in " ".join(report.content.diagnostics[0].warnings)


def test_score_takes_the_options_that_its_errors_recommend():
    with pytest.raises(sr.InputError, match='ids="raw"'):
        sr.score(truth_of(3), [[2, 1]])
    assert ranks(truth_of(3), [[2, 1]], ids="index0", accept_suspect=True) == [1]
    with pytest.raises(sr.InputError, match="did you mean 'ids'"):
        sr.score(truth_of(3), [[2, 1]], id="raw")


@pytest.mark.parametrize(
    ("target", "cell"),
    [
        (12, "{11,12,13}"),
        (12, "c(11, 12)"),
        ("b", "{NULL,b}"),
        ("b, c", '{a,"b, c"}'),
        ("b", 'c("a","b")'),
        ("b", '"a", "b"'),
        ("b c", "[a, b c]"),
        ("doi:10.5", "doi:10.9 doi:10.5"),
    ],
)
def test_list_cells_of_other_tools_are_read(target, cell):
    assert ranks(truth_of(target), one_row(items=cell)) == [2]


@pytest.mark.parametrize(
    "cell",
    [
        "a:0.9 b:0.5",
        "a(0.9) b(0.5)",
        "a 0.9 b 0.5",
        "a=9,b=5",
        "(a, 0.9), (b, 0.5)",
        "ARRAY[b,1]",
        ["a:0.9", "b:0.5"],
        "{'a', 'b'}",
        "WrappedArray(a, b)",
        '{"b":1}',
    ],
)
def test_list_cells_that_hold_more_than_ids_are_refused(cell):
    with pytest.raises(sr.InputError, match=r"an id with a score|not a whole list"):
        ranks(truth_of("b"), one_row(items=cell))


def test_the_scores_of_a_top_k_are_not_taken_for_all_scores():
    with pytest.raises(sr.InputError, match="2 targets have no column"):
        sr.evaluate(truth_of(500, 600, 1), np.array([[0.9, 0.5]] * 3), ids="raw", ks=1)


def test_a_rating_beside_another_score_is_refused():
    fields = {"item_id": [7, 8], "rating": [3.5, 4.9], "probability": [0.9, 0.1]}

    for lists in (structs(**fields), pa.table({"example_id": [0, 0]} | fields)):
        with pytest.raises(sr.InputError, match="rating and probability"):
            ranks(truth_of(7), lists)
        assert ranks(truth_of(7), lists, columns={"score": "probability"}) == [1]


def test_ranks_under_other_names_are_not_ignored():
    lists = structs(item_id=[7, 8], item_rank=[2, 1])

    with pytest.raises(sr.InputError, match='"rank": "item_rank"'):
        ranks(truth_of(7), lists)
    assert ranks(truth_of(7), lists, columns={"rank": "item_rank"}) == [2]
    assert ranks(truth_of(7), one_row(items=[7, 8], positions=[2, 1])) == [2]


def test_a_harmless_column_of_the_truth_can_be_accepted():
    truth = one_row(target=7, label=0)

    with pytest.raises(sr.InputError, match="accept_suspect=True"):
        ranks(truth, {0: [7]})
    assert ranks(truth, {0: [7]}, accept_suspect=True) == [1]


@pytest.mark.parametrize("name", ["variant", "arm"])
def test_the_arms_of_an_experiment_do_not_blend(name):
    rows = pd.DataFrame({"example_id": [0, 1, 0, 1], "item_id": [7, 7, 8, 8], "score": range(4)})

    with pytest.raises(sr.InputError, match=f"its {name} column"):
        ranks(truth_of(7, 8), rows.assign(**{name: list("abab")}))
    assert ranks(truth_of(7, 8), rows.assign(variant=["red", "red", "tan", "red"])) == [2, 1]

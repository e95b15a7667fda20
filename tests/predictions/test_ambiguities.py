"""Files that could be read in two ways, or whose plain reading gives a plausible wrong number."""

import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sessrec_spark import InputError, Predictions, score
from tests import helpers


@pytest.fixture
def evaluate(sessrec, tmp_path):
    def run(truth, *options, code=0):
        return sessrec("evaluate", truth, *options, "--out", tmp_path / "r", code=code)

    return run


@pytest.fixture
def truth(tmp_path):
    return helpers.write_parquet(tmp_path / "truth", example_id=[0, 1, 2], target=[0, 1, 9])


@pytest.mark.parametrize(
    ("schema", "rows", "message"),
    [
        ("item_id long, rating long, prediction long", [(5, 1, 0)], 'columns={"score"'),
        ("items array<long>, predictions array<long>", [([1], [5])], 'columns={"items"'),
        ("item_id long, score long, model string", [(5, 1, "a"), (6, 2, "b")], "several values"),
    ],
)
def test_rival_columns_and_blended_models_are_refused(spark, schema, rows, message):
    known = helpers.frame(spark, "example_id long, target long", [(0, 5)])
    given = helpers.frame(spark, f"example_id long, {schema}", [(0, *row) for row in rows])

    with pytest.raises(InputError, match=message):
        score(known, given)


def test_a_key_under_another_name_does_not_make_a_file_keyless(evaluate, truth, tmp_path):
    lists = helpers.write_parquet(tmp_path / "m", id=[2, 1, 0], items=[[9], [1], [0]])

    refusal = evaluate(truth, f"--predictions={lists}", "--ids=raw", code=2)

    assert "--column example_id:NAME" in refusal.err


def test_shifted_keys_are_named_even_when_gaps_are_allowed(evaluate, truth, tmp_path):
    lists = helpers.write_parquet(tmp_path / "m", example_id=[1, 2, 3], items=[[0], [1], [9]])

    shown = evaluate(truth, f"--predictions={lists}", "--missing=miss")

    assert "keys are not off by one" in shown.err
    assert "keys are not off by one" in (tmp_path / "r/report.tex").read_text()


def test_matrices_of_short_integers_minus_infinity_and_too_few_columns(evaluate, truth, tmp_path):
    np.save(tmp_path / "a.npy", np.array([[0], [0], [9]], np.int16))
    np.save(tmp_path / "b.npy", [[-np.inf, 0.5], [-np.inf, 0.5], [0.1, 0.5]])

    shown = evaluate(truth, *(f"--predictions={tmp_path}/{m}.npy" for m in "ab"), "--ids=raw")

    scores = helpers.rows(tmp_path / "r/scores", "model", "example_id")
    assert [row["rank"] for row in scores] == [1, None, 1, None, 1, None]
    assert [row["list_length"] for row in scores[3:]] == [1, 1, 2]
    assert "1 targets have no column" in shown.err


def test_a_matrix_of_counts_is_not_taken_for_items(evaluate, shop, tmp_path):
    counts = helpers.manifest(shop)["counts"]
    np.save(tmp_path / "m.npy", np.eye(counts["test_examples"], counts["items"], dtype=int))

    refusal = evaluate(shop, f"--predictions={tmp_path}/m.npy", "--ids=index0", code=2)

    assert "--layout scores" in refusal.err


def test_scored_rows_off_by_one_are_refused_on_a_plain_truth(evaluate, tmp_path):
    ids = np.arange(40)
    truth = helpers.write_parquet(tmp_path / "truth", example_id=ids, target=ids + 1)
    rows = helpers.write_parquet(tmp_path / "m", example_id=ids, item_id=ids, score=ids * 1.0)

    refusal = evaluate(truth, f"--predictions={rows}", "--ids=index1", code=2)

    assert "the ids look off by one" in refusal.err


def test_ties_go_by_raw_id_in_every_layout_and_equal_runs_do_not_differ(evaluate, shop, tmp_path):
    examples, items = helpers.examples(shop), helpers.rows(shop / "items", "item_index")
    tied = pd.DataFrame({"example_id": range(len(examples))})
    tied["items"] = [[item["item_index"] for item in items]] * len(tied)
    tied["scores"] = [[1.0] * len(items)] * len(tied)
    tied.to_parquet(tmp_path / "lists")
    rows = tied.explode(["items", "scores"]).set_axis(["example_id", "item_id", "score"], axis=1)
    rows.to_parquet(tmp_path / "rows", index=False)
    runs = [f"--predictions=lists#{run}={tmp_path}/lists" for run in "123"]

    evaluate(shop, *runs, f"--predictions={tmp_path}/rows", "--ids=index1", "--accept-suspect")

    by_id = [sorted(item["item_id"] for item in items)] * len(examples)
    expected = helpers.loop_metrics([e["target"] for e in examples], by_id, [20])
    for name in ("lists", "rows"):
        values = helpers.metric_values(tmp_path / "r", name)
        assert values["mrr", 20] == pytest.approx(expected["mrr", 20])
    assert {row["p_value"] for row in helpers.report_json(tmp_path / "r")["comparisons"]} == {1}


@pytest.mark.parametrize("target", ['"1,234"', "1.234E+03"])
def test_a_target_that_a_spreadsheet_respelled_is_refused(evaluate, tmp_path, target):
    truth = helpers.write_lines(tmp_path / "t.csv", ["example_id,target", "0,7", f"1,{target}"])
    lists = helpers.write_parquet(tmp_path / "m", example_id=[0, 1], items=[[7], [1234]])

    assert "line 3, example 1: target '1" in evaluate(truth, f"--predictions={lists}", code=2).err


def test_ids_that_lost_their_zeros_are_refused(evaluate, tmp_path):
    truth = helpers.write_lines(tmp_path / "t.csv", ["example_id,target", "0,0042", "1,0107"])
    lists = helpers.write_parquet(tmp_path / "m", example_id=[0, 1], items=[[42], [107]])

    assert "lost their leading zeros" in evaluate(truth, f"--predictions={lists}", code=2).err


def test_minus_one_pads_a_short_list(evaluate, truth, tmp_path):
    np.save(tmp_path / "top.npy", [[0, -1, -1], [-1, -1, -1], [3, 4, 9]])

    evaluate(truth, f"--predictions={tmp_path}/top.npy", "--ids=raw", "--k=3")

    [found] = helpers.report_json(tmp_path / "r")["diagnostics"]
    assert [found[name] for name in ("short_lists", "empty_lists", "lists_with_repeats")] == [
        2,
        1,
        0,
    ]


@pytest.mark.parametrize("options", [[], ["--ids=raw"]])
def test_a_matrix_that_pandas_saved_as_csv(evaluate, truth, tmp_path, options):
    pd.DataFrame([[0, 5], [5, 1], [5, 6]]).to_csv(tmp_path / "top.csv")

    evaluate(truth, f"--predictions={tmp_path}/top.csv", "--k=2", *options)

    assert helpers.metric_values(tmp_path / "r")["mrr", 2] == (1 + 1 / 2) / 3


def test_a_session_is_a_key_where_it_has_one_example(spark):
    truth = pd.DataFrame({"example_id": [0, 1], "session_id": ["s", "t"], "target": [5, 6]})
    lists = pd.DataFrame({"session_id": ["t", "s"], "items": [[6], [6]]})

    assert dict(score(truth, lists, [1]).select("example_id", "hit_1").collect()) == {0: 0, 1: 1}
    with pytest.raises(InputError, match="these have several examples: s"):
        score(truth.assign(session_id="s"), lists)


def test_lists_of_the_whole_catalog_are_no_lower_bound(evaluate, shop, tmp_path):
    items = [row["item_id"] for row in helpers.rows(shop / "items", "item_id")]
    ids = range(len(helpers.examples(shop)))
    lists = helpers.write_parquet(tmp_path / "m", example_id=ids, items=[items] * len(ids))

    assert "lower bound" not in evaluate(shop, f"--predictions={lists}", "--k=100").err


def test_a_keyless_frame_whose_index_was_reordered_is_refused(spark, truth):
    top = pd.DataFrame([[0, 4], [1, 4], [9, 4]]).iloc[::-1]

    with pytest.raises(InputError, match=r'rename_axis\("example_id"\)'):
        score(truth, Predictions(top, ids="raw"), ks=[1])

    scores = score(truth, top.rename_axis("example_id"), ks=[1])
    assert [row.hit_1 for row in scores.collect()] == [1, 1, 1]


@pytest.mark.parametrize(
    "columns", [{"items": [[0], [1], [2]]}, {"item_id": [0, 1, 2], "rank": [1, 1, 1]}]
)
@pytest.mark.parametrize("models", ["aaa", "aab"])
def test_lists_of_two_models_are_refused_as_a_mixture(evaluate, truth, tmp_path, columns, models):
    lists = helpers.write_parquet(
        tmp_path / "m", example_id=[0, 1, 2], model=list(models), seed=[[1], [2], [3]], **columns
    )

    shown = evaluate(truth, f"--predictions={lists}", "--k=1", code=2 if models == "aab" else 0)

    assert ("model column has several values" in shown.err) == (models == "aab")


def test_scored_rows_of_two_nights_are_refused(evaluate, truth, tmp_path):
    rows = {"example_id": [0, 0, 0, 0, 1, 2], "item_id": [0, 2, 3, 2, 1, 2]}
    lists = helpers.write_parquet(tmp_path / "m", **rows, score=[0.9, 0.5, 0.8, 0.4, 1, 1])

    shown = evaluate(truth, f"--predictions={lists}", "--k=1", code=2)

    assert "in 1 examples an item has several scored rows" in shown.err


def test_a_label_that_only_later_files_have_is_no_error(evaluate, truth, tmp_path):
    (folder := tmp_path / "m").mkdir()
    helpers.write_parquet(folder / "0.parquet", example_id=[0, 1], items=[[0], [9]], run=[1, 1])
    helpers.write_parquet(folder / "1.parquet", example_id=[2], items=[[9]], run=["x"], seed=[1])

    evaluate(truth, f"--predictions={folder}", "--k=1")

    assert helpers.metric_values(tmp_path / "r")["hr", 1] == 2 / 3


@pytest.mark.parametrize(
    "labels",
    [
        {"run_id": uuid.UUID(int=2**127)},
        {"run": pd.Period("2026-03")},
        {"model": object()},
        {"seed": [1, "x", 2]},
        {"Model": "a", "MODEL": "a"},
    ],
    ids=["uuid", "period", "object", "mixed", "twins"],
)
def test_no_label_gets_whole_lists_refused(spark, truth, labels):
    lists = pd.DataFrame({"example_id": [0, 1, 2], "items": [[0], [9], [9]], **labels})

    scores = score(truth, lists, ks=[1]).orderBy("example_id")

    assert [row.hit_1 for row in scores.collect()] == [1, 0, 1]


def test_uuids_are_their_text(spark, tmp_path):
    ids = [uuid.UUID(int=2**127 + n) for n in range(3)]
    pd.DataFrame({"example_id": ids, "target": [0, 1, 2]}).to_parquet(tmp_path / "truth")
    lists = pd.DataFrame({"example_id": map(str, ids[::-1]), "items": [[2], [9], [0]]})

    scores = score(tmp_path / "truth", lists, ks=[1]).collect()

    hits = dict(zip(map(str, ids), [1, 0, 1], strict=True))
    assert {row.example_id: row.hit_1 for row in scores} == hits


def test_uuids_in_lists_are_their_text(spark):
    ids = [uuid.UUID(int=2**127 + n) for n in range(3)]
    items = pa.array([one.bytes for one in ids], pa.binary(16)).cast(pa.uuid())
    truth = pa.table({"example_id": [0, 1], "target": [str(ids[1]), str(ids[0])]})
    lists = pa.table({"example_id": [0, 1], "items": pa.ListArray.from_arrays([0, 2, 3], items)})

    scores = score(truth, lists, ks=[2]).orderBy("example_id")

    assert [row["rank"] for row in scores.collect()] == [2, None]

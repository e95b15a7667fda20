import gzip
import json
import os
import pickle
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessrec_spark import InputError
from sessrec_spark.datasets import pickles
from sessrec_spark.datasets.manifest import Counts
from sessrec_spark.datasets.published import published_splits
from sessrec_spark.protocols.importing import chains
from sessrec_spark.storage.files import Storage
from tests import helpers

SESSIONS = st.lists(st.lists(st.integers(1, 3), min_size=2, max_size=5), min_size=1, max_size=6)


def examples_of(sessions, order):
    step = -1 if order == "longest-first" else 1
    cuts = [(session, end) for session in sessions for end in range(1, len(session))[::step]]
    return [session[:end] for session, end in cuts], [session[end] for session, end in cuts]


def load(folder, content):
    (folder / "test.txt").write_bytes(content)
    return pickles.load_examples(Storage(), Storage().entry(str(folder / "test.txt")))


@given(SESSIONS, st.sampled_from(chains.ORDERS))
def test_sessions_are_rebuilt_from_their_examples(tmp_path, sessions, order):
    examples = load(tmp_path, pickle.dumps(examples_of(sessions, order)))

    assert chains.rebuild(examples, order)["items"].to_pylist() == sessions


def test_examples_that_do_not_chain_give_no_sessions(tmp_path):
    examples = load(tmp_path, pickle.dumps(([[3], [1, 2]], [5, 4])))

    assert [chains.rebuild(examples, order) for order in chains.ORDERS] == [None, None]


class Payload:
    def __reduce__(self):
        return os.getcwd, ()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps(([[Payload()]], [1])), "getcwd, which could run code"),
        (pickle.dumps(([[1]], [2]))[:-4], "refused"),
        (pickle.dumps([[1, 2], [3, 4]]), "not all_train_seq"),
        (pickle.dumps(([[1], [1, 0]], [2, 3])), "example 1: 0 is not an item number"),
        (pickle.dumps(([[10**5000]], [1])), "this int is not an item number"),
        (pickle.dumps(([["\ud800"]], [1])), "is not an item number"),
        (pickle.dumps(([[1.5]], [1])), "1.5 is not an item number"),
        (pickle.dumps(([[[1]]], [1])), "this list is not an item number"),
        (pickle.dumps({"train": []}), "holds a dict"),
        (b"\x80\x02]r\0\0\0\x04.", "beyond its own size"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_pickles_are_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, content)


def test_cares_pickles_keep_their_order(sessrec, tmp_path):
    for side, sessions in {"train": [[1, 2, 3]], "test": [[3, 1, 2], [2, 2]]}.items():
        prefixes, targets = examples_of(sessions, "shortest-first")
        content = prefixes, list(np.array(targets)), [[np.float64(7)]] * len(targets)
        (tmp_path / f"{side}.txt").write_bytes(pickle.dumps(content))
    files = ["--train", tmp_path / "train.txt", "--test", tmp_path / "test.txt"]

    sessrec("import", *files, "--out", tmp_path / "data")
    sessrec("export", tmp_path / "data", "--format=recbole", "--out", tmp_path / "box")

    assert [e["prefix"] for e in helpers.examples(tmp_path / "data")] == [[3], [3, 1], [2]]
    counts = helpers.manifest(tmp_path / "data")["counts"]
    assert (counts["train_clicks"], counts["train_examples"], counts["items"]) == (3, 2, 3)
    assert (tmp_path / "box/box.test.inter").read_text().splitlines() == [
        "session_id:token\titem_id_list:token_seq\titem_id:token",
        *("0\t3\t1", "1\t3 1\t2", "2\t2\t2"),
    ]


@pytest.fixture(scope="module")
def imported(sessrec, samples, tmp_path_factory):
    def run(folder):
        out = tmp_path_factory.mktemp("imported") / "data"
        files = [
            "--train",
            samples / folder / "train.txt.gz",
            "--test",
            samples / folder / "test.txt",
        ]
        return out, sessrec("import", *files, "--out", out).out

    return run


def test_a_fraction_cut_inside_a_session_comes_back_whole(sessrec, imported, samples, tmp_path):
    data, shown = imported("yoochoose/published-1_64")

    sessrec("export", data, "--format=srgnn", "--out", tmp_path)

    assert "the counts of the published split yoochoose1_64" in shown
    folder = samples / "yoochoose/published-1_64"
    train = gzip.decompress((folder / "train.txt.gz").read_bytes())
    for name, original in {
        "train.txt": train,
        "test.txt": (folder / "test.txt").read_bytes(),
    }.items():
        assert pickle.loads((tmp_path / name).read_bytes()) == pickle.loads(original)


@pytest.mark.parametrize(
    ("split", "digits", "measured"),
    [
        ("tmall", 4, {"pop": (0.0197, 0.0090), "spop": (0.4577, 0.2260)}),
        (
            "diginetica",
            6,
            {
                "markov": (0.339890, 0.127759),
                "sr": (0.403858, 0.141057),
                "ar": (0.433353, 0.144105),
                "itemknn": (0.364915, 0.116049),
                "ct": (0.347399, 0.128008),
            },
        ),
    ],
)
def test_baselines_give_the_measured_figures(sessrec, imported, tmp_path, split, digits, measured):
    data, shown = imported(f"{split}/published")

    sessrec("baseline", data, *(f"--model={name}" for name in measured), "--out", tmp_path)

    assert f"the counts of the published split {split} " in shown
    targets = [example["target"] for example in helpers.examples(data)]
    for name, figures in measured.items():
        values = helpers.loop_metrics(targets, helpers.lists(tmp_path / name), [20])
        assert (round(values["hr", 20], digits), round(values["mrr", 20], digits)) == figures


def test_info_gives_the_shares_of_repeated_and_unseen_targets(sessrec, shop):
    examples, seen = helpers.examples(shop), {c["item_id"] for c in helpers.clicks(shop, "train")}

    shown = sessrec("info", shop).out

    for count in (
        sum(e["target"] in e["prefix"] for e in examples),
        sum(e["target"] not in seen for e in examples),
    ):
        assert f"{count / len(examples):.1%} ({count})" in shown


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: (data / "manifest.json").unlink(), "incomplete"),
        (lambda data: next((data / "examples").glob("*.parquet")).unlink(), "is missing"),
        (
            lambda data: (data / "manifest.json").write_text(json.dumps({"format_version": 99})),
            "Upgrade",
        ),
    ],
)
def test_an_incomplete_or_newer_dataset_is_refused(sessrec, shop, tmp_path, damage, message):
    damage(copy := shutil.copytree(shop, tmp_path / "copy"))

    assert message in sessrec("info", copy, code=2).err


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (8_251_791, "yoochoose-test.dat, which"),
        (61_317, "a sample"),
        (34_154_697, "leave that file out"),
    ],
)
def test_other_counts_get_their_likely_cause(rows, cause):
    assert not published_splits()["rsc15"].agrees_with(Counts())
    assert cause in published_splits()["rsc15"].likely_cause(rows)

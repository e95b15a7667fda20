import json
import subprocess
import sys
from fractions import Fraction
from functools import cache

import numpy as np
import pytest

import sessrec_spark as sr
from sessrec_spark.engine import shipping
from sessrec_spark.models.baselines.popularity import Pop
from sessrec_spark.models.fitting import neighbour_index
from sessrec_spark.models.item_codes import CodedLists
from sessrec_spark.models.parameters import STATIC, choose
from tests import helpers
from tests.models import plain

NAMES = ["pop", "spop", "itemknn", "markov", "ar", "sr", "sknn", "vsknn", "stan", "ct", "vstan"]
NEAR = {"m": 25, "k": 8}


@pytest.fixture(scope="module")
def predicted(sessrec, shop, tmp_path_factory):
    """All models' lists, and those without the items already seen."""
    folder = tmp_path_factory.mktemp("baselines")
    options = ["--model=all", "--model=vstan", "--top=12", "--param=m=25", "--param=k=8"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sessrec_spark.models.replay.sharding.CLICKS_PER_TASK", 700)
        patch.setattr(neighbour_index, "_ALWAYS_COLLECTED", 0)
        sessrec("baseline", shop, *options, "--param=spop.top_n=5", "--out", folder / "all")
        sessrec("baseline", shop, *options, "--exclude-seen", "--out", folder / "unseen")
    return folder


@cache
def stored(dataset):
    train = list(helpers.sessions(dataset, "train").values())
    ends = {c["session_id"]: c["time"].timestamp() for c in helpers.clicks(dataset, "train")}
    times = {(c["session_id"], c["position"]): c["time"] for c in helpers.clicks(dataset, "test")}
    examples = helpers.examples(dataset)
    prefixes = [
        (e["prefix"], times[e["session_id"], e["position"] - 1].timestamp()) for e in examples
    ]
    return train, list(ends.values()), prefixes


@cache
def plain_scores(dataset, name, **changes):
    train, ends, prefixes = stored(dataset)

    def near(kind, **more):
        return plain.neighbours(train, ends, kind, **NEAR, **more, **changes)

    model = {
        "pop": lambda: plain.pop(train),
        "spop": lambda: plain.spop(train, top_n=5),
        "itemknn": lambda: plain.itemknn(train),
        "markov": lambda: plain.frozen(plain.Rules(1), train),
        "ar": lambda: plain.ar(train),
        "sr": lambda: plain.frozen(plain.Rules(**{"steps": 10} | changes), train),
        "sknn": lambda: near("jaccard"),
        "vstan": lambda: near("stan", idf=5, ipw=1.02),
        "ct": lambda: plain.frozen(plain.Tree(), train),
        "ease": lambda: plain.ease(train, **changes),
        "slist": lambda: plain.slist(train, ends, **changes),
    }.get(name, lambda: near(name))()
    return [model(prefix, now) for prefix, now in prefixes]


def expected_lists(dataset, name, exclude_seen=False, **changes):
    examples = zip(plain_scores(dataset, name, **changes), stored(dataset)[2], strict=True)
    return [
        plain.ranked({i: s for i, s in scores.items() if not (exclude_seen and i in prefix)}, 12)
        for scores, (prefix, _) in examples
    ]


def lists_of(frame):
    return [row["items"] for row in sorted(frame.collect())]


@pytest.mark.parametrize("name", NAMES)
def test_model_equals_plain_python(predicted, shop, name):
    assert helpers.lists(predicted / "all" / name) == expected_lists(shop, name)


@pytest.mark.parametrize("name", NAMES)
def test_seen_items_give_their_places_to_the_next_best(predicted, shop, name):
    expected = expected_lists(shop, name.replace("spop", "pop"), exclude_seen=True)

    assert helpers.lists(predicted / "unseen" / name) == expected


def test_each_folder_describes_its_model(predicted):
    assert json.loads((predicted / "unseen/sr/_model.json").read_text()) == {
        "model": "sr",
        "parameters": {"steps": 10, "weighting": "div"},
        "is_tuned": False,
        "exclude_seen": True,
        "top": 12,
    }


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("vsknn", {"idf": 2, "weighting": "quadratic", "weighting_score": "linear"}),
        ("vsknn", {"weighting": "log", "weighting_score": "same"}),
        ("vsknn", {"weighting": "linear", "weighting_score": "log"}),
        ("sr", {"weighting": "quadratic"}),
        ("sr", {"weighting": "linear", "steps": 5}),
        ("sr", {"weighting": "log", "steps": 30}),
    ],
)
def test_weightings_equal_plain_python(shop, name, changes):
    parameters = changes | (NEAR if name == "vsknn" else {})

    frame = sr.baseline(shop, name, parameters=parameters, top=12)

    assert lists_of(frame) == expected_lists(shop, name, **changes)


@pytest.mark.conformance
def test_several_models_give_frames_by_name_that_outlast_the_call(shop):
    dataset = sr.open_dataset(shop)

    frames = sr.baseline(
        dataset, ["sknn", "sr"], parameters=NEAR | {"sknn.similarity": "cosine"}, top=12
    )

    assert lists_of(frames["sknn"]) == expected_lists(shop, "cosine")
    assert lists_of(frames["sr"]) == expected_lists(shop, "sr")
    assert frames["sr"].first()["split_id"] == dataset.manifest.split_id


SLIST = {"l2": 3, "alpha": 0.3, "position_decay": 2, "prefix_decay": 1.5, "time_decay_days": 2}


@pytest.mark.parametrize("exclude_seen", [False, True])
@pytest.mark.parametrize(("name", "changes"), [("ease", {"l2": 7}), ("slist", SLIST)])
def test_linear_models_equal_plain_numpy(shop, name, changes, exclude_seen, monkeypatch):
    monkeypatch.setattr("sessrec_spark.models.fitting.regression._CELLS_AT_ONCE", 1000)

    frame = sr.baseline(shop, name, parameters=changes, top=12, exclude_seen=exclude_seen)

    assert lists_of(frame) == expected_lists(shop, name, exclude_seen, **changes)


def test_too_large_a_dense_matrix_is_refused_before_any_model_runs(sessrec, shop, tmp_path):
    options = ["--model=pop", "--model=ease", "--param=max_items=10"]

    error = sessrec("baseline", shop, *options, "--out", tmp_path / "lists", code=2).err

    items = len(plain.support(stored(shop)[0]))
    assert f"{items} x {items} items" in error
    assert f"--param max_items={items}" in error
    assert "Running" not in error


def test_a_model_is_one_class(shop, monkeypatch):
    class Last(Pop):
        name = "last"

        def fit(self, corpus):
            return lambda p: CodedLists(p.items[np.cumsum(p.sizes) - 1], np.ones_like(p.sizes))

    monkeypatch.setitem(STATIC, "last", Last)

    assert lists_of(sr.baseline(shop, "last")) == [prefix[-1:] for prefix, _ in stored(shop)[2]]


def test_kernels_compile_from_a_zip(tmp_path):
    code = "from sessrec_spark.models import shortlist as s; print(s._lead(3.0, 1.0), s.__file__)"
    archive = shipping.write_archive(tmp_path)
    command = [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(archive)!r}); {code}"]

    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert printed.startswith(f"2.0 {archive}")


def test_a_parameter_that_every_model_overrides_is_named():
    with pytest.warns(UserWarning, match=r'{"k": 100} has no effect.*{"vsknn.k": 500}'):
        models, _ = choose(["vsknn", "sr"], [], {"k": 100, "vsknn.k": 500, "sr.steps": 5})

    assert (models["vsknn"].k, models["sr"].steps) == (500, 5)


@pytest.mark.filterwarnings("error")
def test_a_parameter_that_one_model_still_takes_is_no_fault():
    models, _ = choose(["vsknn", "sknn"], [], {"k": 7, "vsknn": {"k": 500}})

    assert (models["vsknn"].k, models["sknn"].k) == (500, 7)


def test_the_plain_context_tree_gives_the_worked_example():
    scores = plain.frozen(plain.Tree(), [list("abc"), list("bd")])(list("ab"))

    assert [scores[item] for item in "abcd"] == [Fraction(n, 672) for n in (191, 227, 310, 254)]


def test_text_ids_and_no_leak_from_test(sessrec, tmp_path):
    sessions = {"s1": ("abc", 1), "s2": ("bd", 2), "B": ("abzz", 9)}
    lines = [
        f"{name},{item},{helpers.iso(day * helpers.DAY + at)}"
        for name, (items, day) in sessions.items()
        for at, item in enumerate(items)
    ]
    raw = helpers.write_lines(tmp_path / "log.csv", ["session_id,item_id,time", *lines])
    protocol = tmp_path / "own.toml"
    protocol.write_text('split = { by = "date", test_from = 2014-04-06, validation = false }')
    sessrec("prepare", raw, "--protocol", protocol, "--out", tmp_path / "data")

    models = ["--model=ct", "--model=pop", "--model=markov"]
    sessrec("baseline", tmp_path / "data", *models, "--out", tmp_path / "lists")

    assert helpers.lists(tmp_path / "lists/ct")[1] == list("cdba")  # 310, 254, 227, 191
    assert helpers.lists(tmp_path / "lists/pop") == [list("bacd")] * 3
    assert helpers.lists(tmp_path / "lists/markov") == [["b"], ["c", "d"], []]


def test_too_large_a_neighbour_index_is_refused(sessrec, shop, tmp_path, monkeypatch):
    monkeypatch.setattr(neighbour_index, "MAX_CLICKS", 100)

    refusal = sessrec("baseline", shop, "--model=sknn", "--out", tmp_path / "lists", code=2)

    assert "past the limit of 100" in refusal.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model=markof"], "did you mean 'markov'"),
        (["--model=sr", "--param=step=3"], "did you mean 'steps'"),
        (["--model=sknn", "--param=k=many"], "valid integer"),
        (["--model=sr", "--param=sknn.k=3"], "no chosen model is called 'sknn'"),
    ],
)
def test_wrong_models_and_parameters_are_named(sessrec_without_spark, arguments, message):
    assert message in sessrec_without_spark("baseline", "x", *arguments, "--out=y", code=2).err


def test_a_flag_that_gives_a_parameter_twice_says_which_is_used(sessrec, shop, tmp_path):
    options = ["--model=sr", "--param=steps=1", "--param=steps=5", "--out", tmp_path / "sr"]

    assert (
        "gives steps twice; the last value, 5, is used" in sessrec("baseline", shop, *options).err
    )
    assert json.loads((tmp_path / "sr/_model.json").read_text())["parameters"]["steps"] == 5

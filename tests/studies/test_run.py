import os
import re

import pytest

import sessrec_spark as sr
from sessrec_spark.datasets.synthetic import write_log
from sessrec_spark.storage.outputs import staged_output
from sessrec_spark.studies import reuse
from sessrec_spark.studies.run_steps import StepInput
from tests import helpers


def study(folder, dataset, *lines):
    start = [f'out = "{folder}/out"', "[[datasets]]", 'name = "shop"', f'path = "{dataset}"']
    return helpers.write_lines(folder / "run.toml", [*start, *lines])


def test_a_rewritten_input_is_seen_even_with_its_old_size_and_time(storage, tmp_path):
    file = helpers.write_lines(tmp_path / "lists", ["1"])
    before, stamp = reuse.key_of(storage, {}, [StepInput(str(file))]), file.stat()
    while file.stat().st_ctime_ns == stamp.st_ctime_ns:
        helpers.write_lines(file, ["2"])
        os.utime(file, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))

    assert reuse.key_of(storage, {}, [StepInput(str(file))]) != before
    assert reuse.key_of(storage, {}, [StepInput("table:lists")]) is None


def test_a_run_replaces_only_what_a_run_wrote_even_if_it_was_killed(storage, tmp_path):
    def write(name):
        with staged_output(storage, str(tmp_path / name), "report", overwrite=True) as stage:
            storage.write_text(f"{stage}/file", "")

    def make(name, step):
        return reuse.make(storage, "Step", str(tmp_path / name), "key", lambda: step(name))

    def killed(name):
        write(name)
        raise KeyboardInterrupt

    write("theirs")
    with pytest.raises(sr.InputError, match="no run wrote it"):
        make("theirs", write)
    with pytest.raises(KeyboardInterrupt):
        make("ours", killed)
    assert [make("ours", write), make("ours", write)] == ["ran", "reused"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ours", "theirs"]


def test_a_folder_of_several_models_cannot_slip_past_a_gate(sessrec, shop, tmp_path):
    sessrec("baseline", shop, "--model=pop", "--model=spop", "--out", tmp_path / "both")
    mine = f'predictions = [{{name = "mine", path = "{tmp_path}/both"}}]'
    file = study(tmp_path, shop, mine, "[[gates]]", 'model = "mine"', "at_least = 0.999")

    assert "mine holds several models" in sessrec("run", file, code=2).err


def test_run_returns_what_the_functions_give(shop, tmp_path):
    models = 'baselines = "sr"', 'adaptive = "markov"', 'updates = ["session"]'
    lists = {
        "sr": sr.baseline(shop, "sr", parameters={"steps": 2}),
        "markov-session": sr.adaptive(shop, "markov", update="session"),
    }

    report = sr.run(study(tmp_path, shop, *models, 'parameters = { "sr.steps" = 2 }'))

    assert report.metrics.equals(sr.evaluate(shop, lists, name="shop").metrics)
    assert report.metrics.equals(sr.open_report(tmp_path / "out/report").metrics)


def test_demo(sessrec, tmp_path):
    outcome = sessrec("demo", "--out", tmp_path)

    hit_rates = sr.open_report(tmp_path / "report").metrics.query("metric == 'hr' and k == 20")
    assert "synthetic" in outcome.out
    assert hit_rates.sort_values("value")["model"].tolist() == ["pop", "markov", "spop"]


def test_tuning_goes_on_is_reused_and_starts_anew_on_another_seed(sessrec, tmp_path):
    write_log(raw := tmp_path / "log.dat", sessions=1500, items=100, days=5)
    dataset = sr.prepare(raw, "rsc15", out=tmp_path / "data").path

    def run(*lines):
        file = study(
            tmp_path, dataset, 'tuned = "sr"', *lines, "[report]", 'names = {sr-tuned = "Rules"}'
        )
        return sessrec("run", file).err

    assert "Trial 2 of 2" in run("trials = 2")
    assert "Tune sr on shop: reused" in run("trials = 2")
    assert re.findall(r"Trial \d", run("trials = 3")) == ["Trial 3"]
    assert "Trial 1" in run("trials = 1", "seed = 1")
    assert sr.open_report(tmp_path / "out/report").content.diagnostics[0].is_tuned
    assert "Rules" in (tmp_path / "out/report/report.tex").read_text()

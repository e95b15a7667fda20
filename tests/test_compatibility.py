"""What release 304c0bd offered still works. It wrote first_release/ from a synthetic log:

sessrec prepare clicks.dat --protocol rsc15 --out dataset
sessrec baseline dataset --model markov --model pop --out predictions
sessrec evaluate dataset --predictions predictions/markov --predictions predictions/pop --out report
"""

import inspect
import json

import pandas as pd
import pytest
import typer

import sessrec_spark as sr
from sessrec_spark.api import shared_options
from sessrec_spark.cli.app import app
from sessrec_spark.evaluation.options import Evaluation
from sessrec_spark.models.model import Replay
from tests import helpers
from tests.conftest import FIRST_RELEASE

INTERFACE = json.loads((FIRST_RELEASE / "interface.json").read_text())


@pytest.mark.parametrize(("command", "flags"), INTERFACE["flags"].items())
def test_every_flag_is_still_there(command, flags):
    parameters = typer.main.get_command(app).commands[command].params

    assert set(flags) <= {flag for parameter in parameters for flag in parameter.opts}


def test_every_flag_has_help():
    commands = typer.main.get_command(app).commands.values()
    flags = [one for command in commands for one in command.params if one.opts[0].startswith("--")]

    assert [flag.opts for flag in flags if not (flag.help or "").partition("[")[0].strip()] == []


def test_every_public_function_takes_the_calls_that_it_took():
    assert set(INTERFACE["names"]) <= set(sr.__all__)
    for name, before in INTERFACE["signatures"].items():
        now = [
            [one.name, one.kind.name, None if one.default is one.empty else repr(one.default)]
            for one in inspect.signature(getattr(sr, name)).parameters.values()
        ]
        positional = [one for one in before if one[1] != "KEYWORD_ONLY"]
        assert now[: len(positional)] == positional
        assert all(one in now for one in before)
        added = [one for one in now if one not in before and one[1] != "VAR_KEYWORD"]
        assert all(default is not None for *_, default in added)


@pytest.mark.parametrize(
    ("function", "kinds"),
    [
        ("prepare", [shared_options.PrepareOptions]),
        ("baseline", [shared_options.ListOptions, shared_options.BaselineOptions]),
        ("adaptive", [shared_options.ListOptions, Replay]),
        ("tune", [shared_options.TuneOptions]),
        ("evaluate", [Evaluation]),
    ],
)
def test_a_function_has_each_declared_option_with_its_default(function, kinds):
    parameters = inspect.signature(getattr(sr, function)).parameters

    for kind in (*kinds, shared_options.EngineOptions):
        for name, field in kind.model_fields.items():
            assert parameters["ks" if name == "k" else name].default == field.default


def test_its_dataset_opens_with_the_same_counts_and_rows(sessrec):
    dataset = sr.open_dataset(FIRST_RELEASE / "dataset")

    assert (
        helpers.manifest(FIRST_RELEASE / "dataset")["counts"].items()
        <= dict(dataset.counts).items()
    )
    assert dataset.examples.count() == dataset.counts.test_examples == 67
    assert dataset.validation.train.count() == dataset.validation.counts.train_clicks
    assert "dde21fb9ee18bb73" in sessrec("info", FIRST_RELEASE / "dataset").out


def assert_holds_the_first_report(folder, file):
    """Every old row and column, the columns in their places, and the figures to 1e-12."""
    old, new = (pd.read_csv(report / file) for report in (FIRST_RELEASE / "report", folder))
    assert list(new.columns[: len(old.columns)]) == list(old.columns)
    keys = [name for name in old.columns if name == "k" or old[name].dtype == object]
    for bound in {"ci_low", "ci_high"}.intersection(old.columns if "value" in old else []):
        old[bound], new[bound] = old[bound].clip(0, 1), new[bound].clip(0, 1)  # they passed 0 and 1
    found = old[keys].merge(new, how="left", on=keys)[old.columns]
    pd.testing.assert_frame_equal(found, old, check_dtype=False, rtol=0, atol=1e-12)


@pytest.mark.parametrize("command", ["evaluate", "report"])
def test_its_predictions_and_its_report_give_the_same_figures(sessrec, tmp_path, command):
    inputs = [FIRST_RELEASE / "dataset", "--predictions", FIRST_RELEASE / "predictions"]

    sessrec(
        command, *inputs if command == "evaluate" else [FIRST_RELEASE / "report"], "--out", tmp_path
    )

    for file in ("metrics.csv", "segments.csv", "comparisons.csv"):
        assert_holds_the_first_report(tmp_path, file)


def test_its_report_opens_from_python():
    metrics = sr.open_report(FIRST_RELEASE / "report").metrics.query("model == 'markov'")

    found = {(row.metric, row.k): row.value for row in metrics.itertuples()}
    assert helpers.metric_values(FIRST_RELEASE / "report", "markov").items() <= found.items()

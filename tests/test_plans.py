"""What the main paths ask of Spark: counted, never timed."""

import re
from pathlib import Path

import pytest

from tests import helpers
from tests.conftest import CHECKOUT


@pytest.fixture
def plans(spark):
    """The physical plan of each query that a function starts, as it was before Spark adapted it."""
    store = spark._jsparkSession.sharedState().statusStore()

    def executions():
        spark._jsc.sc().listenerBus().waitUntilEmpty()
        listed = store.executionsList()
        return [listed.apply(at) for at in range(max(listed.size() - 40, 0), listed.size())]

    def of(action):
        last = max((one.executionId() for one in executions()), default=-1)
        action()
        return [one.physicalPlanDescription() for one in executions() if one.executionId() > last]

    return of


def count(node, found):
    return sum(len(re.findall(rf"^\(\d+\) {node}\b", plan, re.MULTILINE)) for plan in found)


def scans_of(path, found):
    return sum(len(re.findall(rf"Location: .*/{path}\b", plan)) for plan in found)


@pytest.fixture(autouse=True)
def _plain_plans(configure):
    configure({"spark.sql.adaptive.enabled": "false", "spark.sql.maxMetadataStringLength": 1000})


def test_evaluate_reads_each_input_once_with_one_pandas_udf_per_model(sessrec, plans, tmp_path):
    helpers.write_parquet(tmp_path / "truth", example_id=[0, 1], target=[5, 6])
    helpers.write_parquet(tmp_path / "first", example_id=[0, 1], items=[[5], [5]])
    helpers.write_parquet(tmp_path / "second", example_id=[0, 1], items=[[6], [5]])
    models = [f"--predictions={tmp_path / name}" for name in ("first", "second")]

    found = plans(lambda: sessrec("evaluate", tmp_path / "truth", *models, "--out", tmp_path / "r"))

    assert [scans_of(name, found) for name in ("truth", "first", "second")] == [1, 1, 1]
    assert len(found) <= 9
    assert count("Exchange", found) <= 11
    assert count("ArrowEvalPython", found) == len(models)
    assert count("(BatchEvalPython|Window)", found) == 0


def test_prepare_needs_no_window_and_no_row_udf(sessrec, plans, shop, tmp_path):
    raw = shop.with_name("log.dat")
    options = ["--protocol=rsc15", "--set=split.validation=false"]

    found = plans(lambda: sessrec("prepare", raw, *options, "--out", tmp_path / "out"))

    assert 0 < len(found) <= 14
    assert count("(BatchEvalPython|Window|SortMergeJoin)", found) == 0


def test_every_window_has_a_partition_key_and_no_udf_goes_row_by_row():
    source = "\n".join(map(Path.read_text, (CHECKOUT / "sessrec_spark").rglob("*.py")))

    assert set(re.findall(r"Window\.(\w+)\(", source)) == {"partitionBy"}
    assert not re.search(r"partitionBy\(\)|\bF\.udf\b|\.rdd\b", source)

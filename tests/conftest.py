"""One session for the whole suite, the command line inside it, and the real samples.

It runs on Sail. SESSREC_ENGINE=spark runs it on Spark's local mode, SPARK_REMOTE on that server.
SESSREC_TEST_SUBMIT replaces spark-submit's `--master local[2]`, to run it on a cluster.
"""

import io
import os
import random
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from sessrec_spark.cli import main
from sessrec_spark.engine.session import running
from sessrec_spark.storage.files import Storage
from tests import helpers

CHECKOUT = Path(__file__).parent.parent
FIRST_RELEASE = CHECKOUT / "tests/first_release"  # what it wrote from a synthetic log
SAMPLES = Path(os.environ.get("SESSREC_SAMPLES", CHECKOUT.parent / "shared" / "data"))
ENGINE = os.environ.setdefault("SESSREC_ENGINE", "auto" if "SPARK_REMOTE" in os.environ else "sail")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--conformance", action="store_true", help="Only what Spark runs by default.")
    parser.addoption("--slow", action="store_true", help="Also the tests that take many minutes.")


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        if item.get_closest_marker("slow") and not config.getoption("slow"):
            return False
        if item.get_closest_marker("spark"):  # it needs Java's own session
            return ENGINE == "spark"
        return item.get_closest_marker("conformance") or not config.getoption("conformance")

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"A skipped test fails in CI. {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def samples():
    if not SAMPLES.is_dir():
        pytest.skip(f"The real samples may not be redistributed, and are not at {SAMPLES}")
    return SAMPLES


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        ansi = os.environ.get("SESSREC_TEST_ANSI", "true")
        patch.setenv(
            "PYSPARK_SUBMIT_ARGS",
            f"{os.environ.get('SESSREC_TEST_SUBMIT', '--master local[2]')} --driver-memory 3g "
            # Tiny jobs never repay the optimising compiler, nor large buffers.
            "--driver-java-options '-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m' "
            "--conf spark.broadcast.blockSize=128k --conf spark.buffer.pageSize=1m "
            "--conf spark.sql.codegen.cache.maxEntries=3000 --conf spark.sql.ui.explainMode=simple "
            f"--conf spark.sql.shuffle.partitions=2 --conf spark.sql.ansi.enabled={ansi} "
            f"--conf spark.sql.warehouse.dir={tmp_path_factory.mktemp('warehouse')} pyspark-shell",
        )
        with running() as engine:
            return engine.spark


@pytest.fixture
def engine(spark):
    with running() as engine:
        yield engine


@pytest.fixture(scope="session")
def storage():
    return Storage()


@dataclass(frozen=True)
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture(scope="session")
def sessrec_without_spark():
    """Run a command in this process, and check its exit code."""

    def run(*arguments, code=0):
        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        assert stop.value.code == code, err.getvalue()
        return Outcome(stop.value.code, out.getvalue(), err.getvalue())

    return run


@pytest.fixture(scope="session")
def sessrec(spark, sessrec_without_spark):
    """The same, on the shared Spark session."""
    return sessrec_without_spark


@pytest.fixture
def configure(spark):
    """Change Spark's settings for one test."""
    before = {}

    def change(settings):
        for key, value in settings.items():
            before.setdefault(key, spark.conf.get(key, None))
            spark.conf.set(key, str(value))

    yield change
    for key, value in before.items():
        spark.conf.unset(key) if value is None else spark.conf.set(key, value)


@pytest.fixture(scope="session")
def first_week(sessrec, samples, tmp_path_factory):
    """The first-week sample under `rsc15`."""
    out = tmp_path_factory.mktemp("first-week") / "rsc15"
    raw = samples / "yoochoose/first-week-rebuilt/yoochoose-clicks.dat.gz"
    sessrec("prepare", raw, "--protocol", "rsc15", "--out", out)
    return out


@pytest.fixture(scope="session")
def shop(sessrec, tmp_path_factory):
    """A small seeded dataset with two test days, interleaved sessions and unseen test items."""
    folder, rng, clicks = tmp_path_factory.mktemp("shop"), random.Random(1), []
    for session in range(600):
        time, item = rng.randrange(6 * 24) * 3600, rng.randrange(60)
        for _ in range(rng.choice([2, 2, 3, 4, 6, 9])):
            time += rng.choice([0, 600, 1800])
            item = (item + rng.choice([0, 1, 1, 2, 5, 17])) % 60
            is_new = time > 5.5 * helpers.DAY and rng.random() < 0.1
            clicks.append((session, time, 100 + 7 * item + is_new))
    raw = helpers.write_lines(folder / "log.dat", helpers.yoochoose_lines(clicks))
    changes = ["unseen_items=keep", "validation=false", "test_days=2"]
    options = [f"--set=split.{change}" for change in changes] + ["--set=filter.min_item_clicks=1"]
    sessrec("prepare", raw, "--protocol", "rsc15", *options, "--out", folder / "shop")
    return folder / "shop"

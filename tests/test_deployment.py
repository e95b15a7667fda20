"""The product outside this process: on a standalone cluster, and against Spark Connect."""

import json
import os
import socket
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import psutil
import pyspark
import pytest

from examples.shop import write_shop
from tests.conftest import CHECKOUT

SUBMIT = Path(pyspark.__path__[0], "bin", "spark-submit")
QUICK_JAVA = "-XX:TieredStopAtLevel=1"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def environment(**more):
    own = {
        k: v for k, v in os.environ.items() if not k.startswith(("PYSPARK", "SPARK", "PYTHONPATH"))
    }
    path = f"{Path(sys.executable).parent}{os.pathsep}{own['PATH']}"
    return own | {"PATH": path, "SPARK_LOCAL_IP": "127.0.0.1"} | more


def wait_for(condition, process):
    while not (found := condition()):
        assert process.poll() is None, "it ended too early"
        time.sleep(0.05)
    return found


def executors_of(worker):
    alive = (child for child in worker.children() if child.status() != psutil.STATUS_ZOMBIE)
    return [child for child in alive if "--executor-id" in child.cmdline()]


@pytest.fixture
def cluster(tmp_path):
    script, home = CHECKOUT / "scripts/cluster.sh", tmp_path / "cluster"
    settings = environment(PORT=str(free_port()), SPARK_DAEMON_JAVA_OPTS=QUICK_JAVA)
    master = subprocess.check_output([script, "start", home], env=settings, text=True).strip()
    yield master, [psutil.Process(int(pid)) for pid in (home / "pids").read_text().split()]
    subprocess.run([script, "stop", home], check=True)


@pytest.fixture
def foreign_python(tmp_path):
    """A Python that has our dependencies, but cannot import the checkout."""
    python = tmp_path / "python"
    libraries = Path(pyspark.__path__[0]).parent
    python.write_text(
        f'#!/bin/sh\nPYTHONPATH=$PYTHONPATH:{libraries} exec {sys.executable} -S "$@"\n'
    )
    python.chmod(0o755)
    probe = subprocess.run(
        [python, "-c", "import sessrec_spark"], cwd=tmp_path, env=environment(), capture_output=True
    )
    assert b"ModuleNotFoundError" in probe.stderr
    return str(python)


def test_the_nightly_run_survives_a_lost_executor_and_equals_local_mode(
    sessrec, cluster, foreign_python, tmp_path
):
    master, daemons = cluster
    for name in ("local", "remote"):
        write_shop(tmp_path / name, "2026-03-10")
    with zipfile.ZipFile(tmp_path / "package.zip", "w") as archive:
        for file in (CHECKOUT / "sessrec_spark").rglob("*"):
            archive.write(file, file.relative_to(CHECKOUT))
    nightly, root = [CHECKOUT / "conf/nightly.toml", "--date=2026-03-10"], "viewfs://test/shop"
    settings = {
        "spark.hadoop.fs.viewfs.mounttable.test.link./shop": (tmp_path / "remote").as_uri(),
        "spark.executor.extraJavaOptions": QUICK_JAVA,
        "spark.driver.extraJavaOptions": QUICK_JAVA,
    }
    command = [SUBMIT, "--master", master, "--py-files", "package.zip"]
    command += [part for pair in settings.items() for part in ("--conf", "=".join(pair))]
    command += [CHECKOUT / "jobs/run.py", *nightly, f"--var=root={root}", f"--status={root}/s.json"]

    with (tmp_path / "log").open("w") as log:
        job = subprocess.Popen(
            command,
            cwd=tmp_path,
            stdout=log,
            stderr=log,
            env=environment(PYSPARK_PYTHON=foreign_python),
        )
        try:
            wait_for(
                lambda: list((tmp_path / "remote/runs").glob("*/shop/.dataset*/new*/train")), job
            )
            wait_for(lambda: executors_of(daemons[1]), job)[0].kill()
            sessrec("run", *nightly, f"--var=root={tmp_path}/local")
            assert job.wait() == 0, (tmp_path / "log").read_text()[-3000:]
        finally:
            job.kill()

    local, remote = (
        tmp_path / n / "runs/2026-03-10/report/metrics.csv" for n in ("local", "remote")
    )
    assert remote.read_text() == local.read_text()
    assert json.loads((tmp_path / "remote/s.json").read_text())["status"] == "ok"
    assert "Lost executor" in (tmp_path / "log").read_text()


def test_the_library_works_on_a_connect_server_that_lacks_it(foreign_python, tmp_path):
    if pyspark.__version__.startswith("3."):
        pytest.skip("PySpark ships a Connect server only from 4.0")
    port = free_port()
    binding = [
        f"spark.connect.grpc.binding.{pair}" for pair in ("address=127.0.0.1", f"port={port}")
    ]
    settings = [*binding, "spark.ui.enabled=false", "spark.sql.shuffle.partitions=2"]
    command = [SUBMIT, "--class=org.apache.spark.sql.connect.service.SparkConnectServer"]
    command += ["--master=local[2]", f"--driver-java-options={QUICK_JAVA}"]
    command += [f"--conf={setting}" for setting in settings]
    server = subprocess.Popen(
        command,
        cwd=tmp_path,
        env=environment(PYSPARK_PYTHON=foreign_python),
        stderr=subprocess.DEVNULL,
    )

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_for(is_listening, server)
        tests = subprocess.run(
            [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/test_api.py"],
            cwd=CHECKOUT,
            env=environment(SESSREC_TEST_REMOTE=f"sc://127.0.0.1:{port}"),
            capture_output=True,
            text=True,
        )
    finally:
        server.terminate()
        server.wait()

    assert tests.returncode == 0, tests.stdout[-3000:]

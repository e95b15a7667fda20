"""Inputs and outputs on a real S3 server, which scripts/s3.sh starts on loopback."""

import os
import random
import shutil
import socket
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from pyarrow import fs

import sessrec_spark as sr
from sessrec_spark.storage.files import Storage
from tests import helpers
from tests.storage.test_outputs import kill_a_writer, write

SCRIPT = Path(__file__).parents[2] / "scripts/s3.sh"
SECRET = "sessrec-test"


def free_ports(count):
    while True:
        first = random.randrange(10_000, 30_000)
        with suppress(OSError), ExitStack() as sockets:
            for port in range(first, first + count):
                sockets.enter_context(socket.create_server(("127.0.0.1", port)))
            return first


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not shutil.which("micromamba"):
        pytest.skip("scripts/s3.sh installs its server with micromamba")
    subprocess.run([SCRIPT, "install"], check=True)
    port = free_ports(8)
    endpoint = f"http://127.0.0.1:{port}"
    variables = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": SECRET,
        "AWS_SECRET_ACCESS_KEY": SECRET,
    }
    command = [SCRIPT, tmp_path_factory.mktemp("s3"), str(port)]
    with pytest.MonkeyPatch.context() as patch, ExitStack() as cleanup:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in variables.items():
            patch.setenv(name, value)
        process = cleanup.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        cleanup.callback(process.kill)
        store = fs.S3FileSystem(
            endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True
        )
        deadline = time.monotonic() + 120
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):
                store.create_dir("tests")
                Storage().write_text("s3://tests/ready", "yes")
                break
            time.sleep(0.2)
        yield store


@pytest.fixture
def folder(server):
    return f"s3://tests/{uuid.uuid4().hex}"


def content(out, storage=None):
    return [(storage or Storage()).read_bytes(f"{out}/{name}").decode() for name in "ab"]


def names(folder):
    """What holds a file. This server lists an emptied folder for a while."""
    files = Storage().for_writer().walk(folder, hidden=True)
    return sorted({file.path.removeprefix(folder).split("/")[1] for file in files})


@pytest.mark.parametrize(
    ("call", "pattern", "left"),
    [("write_text", "commit$", "old"), ("copy", "/b$", "new"), ("delete", "commit$", "new")],
)
def test_after_a_kill_a_reader_sees_one_whole_version(folder, call, pattern, left):
    write(Storage(), out := f"{folder}/out", "old")

    kill_a_writer(out, call, pattern)
    assert content(out) == [left, left]
    with pytest.raises(sr.InputError, match="already exists"):
        write(Storage(), out, "next", overwrite=False)

    assert content(out, Storage().for_writer()) == [left, left]
    assert names(folder) == ["out"]


def test_writers_at_one_output_never_mix(folder):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda text: write(Storage(), f"{folder}/out", text), "xyz"))

    assert len(set(content(f"{folder}/out"))) == 1
    assert names(folder) == ["out"]


def test_a_log_becomes_a_dataset_on_s3(engine, folder, tmp_path):
    if engine.name != "sail":
        pytest.skip("Other engines' workers were started before the server's variables were set")
    clicks = [(s, s * 3600 + n, (s + n) % 5) for s in range(96) for n in range(3)]
    local = helpers.write_lines(tmp_path / "log", helpers.yoochoose_lines(clicks))
    Storage().upload(local, f"{folder}/logs/date=2014-04-01/part")
    expected = sr.prepare(local, "rsc15", out=tmp_path / "data")

    for _ in range(2):
        dataset = sr.prepare(f"{folder}/logs/*", "rsc15", out=f"{folder}/data", overwrite=True)
        assert dataset.examples.count() == expected.examples.count() > 0

    assert dataset.manifest.split_id == expected.manifest.split_id
    assert SECRET.encode() not in Storage().read_bytes(f"{folder}/data/manifest.json")


def test_credentials_in_a_path_are_not_repeated(folder):
    with pytest.raises(sr.InputError, match="AWS_ACCESS_KEY_ID") as refusal:
        Storage().entry(folder.replace("//", f"//{SECRET}:{SECRET}@"))

    assert SECRET not in str(refusal.value)

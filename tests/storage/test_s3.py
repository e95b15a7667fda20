"""Inputs and outputs on a real S3 server, which scripts/s3.sh starts on loopback."""

import os
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyarrow import fs

import sessrec_spark as sr
from sessrec_spark.storage import commits, s3
from sessrec_spark.storage.commit_files import committed_path
from sessrec_spark.storage.files import Storage
from tests import helpers
from tests.servers import SECRET, s3_server
from tests.storage.test_outputs import kill_a_writer, write


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as store:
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


def test_a_file_too_large_for_one_copy_request_is_sent_in_parts(folder, monkeypatch):
    class Refusing(fs.S3FileSystem):
        def copy_file(self, source, target):
            assert self.get_file_info(source).size <= s3.LARGEST_COPY, "S3 would refuse it"
            super().copy_file(source, target)

    store = Refusing(endpoint_override=os.environ["AWS_ENDPOINT_URL"], region="us-east-1")
    monkeypatch.setattr(s3, "_connect", lambda *_: store)
    monkeypatch.setattr(s3, "LARGEST_COPY", 2**20)
    write(Storage(), out := f"{folder}/out", "old")

    write(Storage(), out, large := "new" * 2**22)

    assert content(out, Storage().for_writer()) == [large, large]


def test_a_commit_file_that_cannot_be_read_is_not_taken_for_none():
    class Failing:
        def __init__(self, error):
            self.error = error

        def open_input_file(self, path):
            raise self.error

    for number, denial in enumerate(["ACCESS_DENIED", "403 Forbidden", "is not authorized"]):
        assert committed_path(Failing(OSError(denial)), f"{number}/out/a") == f"{number}/out/a"
    with pytest.raises(OSError, match="SLOW_DOWN"):
        committed_path(Failing(OSError("SLOW_DOWN")), "other/out/a")


def test_the_region_may_stand_in_aws_s_own_file(server, tmp_path):
    file = helpers.write_lines(tmp_path / "config", ["[default]", "region = eu-north-1"])
    variables = {name: value for name, value in os.environ.items() if name != "AWS_REGION"}
    code = "from sessrec_spark.storage import s3; print(s3.bucket_of('s3://tests')[0].region)"

    region = subprocess.check_output(
        [sys.executable, "-c", code], env=variables | {"AWS_CONFIG_FILE": str(file)}, text=True
    )

    assert region.strip() == "eu-north-1"


def test_a_doubled_slash_in_a_path_counts_as_one(server):
    assert Storage().read_bytes("s3://tests//ready") == b"yes"


def test_a_writer_keeps_its_turn_through_a_long_copy(folder, monkeypatch):
    copy, renewals = Storage.copy, []

    def slow_copy(storage, source, target):
        before = len(renewals)
        time.sleep(0.5)
        assert len(renewals) > before
        copy(storage, source, target)

    monkeypatch.setattr(commits, "LOCK_EXPIRES_MS", 250)
    monkeypatch.setattr(commits.Turn, "_renew", lambda turn: renewals.append(turn))
    monkeypatch.setattr(Storage, "copy", slow_copy)

    write(Storage(), f"{folder}/out", "new")

    assert content(f"{folder}/out") == ["new", "new"]

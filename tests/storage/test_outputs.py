"""An output is whole or absent, whatever happens to the job that writes it."""

import os
import signal
import subprocess
import sys

import pytest

from sessrec_spark import InputError
from sessrec_spark.storage.files import Storage
from sessrec_spark.storage.outputs import read_receipt, recover, staged_output, stamp

KILLED_WRITE = """
import os, re, signal, sys
from sessrec_spark.storage.files import Storage
from sessrec_spark.storage.outputs import staged_output

out, doomed_call, pattern = sys.argv[1:]
real = getattr(Storage, doomed_call)

def doomed(storage, path, *others):
    if re.search(pattern, path):
        os.kill(os.getpid(), signal.SIGKILL)
    return real(storage, path, *others)

with staged_output(Storage(), out, "report", overwrite=True) as stage:
    setattr(Storage, doomed_call, doomed)
    for name in "ab":
        Storage().write_text(f"{stage}/{name}", "new")
"""


@pytest.fixture(params=["local", pytest.param("hadoop", marks=pytest.mark.spark)])
def any_storage(request, monkeypatch):
    if request.param == "local":
        return Storage()
    storage = request.getfixturevalue("engine").storage
    monkeypatch.setattr(Storage, "is_direct", lambda self, _: self._hadoop is None)
    return storage


def kill_a_writer(out, call, pattern):
    """Just before the first such call of `Storage` on a path that matches."""
    command = [sys.executable, "-c", KILLED_WRITE, out, call, pattern]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL


def write(storage, out, text, overwrite=True, meanwhile=lambda: None):
    with staged_output(storage, str(out), "report", overwrite=overwrite) as stage:
        storage.write_text(f"{stage}/a", text)
        meanwhile()
        storage.write_text(f"{stage}/b", text)


def content(out):
    return [(out / name).read_text() for name in "ab"]


@pytest.mark.parametrize(
    ("call", "pattern", "left"),
    [("write_text", "/b$", "old"), ("rename", "/new-", "old"), ("delete", "partial", "new")],
)
def test_a_kill_at_any_step_leaves_one_whole_version(tmp_path, call, pattern, left):
    out = tmp_path / "out"
    write(Storage(), out, "old")

    kill_a_writer(out, call, pattern)
    recover(Storage(), str(out))

    assert content(out) == [left, left]
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]


def test_a_failure_leaves_the_earlier_output(any_storage, tmp_path):
    write(any_storage, tmp_path / "out", "old")

    with pytest.raises(ZeroDivisionError):
        write(any_storage, tmp_path / "out", "new", meanwhile=lambda: 1 / 0)

    assert content(tmp_path / "out") == ["old", "old"]
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]


def test_of_two_jobs_at_one_output_the_later_is_refused(any_storage, tmp_path):
    out = tmp_path / "out"

    with pytest.raises(InputError, match="already exists"):
        write(any_storage, out, "slow", False, meanwhile=lambda: write(any_storage, out, "fast"))

    assert content(out) == ["fast", "fast"]


@pytest.mark.parametrize("name", ["notes", ".git/HEAD", "validation/mine"])
def test_overwrite_spares_what_others_wrote(any_storage, tmp_path, name):
    with staged_output(any_storage, str(tmp_path / "ours"), "report", overwrite=False) as stage:
        any_storage.write_text(f"{stage}/validation/a", "old")
    Storage().write_text(str(tmp_path / "ours" / name), "mine")

    with pytest.raises(InputError, match=f"would delete {name},"):
        write(any_storage, tmp_path / "ours", "new")
    with pytest.raises(InputError, match="not a report folder that sessrec wrote"):
        write(any_storage, tmp_path, "new")


def test_an_unwritable_output_is_refused_before_any_work(any_storage, tmp_path):
    (tmp_path / "file").write_text("")

    with pytest.raises(InputError, match="cannot write there"):
        write(any_storage, tmp_path / "file/out", "new", meanwhile=pytest.fail)


def test_another_machine_s_work_is_abandoned_only_once_its_files_are_old(tmp_path):
    work = tmp_path / ".out.partial-elsewher-1-00000000"
    Storage().write_text(str(part := work / "new/examples/part"), "")
    os.utime(work, (0, 0))

    recover(Storage(), str(tmp_path / "out"))
    assert part.exists()
    os.utime(part, (0, 0))
    recover(Storage(), str(tmp_path / "out"))
    assert not work.exists()


def test_a_receipt_that_a_killed_run_left_as_a_draft_is_put_in_place(storage, tmp_path):
    write(storage, out := str(tmp_path / "out"), "old")
    (tmp_path / "out/.sessrec.json").rename(tmp_path / "out/.sessrec.json.draft")

    recover(storage, out)

    assert read_receipt(storage, out).kind == "report"


def test_a_stamped_output_can_still_be_replaced(storage, tmp_path):
    write(storage, out := str(tmp_path / "out"), "old")

    stamp(storage, out, "key")
    assert read_receipt(storage, out).key == "key"
    write(storage, out, "new")
    assert read_receipt(storage, out).key is None

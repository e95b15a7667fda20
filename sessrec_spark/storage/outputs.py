"""Outputs that are whole or absent: each is built beside its place, then swapped in."""

import hashlib
import json
import os
import re
import socket
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Literal

import psutil

from sessrec_spark.errors import InputError
from sessrec_spark.storage.filesystem import Entry, Storage, join, name_of

OutputKind = Literal["dataset", "predictions", "report", "export", "history", "demo"]

# Lists what we wrote. Its dot hides it from Spark, pandas and DuckDB.
RECEIPT = ".sessrec.json"
_BY_PRODUCT = re.compile(rf"{re.escape(RECEIPT)}|\..+\.crc|\.DS_Store")
ABANDONED_AFTER_SECONDS = 7 * 86_400
_HOST = hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]


@dataclass(frozen=True)
class Stage:
    path: str  # what is written here becomes the output
    scratch: str  # what is written here is deleted at the end


@dataclass(frozen=True)
class Receipt:
    kind: OutputKind
    files: dict[str, int]
    key: str | None = None  # a digest of all that the output depends on, if a run file made it


@contextmanager
def staged_output(
    storage: Storage,
    out: str,
    kind: OutputKind,
    *,
    overwrite: bool,
    inputs: Iterable[str] = (),
    key: str | None = None,
) -> Iterator[Stage]:
    """Yield a folder to fill, which replaces `out` only if the block succeeds."""
    target = storage.absolute(out)
    for source in inputs:
        if f"{storage.absolute(source)}/".startswith(f"{target}/"):
            raise InputError(f"it holds the input {source}", "Choose another --out", out)
    recover(storage, out)
    _require_replaceable(storage, out, kind, overwrite)
    run = f"{_HOST}-{os.getpid()}-{uuid.uuid4().hex[:8]}"
    work = _work_prefix(target) + run
    stage = Stage(join(work, f"new-{run}"), join(work, "scratch"))
    try:
        storage.make_folder(stage.path)
    except OSError as error:
        remedy = "Choose an --out whose parent is a folder that you may write to"
        raise InputError(f"cannot write there: {error.strerror}", remedy, out) from error
    try:
        yield stage
        receipt = {"kind": kind, "key": key, "files": file_sizes(storage, stage.path)}
        storage.write_text(join(stage.path, RECEIPT), json.dumps(receipt))
        _require_replaceable(storage, out, kind, overwrite)  # another job may have come first
        _swap(storage, stage, work, out)
    finally:
        _clear(storage, work, target)


def recover(storage: Storage, out: str) -> None:
    """Clear up after killed runs, and put back an output that one had just moved aside."""
    target = storage.absolute(out)
    parent = target.rpartition("/")[0] + "/"
    found = storage.entry(parent)
    prefix = name_of(_work_prefix(target))
    for sibling in storage.children(parent) if found and found.is_folder else ():
        if sibling.name.startswith(prefix) and _is_abandoned(sibling, sibling.name[len(prefix) :]):
            _clear(storage, sibling.path, target)


def read_receipt(storage: Storage, folder: str) -> Receipt | None:
    """What this tool wrote into a folder; None if something else made it."""
    if storage.entry(join(folder, RECEIPT)) is None:
        return None
    try:
        receipt = json.loads(storage.read_bytes(join(folder, RECEIPT)))
        return Receipt(receipt["kind"], receipt["files"], receipt.get("key"))
    except (ValueError, KeyError, TypeError) as error:
        remedy = "Delete the folder and make it again"
        raise InputError(f"its {RECEIPT} is damaged", remedy, folder) from error


def file_sizes(storage: Storage, folder: str) -> dict[str, int]:
    if storage.entry(folder) is None:
        return {}
    return {file.path.removeprefix(join(folder) + "/"): file.size for file in storage.walk(folder)}


def require_files(storage: Storage, folder: str, expected: dict[str, int]) -> None:
    """Refuse a folder whose files are not the ones that were written into it."""
    actual = file_sizes(storage, folder)
    for name in sorted(expected.keys() | actual.keys()):
        # Copying tools often leave out Spark's empty _SUCCESS.
        if expected.get(name) != actual.get(name) and name_of(name) != "_SUCCESS":
            change = "missing" if name not in actual else "changed" if name in expected else "new"
            problem = f"incomplete or altered: {name} is {change} since it was written"
            raise InputError(problem, "Copy it again whole, or make it again", folder)


def _work_prefix(target: str) -> str:
    parent, _, name = target.rpartition("/")
    return f"{parent}/.{name}.partial-"


def _is_abandoned(work: Entry, run: str) -> bool:
    if not (owner := re.fullmatch(r"(\w{8})-(\d+)-\w{8}", run)):
        return False
    if owner[1] == _HOST and not psutil.pid_exists(int(owner[2])):
        return True
    return time.time() - work.modified_ms / 1000 > ABANDONED_AFTER_SECONDS


def _require_replaceable(storage: Storage, out: str, kind: OutputKind, overwrite: bool) -> None:
    found = storage.entry(out)
    if found is None or (found.is_folder and not storage.children(out)):
        return
    receipt = read_receipt(storage, out) if found.is_folder else None
    if receipt is None or receipt.kind != kind:
        problem = f"it exists, and is not a {kind} folder that sessrec wrote"
        raise InputError(problem, "Choose another --out; --overwrite does not replace it", out)
    if not overwrite:
        raise InputError("it already exists", "Add --overwrite, or choose another --out", out)
    for name in _files_with_hidden(storage, out):
        if name not in receipt.files and not _BY_PRODUCT.fullmatch(name_of(name)):
            problem = f"--overwrite would delete {name}, which was added later"
            raise InputError(problem, "Move that out, or choose another --out", out)


def _files_with_hidden(storage: Storage, folder: str, below: str = "") -> Iterator[str]:
    for child in storage.children(folder):
        name = below + child.name
        yield from (
            _files_with_hidden(storage, child.path, f"{name}/") if child.is_folder else [name]
        )


def _swap(storage: Storage, stage: Stage, work: str, out: str) -> None:
    target = storage.absolute(out)
    if storage.entry(target):
        storage.rename(target, join(work, "old"))
    storage.rename(stage.path, target)
    # Hadoop renames into a folder that appeared meanwhile, and calls that a success.
    if storage.entry(nested := join(target, name_of(stage.path))):
        storage.delete(nested)
        raise InputError("another job wrote it at the same time", "Give each its own --out", out)


def _clear(storage: Storage, work: str, target: str) -> None:
    if storage.entry(old := join(work, "old")) and not storage.entry(target):
        storage.rename(old, target)
    with suppress(OSError):  # it must not hide the real failure; the next run tries again
        storage.delete(work)

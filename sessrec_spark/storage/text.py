"""The top of a text file: whether Spark can read it, and where its header is."""

import bz2
import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO, cast

from sessrec_spark.errors import InputError
from sessrec_spark.storage.filesystem import Entry, Storage

MAX_LINE_BYTES = 4 * 2**20
HEAD_LINES = 30
SEPARATORS = (",", "\t", ";", "|")

_BZIP2_END_MARK = f"{0x177245385090:048b}"
_ARCHIVES = {
    rb"7z\xbc\xaf": ("a .7z archive", "Unpack it (7z x FILE) and give the file inside"),
    rb"PK\x03\x04": ("a .zip archive or a workbook", "Unpack it, or save it as CSV"),
    rb"\xfd7zXZ": ("an .xz file", "Unpack it (xz -d FILE), or use gzip or bzip2"),
    rb"\x28\xb5\x2f\xfd": ("a .zst file", "Unpack it (zstd -d FILE), or use gzip or bzip2"),
    rb"Rar!\x1a": ("a .rar archive", "Unpack it and give the file inside"),
    rb"(?s).{257}ustar": ("a tar archive", "Unpack it (tar xf FILE) and give the file inside"),
    rb"\x1f\x8b": ("gzip data under another name", "Rename it to end in .gz"),
    rb"BZh\d1AY": ("bzip2 data under another name", "Rename it to end in .bz2"),
    rb"PAR1": ("a Parquet file", "Give a text file, or say that the format is parquet"),
    rb"(?s)\xff\xfe|\xfe\xff|.*\x00": ("UTF-16 or binary data", "Save it as UTF-8 text"),
}


@dataclass(frozen=True)
class Header:
    line: int  # from 0; the lines above it are a title
    separator: str
    names: list[str]
    positions: dict[str, int]  # of each column that was asked for


@contextmanager
def open_unpacked(storage: Storage, file: Entry) -> Iterator[BinaryIO]:
    """The file's bytes, decompressed if its name ends in .gz or .bz2, as Spark does."""
    with storage.open(file.path) as raw:
        if not file.name.endswith((".gz", ".bz2")):
            yield raw
            return
        try:
            with gzip.open(raw) if file.name.endswith(".gz") else bz2.open(raw) as unpacked:
                yield cast(BinaryIO, unpacked)
        except (OSError, EOFError, zlib.error) as error:
            raise _damaged(file, str(error)) from error


def read_head(storage: Storage, file: Entry) -> list[bytes]:
    """The first lines of a file, as Spark will see them. Refuses what is not text."""
    with open_unpacked(storage, file) as stream:
        head = stream.read(512)
        for signature, (what, remedy) in _ARCHIVES.items():
            if re.match(signature, head):
                raise InputError(f"this is {what}, not text that Spark reads", remedy, file.path)
        while len(head.splitlines()) <= HEAD_LINES and (more := stream.read(8 * len(head))):
            head += more
            for number, line in enumerate(head.splitlines()[:HEAD_LINES], start=1):
                if len(line) > MAX_LINE_BYTES:
                    problem = f"the line is longer than the limit of {MAX_LINE_BYTES:,} bytes"
                    remedy = "Write one record per line"
                    raise InputError(problem, remedy, file.path, f"line {number}")
    if file.name.endswith(".bz2"):
        _require_whole_bzip2(storage, file)
    return head.removeprefix(b"\xef\xbb\xbf").splitlines()[:HEAD_LINES]


def _require_whole_bzip2(storage: Storage, file: Entry) -> None:
    # Spark reads bzip2 block by block, and does not notice that the last ones are gone.
    with storage.open(file.path) as stream:
        stream.seek(-11, io.SEEK_END)
        if _BZIP2_END_MARK not in f"{int.from_bytes(stream.read()):088b}":
            raise _damaged(file, "it has no end mark")


def _damaged(file: Entry, cause: str) -> InputError:
    problem = f"the archive is truncated, damaged or misnamed ({cause})"
    return InputError(problem, "Copy or download it again", file.path)


def plain_name(name: str) -> str:
    """A column's name without case or punctuation: `Session ID` and `session_id` agree."""
    return re.sub(r"[\W_]", "", name).casefold()


def split_line(line: bytes, separator: str) -> list[str]:
    # One long list of items may exceed the csv module's default limit on a field.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    rows = csv.reader(
        [line.decode(errors="surrogateescape")], delimiter=separator, skipinitialspace=True
    )
    return [field.strip(" \t") for field in next(rows, [])]


def find_columns(
    names: Sequence[str], wanted: Mapping[str, Sequence[str]], path: str
) -> dict[str, int]:
    """Where each wanted column is among `names`, under any of its spellings, if it is there."""
    positions = {}
    for column, spellings in wanted.items():
        for spelling in spellings:
            found = [
                at for at, name in enumerate(names) if plain_name(name) == plain_name(spelling)
            ]
            if len(found) > 1:
                twins = " and ".join(repr(names[at]) for at in found)
                raise InputError(f"the columns {twins} have one name", "Rename one", path)
            if found:
                positions[column] = found[0]
                break
    return positions


def find_header(
    head: Sequence[bytes],
    wanted: Mapping[str, Sequence[str]],
    path: str,
    separators: Sequence[str] = SEPARATORS,
) -> Header | None:
    """The first line, and its separator, that names the most wanted columns; None if none does."""
    best = None
    for number, line in enumerate(head):
        for separator in separators:
            names = split_line(line, separator)
            positions = find_columns(names, wanted, path)
            if len(positions) > (len(best.positions) if best else 0):
                best = Header(number, separator, names, positions)
        if best and len(best.positions) == len(wanted):
            break
    return best

"""The few file operations that we need, and their plain local implementation."""

import io
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from sessrec_spark.errors import InputError


@dataclass(frozen=True)
class Entry:
    path: str  # as the user would write it, for messages
    uri: str  # as Spark's `_metadata.file_path` gives it
    is_folder: bool
    size: int
    modified_ms: int

    @property
    def name(self) -> str:
        return name_of(self.path)


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *filter(None, names)])


def name_of(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]


def has_scheme(path: str) -> bool:
    return re.match(r"[a-zA-Z][\w+.-]+:/", path) is not None


class Storage(ABC):
    """A file system. Failures of any kind are raised as `OSError`."""

    @abstractmethod
    def absolute(self, path: str) -> str:
        """The one full spelling of `path`, which need not exist."""

    @abstractmethod
    def entry(self, path: str) -> Entry | None: ...

    @abstractmethod
    def children(self, folder: str) -> list[Entry]:
        """What a folder holds, by name."""

    @abstractmethod
    def open(self, path: str) -> BinaryIO:
        """A seekable stream of the file's bytes."""

    @abstractmethod
    def write_bytes(self, path: str, content: bytes) -> None:
        """Create or replace a file, and the folders above it."""

    @abstractmethod
    def make_folder(self, path: str) -> None: ...

    @abstractmethod
    def rename(self, source: str, target: str) -> None: ...

    @abstractmethod
    def delete(self, path: str) -> None:
        """Remove a file or a whole folder, if it is there."""

    @abstractmethod
    def local_copy(self, path: str) -> AbstractContextManager[Path]:
        """The file on the driver's disk, for libraries that need a real path."""

    @abstractmethod
    def upload(self, source: Path, target: str) -> None:
        """Move a file from the driver's disk."""

    def read_bytes(self, path: str) -> bytes:
        entry = self.entry(path)
        if entry is None or entry.is_folder:
            raise InputError("there is no such file", "Check the path", path)
        with self.open(path) as stream:
            return stream.read()

    def write_text(self, path: str, text: str) -> None:
        self.write_bytes(path, text.encode())

    def walk(self, folder: str) -> Iterator[Entry]:
        """Every file under a folder, by name. Names that start with a dot are left out."""
        for child in self.children(folder):
            if not child.name.startswith("."):
                yield from self.walk(child.path) if child.is_folder else [child]


class LocalStorage(Storage):
    """The driver's own disk, for the commands that need no Spark."""

    def absolute(self, path: str) -> str:
        return str(Path(path).resolve())

    def entry(self, path: str) -> Entry | None:
        file = Path(path)
        if not file.exists():
            return None
        status = file.stat()
        modified_ms = status.st_mtime_ns // 1_000_000
        return Entry(path, file.resolve().as_uri(), file.is_dir(), status.st_size, modified_ms)

    def children(self, folder: str) -> list[Entry]:
        names = sorted(child.name for child in Path(folder).iterdir())
        return [entry for name in names if (entry := self.entry(join(folder, name)))]

    def open(self, path: str) -> BinaryIO:
        return io.BufferedReader(io.FileIO(path))

    def write_bytes(self, path: str, content: bytes) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(content)

    def make_folder(self, path: str) -> None:
        Path(path).mkdir(parents=True, exist_ok=True)

    def rename(self, source: str, target: str) -> None:
        Path(source).rename(target)

    def delete(self, path: str) -> None:
        if Path(path).is_dir():
            shutil.rmtree(path)
        else:
            Path(path).unlink(missing_ok=True)

    @contextmanager
    def local_copy(self, path: str) -> Iterator[Path]:
        yield Path(path)

    def upload(self, source: Path, target: str) -> None:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, target)

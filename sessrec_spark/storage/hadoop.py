"""Storage through Hadoop's file system layer: local paths, hdfs://, s3a://, gs:// and the rest."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from py4j.java_gateway import JavaClass, is_instance_of
from py4j.protocol import Py4JJavaError
from pyspark.errors.exceptions.captured import CapturedException
from pyspark.sql import SparkSession

from sessrec_spark.errors import InputError
from sessrec_spark.storage.filesystem import Entry, Storage, has_scheme, join, name_of

READ_BUFFER_BYTES = 64 * 1024


@contextmanager
def _as_os_error(path: str) -> Iterator[None]:
    try:
        yield
    except Py4JJavaError as error:
        raise OSError(None, error.java_exception.getMessage(), path) from error
    except CapturedException as error:
        raise OSError(None, str(error).splitlines()[0], path) from error


class HadoopStorage(Storage):
    def __init__(self, spark: SparkSession) -> None:
        context = spark.sparkContext
        assert context._gateway is not None
        self._gateway = context._gateway
        self._path = JavaClass("org.apache.hadoop.fs.Path", self._gateway._gateway_client)
        self._configuration = context._jsc.hadoopConfiguration()
        self._systems: dict[str, Any] = {}

    def _locate(self, path: str) -> tuple[Any, Any]:
        """The file system that holds `path`, and the path in its terms."""
        if not path or (":" in name_of(path) and not has_scheme(path)):
            raise InputError("Hadoop cannot use an empty name or one with ':'", "Rename it", path)
        located = self._path(path)
        root = "/".join(path.split("/")[:3]) if has_scheme(path) else ""
        if root not in self._systems:
            system = self._systems[root] = located.getFileSystem(self._configuration)
            if is_instance_of(self._gateway, system, "org.apache.hadoop.fs.LocalFileSystem"):
                # A .crc file makes its neighbour unreadable once any other program rewrites it.
                system.setWriteChecksum(False)
                system.setVerifyChecksum(False)
        return self._systems[root], located

    def absolute(self, path: str) -> str:
        with _as_os_error(path):
            system, located = self._locate(path)
            return system.makeQualified(located).toString().rstrip("/")

    def entry(self, path: str) -> Entry | None:
        with _as_os_error(path):
            system, located = self._locate(path)
            if not system.exists(located):
                return None
            status = system.getFileStatus(located)
            return _entry(path, status.getPath(), status)

    def children(self, folder: str) -> list[Entry]:
        with _as_os_error(folder):
            system, located = self._locate(folder)
            listed = [(status.getPath(), status) for status in system.listStatus(located)]
            entries = [_entry(join(folder, at.getName()), at, status) for at, status in listed]
        return sorted(entries, key=lambda entry: entry.path)

    def open(self, path: str) -> BinaryIO:
        with _as_os_error(path):
            system, located = self._locate(path)
            stream = _HadoopStream(path, system.open(located), system.getFileStatus(located))
        return io.BufferedReader(stream, READ_BUFFER_BYTES)

    def write_bytes(self, path: str, content: bytes) -> None:
        with _as_os_error(path):
            system, located = self._locate(path)
            stream = system.create(located, True)
            try:
                stream.write(content)
            finally:
                stream.close()

    def make_folder(self, path: str) -> None:
        with _as_os_error(path):
            system, located = self._locate(path)
            if not system.mkdirs(located):
                raise OSError(None, "the folder could not be made", path)

    def rename(self, source: str, target: str) -> None:
        with _as_os_error(source):
            system, located = self._locate(source)
            if not system.rename(located, self._path(target)):
                raise OSError(None, f"it could not be renamed to {target}", source)

    def delete(self, path: str) -> None:
        with _as_os_error(path):
            system, located = self._locate(path)
            if system.exists(located):
                system.delete(located, True)

    @contextmanager
    def local_copy(self, path: str) -> Iterator[Path]:
        if (absolute := self.absolute(path)).startswith("file:"):
            yield Path(absolute.removeprefix("file:"))
            return
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, name_of(path))
            with _as_os_error(path):
                system, located = self._locate(path)
                system.copyToLocalFile(False, located, self._path(f"file:{copy}"), True)
            yield copy

    def upload(self, source: Path, target: str) -> None:
        with _as_os_error(target):
            system, located = self._locate(target)
            system.moveFromLocalFile(self._path(f"file:{source.resolve()}"), located)


def _entry(path: str, located: Any, status: Any) -> Entry:
    uri = located.toUri().toString()
    return Entry(path, uri, status.isDirectory(), status.getLen(), status.getModificationTime())


class _HadoopStream(io.RawIOBase):
    def __init__(self, path: str, stream: Any, status: Any) -> None:
        self._path, self._stream, self._status = path, stream, status

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _as_os_error(self._path):
            content = self._stream.readNBytes(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def readall(self) -> bytes:
        with _as_os_error(self._path):
            return bytes(self._stream.readAllBytes())

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with _as_os_error(self._path):
            if whence != io.SEEK_SET:
                offset += self._stream.getPos() if whence == io.SEEK_CUR else self._status.getLen()
            self._stream.seek(offset)
        return offset

    def close(self) -> None:
        if not self.closed:
            self._stream.close()
        super().close()

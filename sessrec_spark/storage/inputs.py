"""Naming input files to Spark so that it skips none, repeats none, and explains its failures."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import unquote, urlsplit

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Column, DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F

from sessrec_spark.errors import InputError
from sessrec_spark.storage.filesystem import Entry, Storage

COMPRESSION = 6  # how much smaller than text a compressed file tends to be

_INFERS_PARTITIONS = "spark.sql.sources.partitionColumnTypeInference.enabled"
_BOOKKEEPING = re.compile(r"_(SUCCESS|metadata|common_metadata|started_.*|committed_.*)")
_READ_FAILURE = re.compile(r"FAILED_READ_FILE|while reading file|not read footer|CANNOT_READ_FILE")


def list_files(storage: Storage, paths: Sequence[str]) -> list[Entry]:
    """The data files behind `paths`: in the order given, and by name within a folder."""
    files: dict[str, Entry] = {}
    for path in paths:
        for file in _files_under(storage, path):
            if file.name.startswith(("_", ".")) or ":" in file.name:
                problem = "Spark cannot read a name that starts with '_' or '.', or holds ':'"
                raise InputError(problem, "Rename the file", file.path)
            if file.size == 0:
                remedy = "Copy or download it again, or leave it out"
                raise InputError("the file is empty", remedy, file.path)
            if file.uri in files:
                raise InputError("the file is given twice", "Name each file once", file.path)
            files[file.uri] = file
    return list(files.values())


def _files_under(storage: Storage, path: str) -> list[Entry]:
    found = storage.entry(path)
    if found is None:
        raise InputError("there is no such file or folder", "Check the path", path)
    if not found.is_folder:
        return [found]
    files = []
    for file in storage.walk(path):
        *folders, name = file.path.removeprefix(path).strip("/").split("/")
        if "_temporary" in folders:
            remedy = "Wait for the job that writes it, or run that job again"
            raise InputError("half-written: it holds a _temporary folder", remedy, path)
        if "_delta_log" in folders:
            remedy = "Register it in the catalog and give the table's name"
            raise InputError("a Delta table keeps files of its older versions", remedy, path)
        is_empty_part = file.size == 0 and name.startswith("part-")
        if not is_empty_part and not _BOOKKEEPING.fullmatch(name):
            files.append(file)
    if not files:
        raise InputError("the folder holds no data files", "Check the path", path)
    return files


def text_bytes(files: Sequence[Entry]) -> int:
    """About how much text the files hold."""
    return sum(f.size * (COMPRESSION if f.name.endswith((".gz", ".bz2")) else 1) for f in files)


def literal(path: str) -> str:
    """`path` as Spark's readers must be given it, since they take it for a glob."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", path)


def strict_reader(spark: SparkSession) -> DataFrameReader:
    """A reader that fails on a damaged or vanished file, whatever the session's settings."""
    return spark.read.options(ignoreCorruptFiles=False, ignoreMissingFiles=False)


@contextmanager
def explaining_read_failures(files: Sequence[Entry]) -> Iterator[None]:
    """Turn Spark's failure to read one of `files`, in the actions inside, into an InputError."""
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        message = unquote(str(error))
        named = [file for file in files if unquote(file.uri).partition(":")[2] in message]
        if "java.io.EOFException" in message and not named:
            named = [file for file in files if file.name.endswith(".gz")]
        elif not _READ_FAILURE.search(message):
            raise
        if not named:
            raise
        causes = re.findall(r"Caused by: [\w.$]+: (.*)", message) or ["it ends early"]
        raise InputError(
            f"the file is truncated, damaged or in another format ({causes[-1][:200]})",
            "Copy, download or write it again",
            max(named, key=lambda file: len(file.uri)).path,
        ) from error


def read_columnar(
    spark: SparkSession, storage: Storage, paths: Sequence[str], files: Sequence[Entry], kind: str
) -> DataFrame:
    """Parquet or ORC `files` as one table, with the columns that their folders' names hold."""
    magic = {"parquet": b"PAR1", "orc": b"ORC"}[kind]
    with storage.open(files[0].path) as stream:
        if stream.read(len(magic)) != magic:
            remedy = f"Give {kind} files only, or say which format this is"
            raise InputError(f"this is not a {kind} file", remedy, files[0].path)
    reader = strict_reader(spark).format(kind)
    if len(paths) == 1 and any("=" in file.path.removeprefix(paths[0]) for file in files):
        reader = reader.option("basePath", paths[0])
    before = spark.conf.get(_INFERS_PARTITIONS)
    spark.conf.set(_INFERS_PARTITIONS, "false")  # or item=007/ and item=7/ would be one item
    try:
        with explaining_read_failures(files):
            return reader.load([literal(file.path) for file in files])
    finally:
        spark.conf.set(_INFERS_PARTITIONS, str(before))


def orc_wall_clock(spark: SparkSession, times: Column) -> Column:
    """Microseconds as written: ORC's times have no zone, and Spark would give them Java's."""
    zone = spark._jvm.java.util.TimeZone.getDefault().getID()  # type: ignore[union-attr]
    return F.unix_micros(F.from_utc_timestamp(times, zone))


def read_catalog(spark: SparkSession, name: str) -> DataFrame:
    try:
        return spark.table(name)
    except AnalysisException as error:
        remedy = "Check the name, and that Spark is set up for your catalog"
        raise InputError("there is no such table", remedy, name) from error


def file_key(uri: str) -> tuple[str, str]:
    """What Spark's and Hadoop's spellings of one file have in common."""
    parts = urlsplit(uri)
    return parts.netloc, unquote(parts.path)

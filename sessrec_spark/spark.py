"""The Spark session of a command. A setting that the caller supplied is never overridden."""

import logging
import os
import shlex
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path

import psutil
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from sessrec_spark import console
from sessrec_spark.errors import InputError

PACKAGE = "sessrec_spark"
JAVA_REMEDY = (
    "Install Java 17 or 21 (conda install -c conda-forge openjdk=17, or "
    "apt-get install openjdk-17-jre-headless), or point JAVA_HOME at one"
)

DEFAULTS = {
    "spark.app.name": "sessrec",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    # Without this, a nanosecond column from pandas fails the read even if nobody uses it.
    "spark.sql.legacy.parquet.nanosAsLong": "true",
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "65536",
    # Under any lower limit, Spark measures the whole batch again after each row.
    "spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1),
    # On Parquet's batches, this path takes twice as long as the one by rows.
    "spark.sql.execution.arrow.pythonUDF.columnarInput.enabled": "false",
    # Joins hash their narrow side instead of sorting both, wherever it is known to fit.
    "spark.sql.adaptive.maxShuffledHashJoinLocalMapThreshold": "128m",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
}
LOCAL_DEFAULTS = {
    "spark.ui.enabled": "false",
    "spark.python.daemon.module": f"{PACKAGE}.worker_daemon",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "100000",
}


def is_submitted() -> bool:
    """Whether spark-submit started this process, and so has already started Java."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


@contextmanager
def spark_session() -> Iterator[SparkSession]:
    """Lend the running session if there is one; otherwise start one, and stop it afterwards."""
    if "SPARK_REMOTE" in os.environ or os.environ.get("SPARK_CONNECT_MODE_ENABLED") == "1":
        raise InputError(
            "commands need Hadoop's file API, which Spark Connect lacks",
            "Unset SPARK_REMOTE and use spark-submit, or call score() and summarize() on Connect",
        )
    if running := SparkSession.getActiveSession():
        yield running
        return
    with console.step("Starting Spark"):
        spark = start_spark()
    console.follow_tasks(lambda: _count_tasks(spark))
    try:
        yield spark
    finally:
        console.follow_tasks(None)
        spark.stop()


def start_spark() -> SparkSession:
    if not is_submitted():
        _prepare_local_launch()
    try:
        SparkContext._ensure_initialized()  # from here on, SparkConf sees the caller's settings
    except PySparkRuntimeError as error:
        raise InputError("Java did not start; its message is above", JAVA_REMEDY) from error
    conf = SparkConf()
    master = conf.get("spark.master") or "local[*]"
    is_local = master == "local" or master.startswith("local[")
    for key, value in (DEFAULTS | (_local_defaults() if is_local else {})).items():
        conf.setIfMissing(key, value)
    launch = os.environ.get("PYSPARK_SUBMIT_ARGS", "")
    if "showConsoleProgress" not in launch and not is_submitted():
        conf.set("spark.ui.showConsoleProgress", "false")  # the launcher takes us for a shell
    if is_local:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    # Spark already runs a task per core, so NumPy and Arrow must not start threads of their own.
    conf.setIfMissing("spark.executorEnv.OMP_NUM_THREADS", conf.get("spark.task.cpus") or "1")
    spark = SparkSession.builder.config(conf=conf).getOrCreate()
    for logger in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        logging.getLogger(logger).disabled = True  # they print even the errors that we explain
    if not is_local:
        _ship_package(spark)
    return spark


def _local_defaults() -> dict[str, str]:
    defaults = LOCAL_DEFAULTS | {
        "spark.sql.shuffle.partitions": str(8 * (os.cpu_count() or 1)),
        "spark.executorEnv.PYTHONPATH": str(Path(__file__).parent.parent),
    }
    return defaults if _caller_configures_logging() else defaults | {"spark.log.level": "OFF"}


def _caller_configures_logging() -> bool:
    jvm = SparkContext._jvm
    assert jvm is not None
    return bool(
        jvm.System.getProperty("log4j2.configurationFile")
        or jvm.Thread.currentThread().getContextClassLoader().getResource("log4j2.properties")
    )


def _prepare_local_launch() -> None:
    """Set what only a starting JVM reads, through the variables that every flag outranks."""
    java_home = os.environ.get("JAVA_HOME")
    if not shutil.which(str(Path(java_home, "bin", "java")) if java_home else "java"):
        where = f"in JAVA_HOME ({java_home})" if java_home else "on the PATH"
        raise InputError(f"Spark needs Java, and there is none {where}", JAVA_REMEDY)
    heap_gb = min(max(psutil.virtual_memory().total // 2**30 // 4, 2), 16)
    os.environ.setdefault("SPARK_DRIVER_MEMORY", f"{heap_gb}g")
    # Without it, Spark's launcher looks for itself with whichever python3 is on the PATH.
    os.environ.setdefault("PYSPARK_DRIVER_PYTHON", sys.executable)
    if "SPARK_CONF_DIR" in os.environ or "SPARK_HOME" in os.environ:
        return
    options = [
        f"-Dlog4j2.configurationFile={Path(__file__).with_name('quiet.properties').as_uri()}",
        "-Darrow.enable_unsafe_memory_access=true",  # no bounds check on each value sent to Python
    ]
    if "GC" not in os.environ.get("PYSPARK_SUBMIT_ARGS", "") + os.getenv("JAVA_TOOL_OPTIONS", ""):
        options.append("-XX:+UseParallelGC")  # a batch job wants throughput, not short pauses
    os.environ.setdefault("SPARK_SUBMIT_OPTS", shlex.join(options))


def _ship_package(spark: SparkSession) -> None:
    """Send this very code to the workers, so that they need no installation of it."""
    context = spark.sparkContext
    # The archive must outlive this call; Spark deletes its own folder when it stops.
    folder = tempfile.mkdtemp(dir=context._temp_dir)
    archive = Path(folder, f"{PACKAGE}-driver.zip")
    with zipfile.ZipFile(archive, "w") as target:
        _add_to_archive(target, resources.files(PACKAGE), PACKAGE)
    context.addPyFile(str(archive))


def _add_to_archive(archive: zipfile.ZipFile, source: Traversable, name: str) -> None:
    if source.is_file():
        archive.writestr(name, source.read_bytes())
    elif source.name != "__pycache__":
        for child in source.iterdir():
            _add_to_archive(archive, child, f"{name}/{child.name}")


def _count_tasks(spark: SparkSession) -> tuple[int, int | None]:
    tracker = spark.sparkContext.statusTracker()
    stages = [info for id_ in tracker.getActiveStageIds() if (info := tracker.getStageInfo(id_))]
    done = sum(stage.numCompletedTasks for stage in stages)
    return done, sum(stage.numTasks for stage in stages) or None

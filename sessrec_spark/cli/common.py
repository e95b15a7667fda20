"""What the commands' argument lists share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from sessrec_spark.storage.filesystem import LocalStorage, Storage, has_scheme

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

DatasetPath = Annotated[
    str, typer.Argument(metavar="DATASET", help="A folder made by prepare or import.")
]
Out = Annotated[str, typer.Option(metavar="FOLDER", help="The folder to write.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace an earlier output, once the new one is whole.")
]


@contextmanager
def spark_and_storage() -> Iterator[tuple["SparkSession", Storage]]:
    from sessrec_spark.spark import spark_session
    from sessrec_spark.storage.hadoop import HadoopStorage

    with spark_session() as spark:
        yield spark, HadoopStorage(spark)


def is_remote(*paths: str) -> bool:
    """Under spark-submit, even a plain path may be on the cluster's default file system."""
    from sessrec_spark.spark import is_submitted

    return is_submitted() or any(map(has_scheme, paths))


@contextmanager
def storage_for(*paths: str) -> Iterator[Storage]:
    """Storage for work that needs no Spark. Java starts only if a path may be remote."""
    if is_remote(*paths):
        with spark_and_storage() as (_, storage):
            yield storage
    else:
        yield LocalStorage()

"""Reading a stored dataset's tables."""

from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession

from sessrec_spark import schema as col
from sessrec_spark.datasets.manifest import Manifest, read_manifest
from sessrec_spark.storage.filesystem import Storage, join
from sessrec_spark.storage.inputs import literal, strict_reader


def table_schema(manifest: Manifest, table: str) -> str:
    item, session = manifest.item_type, manifest.session_type
    if table == "items":
        return col.items_schema(item)
    if table == "examples":
        return f"{col.examples_schema(session, item)}, {col.SPLIT_ID} string"
    return col.clicks_schema(session, item, stream=manifest.kind == "stream")


@dataclass(frozen=True)
class Dataset:
    """A stream keeps all its clicks in `test`, and its `train` is empty."""

    spark: SparkSession
    storage: Storage
    path: str
    manifest: Manifest

    def _table(self, name: str) -> DataFrame:
        # With the schema given, Spark starts no job to infer it.
        reader = strict_reader(self.spark).schema(table_schema(self.manifest, name))
        return reader.parquet(literal(join(self.path, name)))

    @property
    def train(self) -> DataFrame:
        return self._table("train")

    @property
    def test(self) -> DataFrame:
        return self._table("test")

    @property
    def examples(self) -> DataFrame:
        return self._table("examples")

    @property
    def items(self) -> DataFrame:
        return self._table("items")

    def folds(self) -> dict[str, "Dataset"]:
        """A collection's datasets by their path below it; any other dataset alone, under ""."""
        if self.manifest.kind != "collection":
            return {"": self}
        return {
            child: open_dataset(self.spark, self.storage, join(self.path, child))
            for child in self.manifest.children
        }


def open_dataset(spark: SparkSession, storage: Storage, path: str) -> Dataset:
    return Dataset(spark, storage, path, read_manifest(storage, path))

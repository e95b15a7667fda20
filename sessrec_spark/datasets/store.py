"""Reading a stored dataset's tables."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.parquet as pq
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

    @cached_property
    def catalog(self) -> pa.Table:
        """`items` on the driver, by number. Their count has a limit, and no job is needed."""
        files = [name for name in self.manifest.tables["items"].files if name.endswith(".parquet")]
        parts = (self.storage.read_bytes(join(self.path, "items", name)) for name in files)
        tables = [pq.ParquetFile(pa.BufferReader(part)).read() for part in parts]
        return pa.concat_tables(tables).sort_by(col.ITEM_INDEX)

    @cached_property
    def numbering(self) -> pa.Table:
        """The catalog, and after it the test items that train lacks, by id."""
        known, split = self.catalog, (self.manifest.protocol or {}).get("split", {})
        if self.manifest.kind == "stream" or split.get("unseen_items") == "drop":
            return known
        new = self.test.select(col.ITEM_ID).join(self.items, col.ITEM_ID, "left_anti").distinct()
        unseen = sorted(row[0] for row in new.collect())
        numbers = range(len(known) + 1, len(known) + len(unseen) + 1)
        columns = dict(zip(known.column_names, [unseen, numbers, [0] * len(unseen)], strict=True))
        return pa.concat_tables([known, pa.table(columns, known.schema)])

    @property
    def numbered_items(self) -> DataFrame:
        """`numbering` as a DataFrame."""
        unseen = self.numbering.slice(len(self.catalog)).to_pylist()
        if not unseen:
            return self.items
        return self.items.union(self.spark.createDataFrame(unseen, self.items.schema))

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

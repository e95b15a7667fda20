"""Delta and Iceberg tables, which the engine both writes and reads.

On Spark they need a connector, which scripts/test-connectors.sh provides.
"""

import json
import uuid
from datetime import UTC, date, datetime
from pathlib import Path

import pyarrow as pa
import pytest
from pyspark.sql import functions as F

import sessrec_spark as sr
from sessrec_spark.core.errors import InputError
from sessrec_spark.engine.session import running
from sessrec_spark.readers.formats import open_table
from sessrec_spark.readers.logs.log_format import LogFormat
from sessrec_spark.readers.logs.opening import open_log


def noon(day):
    return datetime(2026, 3, day, 12, tzinfo=UTC)


def from_day(day):
    return int(noon(day).timestamp()) * 10**6, None


def damage_first_day(folder):
    [file] = folder.glob("t/**/date=2026-03-01/*.parquet")
    file.write_bytes(b"cut")


@pytest.fixture(params=["delta", "iceberg"])
def kind(request):
    return request.param


@pytest.fixture
def catalog(engine, configure, kind, tmp_path):
    """A catalog for this test alone, in which the table `t` is the folder `t`."""
    name = f"lake_{uuid.uuid4().hex}"
    key = f"spark.sql.catalog.{name}"
    if kind == "iceberg" and engine.name != "sail":
        configure({key: "org.apache.iceberg.spark.SparkCatalog", f"{key}.type": "hadoop"})
        configure({f"{key}.warehouse": tmp_path.as_uri()})
    return name


@pytest.fixture
def save_rows(engine, configure, kind, catalog, tmp_path):
    if engine.name != "sail" and kind not in engine.spark.conf.get("spark.sql.extensions", ""):
        pytest.skip("Spark needs a connector")
    configure({"spark.sql.session.timeZone": "UTC"})  # Sail writes Iceberg in no other

    def save_rows(schema, rows, mode="append", drop=()):
        frame = engine.spark.createDataFrame(
            [(1, *row) for row in rows], f"session_id long, {schema}"
        ).drop(*drop)
        if kind == "iceberg" and engine.name != "sail":  # its connector makes no table by a path
            writer = frame.writeTo(f"{catalog}.t").using(kind)
            if not (tmp_path / "t").exists():
                (writer.partitionedBy("date") if "date" in frame.columns else writer).create()
            else:
                writer.append() if mode == "append" else writer.overwrite(F.lit(True))
            return f"{tmp_path}/t"
        writer = frame.write.format(kind).mode(mode)
        (writer.partitionBy("date") if "date" in frame.columns else writer).save(
            f"file://{tmp_path}/t"
        )
        return f"{tmp_path}/t"

    return save_rows


@pytest.fixture
def save(save_rows):
    def save(mode, *clicks, drop=()):
        rows = [(item, noon(day), date(2026, 3, arrived)) for item, day, arrived in clicks]
        return save_rows("item_id long, time timestamp, date date", rows, mode, drop)

    return save


def test_the_latest_version_is_read_or_the_pinned_one(read_log, read_table, save, kind):
    table = save("append", (1, 1, 1))
    first = read_log(table, format=kind).summary.version
    save("overwrite", (2, 1, 1))

    latest = read_log(table, format=kind)

    assert (latest["item_id"], latest.summary.version != first) == (["2"], True)
    assert read_log(table, format=kind, version=first)["item_id"] == ["1"]
    assert read_table(table, "item_id").summary.version == latest.summary.version
    assert read_table(f"{table}@v{first}", "item_id")["item_id"] == [1]
    with pytest.raises(InputError, match="has no version 77"):
        read_log(table, format=kind, version=77)
    with pytest.raises(InputError, match=f'"reader.format": "{kind}"'):
        read_log(table, format="parquet")


def test_only_the_window_s_partitions_are_read(read_log, save, kind, tmp_path):
    table = save("append", (0, 1, 1), (1, 1, 1), (1, 3, 3), (2, 4, 5), (3, 4, 4))
    damage_first_day(tmp_path)

    read = read_log(table, format=kind, window=from_day(4))

    assert (sorted(read["item_id"]), read.summary.late_rows) == (["2", "3"], 1)
    assert read.summary.pruned == ["rows whose date is not of a day from 2026-03-04"]
    with pytest.raises(InputError, match="/t: a file of the table is missing or"), running() as own:
        open_log(own, [table], LogFormat(format=kind)).read()


def test_partitions_named_by_text_are_pruned_too(engine, read_log, save_rows, kind, tmp_path):
    rows = [(day, noon(day), f"2026-03-{day:02}") for day in range(1, 31)]
    table = save_rows("item_id long, time timestamp, date string", rows)
    if engine.name == "sail":  # Spark opens every file to list the values of such a column
        damage_first_day(tmp_path)

    assert len(read_log(table, format=kind, window=from_day(4))["item_id"]) == 27


def test_without_a_date_column_the_window_is_of_times(read_log, save, kind):
    table = save("append", (1, 1, 1), (2, 4, 4), drop=["date"])

    assert read_log(table, format=kind, window=from_day(4))["item_id"] == ["2"]


@pytest.mark.parametrize("kind", ["delta"])
def test_a_delta_table_s_path_may_have_spaces(read_log, save, tmp_path):
    moved = Path(save("append", (1, 1, 1))).rename(tmp_path / "é t")

    assert read_log(moved, format="delta")["item_id"] == ["1"]


@pytest.mark.spark
def test_a_missing_connector_is_named(read_log, write, tmp_path):
    write("_delta_log/00000000000000000000.json", "{}")

    with pytest.raises(InputError, match=r"lacks the connector.*io.delta:delta-spark"):
        read_log(tmp_path, format="delta")


@pytest.mark.parametrize(
    ("schema", "rows", "settings", "items", "bad"),
    [
        (  # seconds, and among them milliseconds
            "time long",
            [(1_772_366_400,), (1_772_625_600,), (1_772_625_600_000,)],
            {"time_format": "epoch_s"},
            ["1"],
            1,
        ),
        (
            "time timestamp",
            [(noon(1),), (noon(4),), (datetime(1800, 1, 1, tzinfo=UTC),)],
            {},
            ["1"],
            1,
        ),
        (
            "time timestamp, dt string",
            [(noon(4), day) for day in ("2026-03-01", "2026-03-04", "20260304", "", "04.03.2026")],
            {},
            ["1", "2", "3", "4"],
            0,
        ),
        (
            "time timestamp, dt string",
            [(noon(4), day) for day in ("2026-03-01", "0001-01-01", "0000-01-01", "9999-12-31")],
            {},
            ["0", "1", "2", "3"],  # the last partition before the window may reach into it
            0,
        ),
        ("time timestamp, day string", [(noon(1), "1"), (noon(4), "4")], {}, ["1"], 0),
    ],
    ids=["another unit", "absurd", "days spelt in other ways", "absurd days", "days of the month"],
)
def test_the_window_leaves_out_only_rows_of_other_days(
    read_log, save_rows, kind, schema, rows, settings, items, bad
):
    table = save_rows(f"item_id long, {schema}", [(n, *row) for n, row in enumerate(rows)])

    read = read_log(table, format=kind, window=from_day(4), skip=True, **settings)

    assert (sorted(read["item_id"]), read.summary.bad_rows) == (items, bad)


def edit_metadata(table, change):
    """Add the next metadata file, as a writer that commits no rows does."""
    files = sorted(Path(table, "metadata").glob("*.metadata.json"))
    content = json.loads(files[-1].read_text())
    change(content)
    files[-1].with_name("00009-next.metadata.json").write_text(json.dumps(content))


@pytest.mark.parametrize("kind", ["iceberg"])
def test_a_dropped_table_s_leftovers_are_not_taken_for_the_table(read_table, save):
    table = save("append", (1, 1, 1))
    edit_metadata(table, lambda old: old.update({"table-uuid": "dropped", "last-updated-ms": 0}))

    with pytest.raises(InputError, match="also holds the metadata of an earlier table"):
        read_table(table, "item_id")


@pytest.mark.parametrize("kind", ["iceberg"])
def test_names_swapped_since_the_last_write_are_refused(read_table, save):
    def swap(table):
        renamed = {"item_id": "session_id", "session_id": "item_id"}
        fields = table["schemas"][-1]["fields"]
        fields = [one | {"name": renamed.get(one["name"], one["name"])} for one in fields]
        table["schemas"].append({"type": "struct", "schema-id": 9, "fields": fields})
        table["current-schema-id"] = 9

    table = save("append", (7, 1, 1))
    written = read_table(table, "item_id").summary.version
    edit_metadata(table, swap)

    with pytest.raises(InputError, match=f"has gone to another column.*@v{written}"):
        read_table(table, "item_id")


def test_a_report_names_the_versions_of_its_truth_and_predictions(save_rows, read_table):
    schema = "example_id long, target long, items array<long>"
    save_rows(schema, [(0, 5, [6])])
    table = save_rows(schema, [(1, 5, [5])])

    report = sr.evaluate(table, {"m": table}, ks=[1]).content

    version = read_table(table, "target").summary.version
    assert report.datasets[0].table_version == report.diagnostics[0].table_version == version


@pytest.mark.parametrize("kind", ["iceberg"])
def test_only_the_current_metadata_must_be_whole(read_table, save):
    save("append", (1, 1, 1))
    table = save("append", (2, 1, 1))
    oldest, *_, current = sorted(Path(table, "metadata").glob("*.metadata.json"))

    oldest.write_text("")
    assert len(read_table(table, "item_id")["item_id"]) == 2

    current.write_text("")
    with pytest.raises(InputError, match=f"{current.name}: the table's metadata is damaged"):
        read_table(table, "item_id")


def test_a_table_of_lists_is_pruned_to_a_window(engine, save, tmp_path):
    table = save("append", (0, 1, 1), (1, 3, 3), (2, 4, 4))
    damage_first_day(tmp_path)

    source = open_table(engine, table, "t", {}, from_day(4)).select({"item": "item_id"})
    rows = source.frame(lambda records: pa.table(records.fields), pa.schema({"item": pa.int64()}))

    assert [row.item for row in rows.collect()] == [2]


@pytest.mark.parametrize("kind", ["delta"])
def test_a_version_from_before_the_last_checkpoint_is_read(engine, read_table, save_rows, tmp_path):
    table = f"delta LOCATION 'file://{tmp_path}/t' TBLPROPERTIES ('delta.checkpointInterval' = '3')"
    engine.spark.sql(f"CREATE TABLE checkpointed (session_id long, item_id long) USING {table}")
    for item in range(1, 9):
        folder = save_rows("item_id long", [(item,)])
    engine.spark.sql("DROP TABLE checkpointed")

    assert len(list(tmp_path.glob("t/_delta_log/*.checkpoint.parquet"))) == 2
    for version in range(1, 9):
        items = read_table(f"{folder}@v{version}", "item_id")["item_id"]
        assert sorted(items) == list(range(1, version + 1))


@pytest.mark.spark
@pytest.mark.slow
def test_deleted_rows_are_gone_by_path_and_by_catalog_but_stay_in_an_earlier_version(
    engine, read_log, read_table, save, kind, catalog
):
    folder, name = save("append", (1, 1, 1), (2, 1, 1), (3, 1, 1)), f"{catalog}.t"
    marks = "'write.delete.mode' = 'merge-on-read'"  # the data files then keep the deleted row
    if kind == "delta":
        name, marks = catalog, "'delta.enableDeletionVectors' = 'true'"
        engine.spark.sql(f"CREATE TABLE {name} USING delta LOCATION 'file://{folder}'")
    engine.spark.sql(f"ALTER TABLE {name} SET TBLPROPERTIES ({marks})")
    before = read_table(folder, "item_id").summary.version
    engine.spark.sql(f"DELETE FROM {name} WHERE item_id = 2")

    for table in (folder, f"table:{name}"):
        assert sorted(read_table(table, "item_id")["item_id"]) == [1, 3]
        pinned = read_table(f"{table}@v{before}", "item_id")
        assert (sorted(pinned["item_id"]), pinned.summary.version) == ([1, 2, 3], before)
    assert len(read_log(name, format="table", version=before)["item_id"]) == 3
    with pytest.raises(InputError, match="version 77 cannot be read"):
        read_table(f"table:{name}@v77", "item_id")

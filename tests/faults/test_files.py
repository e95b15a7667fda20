"""Files and folders that could give a wrong figure are read right, or refused with a remedy."""

import gzip
import json
import os
import re
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sessrec_spark as sr
from sessrec_spark.storage.files import Storage
from tests import helpers

START = datetime(2026, 3, 2, 12, tzinfo=UTC)
PROTOCOL = """
[reader]
format = "parquet"
[filter]
min_item_clicks = 1
[split]
validation = false
"""
WINDOW = {"split.by": "date", "split.test_from": "2026-03-24", "split.train_days": 10}


def clicks(days, sessions=2):
    """Sessions of two clicks, a and then b, at noon on some days since START."""
    return [
        {
            "session_id": f"{day}-{session}",
            "item_id": item,
            "time": START + timedelta(days=day, minutes=session, seconds=at),
        }
        for day in days
        for session in range(sessions)
        for at, item in enumerate("ab")
    ]


def save(path, rows, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path, **options)
    return path


@pytest.fixture
def prepare(spark, tmp_path):
    (protocol := tmp_path / "own.toml").write_text(PROTOCOL)

    def prepare(raw, settings=None):
        out = tmp_path / "dataset"
        sr.prepare(raw, protocol=str(protocol), out=out, settings=settings, overwrite=True)
        return out

    return prepare


def rows_read(dataset):
    return helpers.manifest(dataset)["input"]["rows"]


def hit_rate(truth, predictions, **options):
    report = sr.evaluate(str(truth), {"m": str(predictions)}, ks=[1], **options)
    return next(row.value for row in report.content.metrics if row.metric == "hr")


@pytest.fixture
def truth(spark, tmp_path):
    return helpers.write_parquet(tmp_path / "truth.parquet", example_id=[0, 1], target=[5, 5])


@pytest.mark.parametrize("shape", ["list", "struct", "records"])
def test_int96_times_are_instants_at_any_depth(prepare, tmp_path, shape):
    flat, settings = clicks(range(3)), {"reader.time_zone": "Asia/Tokyo"}
    flat = [row | {"time": row["time"].replace(tzinfo=None)} for row in flat]
    pairs = list(zip(flat[::2], flat[1::2], strict=True))
    if shape == "list":
        rows = [a | {"item_id": ["a", "b"], "time": [a["time"], b["time"]]} for a, b in pairs]
    elif shape == "struct":
        rows, settings["reader.time"] = [r | {"time": {"at": r["time"]}} for r in flat], "time.at"
    else:
        rows, settings["reader.nested"] = [{"events": list(pair)} for pair in pairs], "events"
    raw = save(tmp_path / "log", rows, use_deprecated_int96_timestamps=True, store_schema=False)

    assert helpers.clicks(prepare(raw, settings), "train")[0]["time"] == START


@pytest.mark.spark
def test_orc_times_in_a_list_do_not_follow_java_s_zone(prepare, spark, tmp_path):
    from pyarrow import orc

    flat = [row | {"time": row["time"].replace(tzinfo=None)} for row in clicks(range(3))]
    orc.write_table(pa.Table.from_pylist([{"events": [row]} for row in flat]), tmp_path / "log")
    zones = spark._jvm.java.util.TimeZone
    before = zones.getDefault()
    zones.setDefault(zones.getTimeZone("Asia/Tokyo"))
    try:
        dataset = prepare(tmp_path / "log", {"reader.format": "orc", "reader.nested": "events"})
    finally:
        zones.setDefault(before)

    assert helpers.clicks(dataset, "train")[0]["time"] == START


def databricks_job(folder, job, days, *, removed=(), commits=True, name="part-0-tid-{}-x.parquet"):
    name = save(folder / name.format(job), clicks(days)).name
    (folder / f"_started_{job}").touch()
    if commits:
        (folder / f"_committed_{job}").write_text(json.dumps({"added": [name], "removed": removed}))
    return name


@pytest.mark.parametrize("given", ["log", "log/*/*.parquet"])
def test_only_the_files_that_databricks_committed_are_read(prepare, tmp_path, given):
    folder = tmp_path / "log/shop=1"
    old = databricks_job(folder, 1, [0, 1, 2])
    databricks_job(folder, 2, [3, 4], removed=[old])
    databricks_job(folder, 3, [5, 6, 7], commits=False)
    save(folder / "part-0-tid-2-retried.parquet", clicks([8]))
    save(folder / "part-0-tid-9-vacuumed.parquet", clicks([2]))

    assert rows_read(prepare(tmp_path / given)) == 3 * 4


def test_a_file_that_may_be_of_an_unfinished_job_is_refused(prepare, tmp_path):
    databricks_job(tmp_path / "log", 1, [0, 1, 2], name="{}.parquet")
    databricks_job(tmp_path / "log", 2, [3], name="{}.parquet", commits=False)

    with pytest.raises(sr.InputError, match=r"2\.parquet: .*_started_2"):
        prepare(tmp_path / "log")


@pytest.fixture
def save_table(engine, configure, tmp_path):
    if engine.name != "sail":
        pytest.skip("Spark needs a connector")
    configure({"spark.sql.session.timeZone": "UTC"})

    def save_table(kind, rows):
        frame = engine.spark.createDataFrame(pa.Table.from_pylist(rows).to_pandas())
        frame.write.format(kind).mode("append").save(f"file://{tmp_path}/t")
        return tmp_path / "t"

    return save_table


@pytest.mark.parametrize("failed", ["00002-b", "00001-0", "00001-b"])
def test_an_iceberg_commit_that_may_have_failed_is_not_read(prepare, save_table, failed):
    save_table("iceberg", clicks([0, 1, 2]))
    table, settings = save_table("iceberg", clicks([3, 4])), {"reader.format": "iceberg"}
    folder = table / "metadata"
    assert rows_read(prepare(table, settings)) == 5 * 4
    (folder / "version-hint.text").unlink()
    current = (folder / "v1.metadata.json").rename(folder / "00001-a.metadata.json")
    (folder / "v2.metadata.json").rename(folder / f"{failed}.metadata.json")
    snapshot = json.loads(current.read_text())["current-snapshot-id"]

    with pytest.raises(sr.InputError, match=f"no version hint.*{snapshot}"):
        prepare(table, settings)
    assert rows_read(prepare(current, settings)) == 3 * 4
    assert rows_read(prepare(f"{table}@v{snapshot}", settings)) == 3 * 4


def test_a_version_hint_behind_the_last_commit_is_refused(prepare, save_table):
    save_table("iceberg", clicks([0, 1, 2]))
    table = save_table("iceberg", clicks([3, 4]))
    (table / "metadata/version-hint.text").write_text("1")

    with pytest.raises(sr.InputError, match="whether its last commit succeeded"):
        prepare(table, {"reader.format": "iceberg"})


@pytest.mark.parametrize("name", ["lists.csv", "lists.parquet"])
def test_predictions_replaced_while_they_are_read_are_refused(truth, tmp_path, monkeypatch, name):
    def write(path, item):
        if name.endswith(".csv"):
            helpers.write_lines(path, ["example_id,items", f"0,{item}", f"1,{item}"])
        else:
            helpers.write_parquet(path, example_id=[0, 1], items=[[item], [item]])
        os.utime(path, (1e9, 1e9))  # as a copy that keeps the time does
        return path

    lists, other, opened = write(tmp_path / name, 5), write(tmp_path / "other", 6), Storage.open

    openings, replace_at = [], None

    def replace_and_open(storage, path):
        openings.append(path)
        if openings.count(str(lists)) == replace_at and other.exists():
            other.replace(lists)
        return opened(storage, path)

    monkeypatch.setattr(Storage, "open", replace_and_open)
    assert hit_rate(truth, lists) == 1
    replace_at = 2 * openings.count(str(lists))  # the last opening of the next run
    with pytest.raises(sr.InputError, match="changed while it was read"):
        hit_rate(truth, lists)


def test_a_matrix_replaced_while_it_is_read_is_refused(truth, tmp_path, monkeypatch):
    matrix, other, load = tmp_path / "top.npy", tmp_path / "other.npy", np.load
    np.save(matrix, [[5], [5]]), np.save(other, [[6], [6]])

    def load_and_replace(*given, **options):
        values = load(*given, **options)
        if other.exists():
            other.replace(matrix)
        return values

    monkeypatch.setattr(np, "load", load_and_replace)
    with pytest.raises(sr.InputError, match="changed while it was read"):
        hit_rate(truth, matrix, ids="raw")


def test_a_flipped_bit_in_a_page_with_a_checksum_is_refused(truth, tmp_path):
    rows = [{"example_id": n, "items": [5, 0x7777777777]} for n in range(2)]
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    lists = save(tmp_path / "lists.parquet", rows, write_page_checksum=True, **plain)
    assert hit_rate(truth, lists) == 1
    lists.write_bytes(lists.read_bytes().replace(b"wwwww", b"wwvww", 1))

    with pytest.raises(sr.InputError, match=r"damaged.*checksum"):
        hit_rate(truth, lists)


def train_sessions(dataset):
    return len(helpers.sessions(dataset, "train"))


@pytest.mark.parametrize("folder", ["date=%F", "year=%Y/month=%m/day=%d"])
@pytest.mark.parametrize("named_for", [0, 6], ids=["first day", "last day"])
def test_weekly_folders_give_all_rows_of_the_window(prepare, tmp_path, folder, named_for):
    for first in range(-7, 35, 7):
        day = START + timedelta(days=first + named_for)
        save(tmp_path / f"log/{day:{folder}}/a", clicks(range(first, first + 7)))
    settings = WINDOW | {"split.test_until": "2026-03-25", "split.late_days": 0}

    dataset = prepare(tmp_path / "log", settings)

    assert (train_sessions(dataset), len(helpers.examples(dataset))) == (10 * 2, 2)
    assert helpers.manifest(dataset)["input"]["pruned"]


@pytest.mark.parametrize("spelt", [date.isoformat, date.replace], ids=["text", "date"])
def test_a_table_s_weekly_partitions_give_all_rows_of_the_window(prepare, save_table, spelt):
    def monday(time):
        return spelt(time.date() - timedelta(days=time.weekday()))

    table = save_table("delta", [row | {"dt": monday(row["time"])} for row in clicks(range(23))])

    assert train_sessions(prepare(table, WINDOW | {"reader.format": "delta"})) == 10 * 2


def test_daily_folders_that_hold_later_days_are_refused(prepare, tmp_path):
    for day in range(23):
        rows = [row | {"session_id": f"{row['session_id']}+"} for row in clicks([day + 5])]
        save(tmp_path / f"log/date={START + timedelta(days=day):%F}/a", clicks([day]) + rows)

    with pytest.raises(sr.InputError, match="hold several days") as refusal:
        prepare(tmp_path / "log", WINDOW)
    late_days = int(re.search(r'late_days": (\d+)', str(refusal.value))[1])
    dataset = prepare(tmp_path / "log", WINDOW | {"split.late_days": late_days})
    assert train_sessions(dataset) == 10 * 4


@pytest.mark.parametrize("item", ["item_id", "items.item_id"])
def test_ga4_s_items_are_read_from_their_list_of_records(prepare, tmp_path, item):
    def event(row, name, items):
        micros = int(row["time"].timestamp()) * 10**6
        own = {"user_pseudo_id": row["session_id"], "event_timestamp": micros, "event_name": name}
        return own | {"items": items}

    flat = clicks(range(3))
    rows = [event(row, "view_item", [{"item_id": row["item_id"], "price": 1.5}]) for row in flat]
    rows += [event(flat[0], "page_view", []), event(flat[0], "scroll", None)]
    reader = {"user": "user_pseudo_id", "time": "event_timestamp", "time_format": "epoch_us"}
    reader |= {"item": item, "event": "event_name", "events": ["view_item"]}
    raw, settings = save(tmp_path / "log", rows), {f"reader.{k}": v for k, v in reader.items()}

    with pytest.raises(sr.InputError, match=r'"reader\.nested": "items"'):
        prepare(raw, settings)
    dataset = prepare(raw, settings | {"reader.nested": "items"})
    assert rows_read(dataset) == 3 * 4
    assert {tuple(items) for items in helpers.sessions(dataset, "train").values()} == {("a", "b")}


def long_list(path, rows=1, entries=3_000_000):
    offsets = pa.array([0] + [entries] * rows, pa.int32())
    items = pa.ListArray.from_arrays(offsets, np.zeros(entries, np.int8))
    return helpers.write_parquet(path, example_id=range(rows), items=items)


def long_list_among_others(path):
    return long_list(path, rows=100, entries=20_000_000)


def many_rows(path):
    zeros = np.zeros(3_000_000, np.int8)
    return helpers.write_parquet(path, example_id=zeros, item_id=zeros, score=zeros)


def long_id(path):
    ids = pa.DictionaryArray.from_arrays(np.zeros(1000, np.int32), ["x" * 400_000])
    table = pa.table({"example_id": range(1000), "item_id": ids, "rank": [1] * 1000})
    pq.write_table(table, path, store_schema=False)
    return path


def ranx(path):
    path = Path(f"{path}.json.gz")
    path.write_bytes(gzip.compress(b'{"0": {"5": 1' + b" " * 40_000_000 + b"}}", 1))
    return path


@pytest.mark.parametrize("write", [long_list, long_list_among_others, many_rows, long_id, ranx])
def test_a_small_file_that_unpacks_to_too_much_is_refused(truth, tmp_path, write):
    with pytest.raises(sr.InputError, match=r"limit .*\d,\d{3}"):
        hit_rate(truth, write(tmp_path / "lists"))


@pytest.mark.parametrize(("rule", "logged"), [(True, 1), ("crawlers", "crawler")])
def test_a_rule_whose_value_the_log_spells_otherwise_is_refused(prepare, tmp_path, rule, logged):
    rows = [
        row | {"bot": logged if row["session_id"] == "0-0" else None} for row in clicks(range(3))
    ]
    raw = save(tmp_path / "log", rows)

    with pytest.raises(sr.InputError, match=rf'"reader.drop_rows.bot": \["{logged}"\]'):
        prepare(raw, {"reader.drop_rows.bot": rule})
    assert "0-0" not in helpers.sessions(
        prepare(raw, {"reader.drop_rows.bot": [str(logged)]}), "train"
    )


def test_rows_above_a_header_of_two_columns_are_no_title(truth, tmp_path):
    lists = helpers.write_lines(tmp_path / "sorted.csv", ["0,5", "1,5", "example_id,items"])

    assert hit_rate(truth, lists) == 1


def test_a_compressed_file_of_no_bytes_is_refused(truth, tmp_path):
    (tmp_path / "lists").mkdir()
    helpers.write_lines(tmp_path / "lists/a.csv", ["example_id,items", "0,5", "1,5"])
    (tmp_path / "lists/b.csv.gz").touch()

    with pytest.raises(sr.InputError, match=r"b\.csv\.gz: the file is empty"):
        hit_rate(truth, tmp_path / "lists")

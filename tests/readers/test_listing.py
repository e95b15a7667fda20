"""Every file under an input is read, or skipped by a rule and named, or refused."""

import json
import random
from datetime import UTC, datetime

import pytest

from sessrec_spark.core.errors import InputError
from sessrec_spark.readers.discovery.listing import list_files
from sessrec_spark.readers.formats import open_table
from sessrec_spark.readers.input_summary import Skip
from sessrec_spark.storage.files import Storage

HEADER = "session_id,item_id,time\n"


def clicks(*items, time="2026-03-10T12:00:00"):
    return {"session_id": [1] * len(items), "item_id": items, "time": [time] * len(items)}


def micros(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()) * 10**6


def listed(storage, root, pattern="", **options):
    files = list_files(storage, [f"{root}/{pattern}"], **options).files
    return [file.path.removeprefix(f"{root}/") for file in files]


@pytest.mark.conformance
def test_loose_files_and_plain_folders_beside_partitions_are_read(read_log, write, tmp_path):
    for item, name in enumerate(["day=1/a.parquet", "day=2/a", "late.parquet", "more/a.parquet"]):
        write(name, clicks(item))
    write("_SUCCESS", ""), write("_old/a.parquet", clicks(9))

    read = read_log(tmp_path, format="parquet")

    assert read["item_id"] == ["0", "1", "2", "3"]
    assert (read.summary.files, read.summary.rows) == (4, 4)
    assert list(read.summary.skipped.values()) == [Skip.MARKER, Skip.HIDDEN]
    assert "_old" in read.notes
    assert "_SUCCESS" not in read.notes


@pytest.mark.parametrize("name", ["part-0.parquet", "part-2.parquet", "part-2"])
@pytest.mark.parametrize("size", [0, 3, 200])
def test_a_cut_parquet_file_is_refused(read_log, read_table, write, tmp_path, name, size):
    write(name, write("part-1.parquet", clicks(1)).read_bytes()[:size])

    with pytest.raises(InputError, match=f"/{name}: the file is (empty|truncated)"):
        read_log(tmp_path, format="parquet")
    with pytest.raises(InputError, match=f"/{name}: the file is (empty|truncated)"):
        read_table(tmp_path)


def test_empty_text_files_are_counted_and_shown(read_log, write, tmp_path):
    write("a.csv", ""), write("b.csv", HEADER + "1,2,2026-03-10 12:00"), write("c.csv", "\r\n")

    read = read_log(tmp_path)

    assert read["item_id"] == ["2"]
    assert f"Skipped 2 files (it is empty): {tmp_path}/a.csv, {tmp_path}/c.csv." in read.notes


@pytest.mark.parametrize("given", ["", "day=1", "*/*.parquet"])
@pytest.mark.parametrize(
    ("mark", "message"),
    [
        (".hoodie/hoodie.properties", "Hudi table.*catalog"),
        ("_delta_log/00000000000000000000.json", 'Delta Lake.*"reader.format": "delta"'),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
def test_a_table_s_files_are_not_read_as_plain_ones(storage, write, tmp_path, mark, message, given):
    write("day=1/a.parquet", clicks(1)), write(mark, "{}")

    with pytest.raises(InputError, match=message):
        listed(storage, tmp_path, given)


@pytest.mark.parametrize("name", ["_temporary/0/a", "delta_0000001_0000001/a", "b.csv._COPYING_"])
def test_unfinished_and_transactional_folders_are_refused(storage, write, tmp_path, name):
    write("a.csv", "x"), write(name, "x")

    with pytest.raises(InputError, match=r"half-written|Hive ACID|being copied"):
        listed(storage, tmp_path)


def test_a_stream_s_committed_files_are_read(storage, write, tmp_path):
    def batch(*names):
        files = ({"path": f"file:///moved/{n}", "size": 1, "action": "add"} for n in names)
        return "\n".join(["v1", *map(json.dumps, files)])

    for name in ("a", "k=x y/b", "k=x y/c", "retried"):
        write(name, "x")
    write("_spark_metadata/0", batch("long gone"))
    write("_spark_metadata/9.compact", batch("a"))
    write("_spark_metadata/10", batch("k=x%20y/b"))

    assert listed(storage, tmp_path) == ["a", "k=x y/b"]
    assert listed(storage, tmp_path, "k=x y") == ["k=x y/b"]
    assert list_files(storage, [str(tmp_path)]).skipped[f"{tmp_path}/retried"] == Skip.UNCOMMITTED
    (tmp_path / "a").unlink()
    with pytest.raises(InputError, match="/a: the stream committed it, but it is gone"):
        listed(storage, tmp_path)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.csv", ["[a].csv", "a.csv"]),
        ("[a].csv", ["[a].csv"]),
        ("[ab].csv", ["a.csv"]),
        ("d?", ["d1/b.csv", "d1/e/c.csv", "d2/b.txt"]),
        ("*/b.*", ["d1/b.csv", "d2/b.txt"]),
        ("**/[ac].csv", ["a.csv", "d1/e/c.csv"]),
    ],
)
def test_globs(storage, write, tmp_path, pattern, expected):
    for name in ("a.csv", "[a].csv", "d1/b.csv", "d1/e/c.csv", "d2/b.txt"):
        write(name, "x")

    assert listed(storage, tmp_path, pattern) == expected
    with pytest.raises(InputError, match="no data file matches"):
        listed(storage, tmp_path, "*.json")


@pytest.mark.parametrize(
    "folder", ["date=%F", "dt=%Y%m%d/hour=1", "year=%Y/month=%-m/day=%-d", "%Y/%m/%d", "k=v/%F"]
)
def test_folders_outside_the_window_are_not_listed(write, tmp_path, folder):
    days = ["2025-12-31", "2026-02-28", "2026-03-01", "2026-03-02", "2026-03-03"]
    paths = [write(f"{datetime.fromisoformat(day):{folder}}/a", "x") for day in days]
    opened = []

    class Watched(Storage):
        def children(self, folder):
            opened.append(folder)
            return super().children(folder)

    window = micros("2026-03-01T23:00"), micros("2026-03-02T00:00")
    listing = list_files(Watched(), [str(tmp_path)], window)

    assert [file.path for file in listing.files] == list(map(str, paths[2:4]))
    assert list(map(str, listing.days)) == days[2:4]
    assert len(listing.pruned) == 3
    assert not set(listing.pruned) & set(opened)
    assert len(list_files(Storage(), [str(tmp_path)], window, "Asia/Tokyo").files) == 1


def test_other_dates_than_the_events_are_not_pruned(storage, write, tmp_path):
    write("snapshot=2020-01-01/a", "x"), write("2020/a", "x")

    assert len(listed(storage, tmp_path, window=(micros("2026-03-01"), None))) == 2


def test_rows_and_files_per_day_and_late_rows(read_log, write, tmp_path):
    write("date=2026-03-10/a", clicks(1, 2))
    write("date=2026-03-11/a", clicks(3, time="2026-03-10T23:59:59"))
    write("date=2026-03-11/b", clicks(4, time="2026-03-11T00:00:00"))

    summary = read_log(tmp_path, format="parquet").summary

    assert summary.rows_per_day == {"2026-03-10": 3, "2026-03-11": 1}
    assert summary.files_per_day == {"2026-03-10": 1, "2026-03-11": 2}
    assert summary.late_rows == 1


@pytest.mark.spark
def test_what_a_real_stream_wrote_is_read(read_log, spark, write, tmp_path):
    write("in/a", clicks('12" pizza', "a\\b", 'x, "y"') | {"shop": ["a b", "é:1", "a b"]})
    source = spark.read.parquet(str(tmp_path / "in"))
    stream = spark.readStream.schema(source.schema).parquet(str(tmp_path / "in")).writeStream
    options = {"checkpointLocation": str(tmp_path / "state"), "header": "true"}
    stream = stream.format("csv").partitionBy("shop").trigger(availableNow=True)
    stream.start(str(tmp_path / "out"), **options).awaitTermination()
    write("out/shop=a b/retried.csv", HEADER + "1,9,2026-03-10 12:00")

    read = read_log(tmp_path / "out", keep="shop")

    assert read["item_id"] == ['12" pizza', 'x, "y"', "a\\b"]
    assert read["keep:shop"] == ["a b", "a b", "é:1"]


def test_rows_that_the_footers_count_must_arrive(engine, write):
    source = open_table(engine, str(write("a", clicks(1, 2))), "t", {}).select({"a": "item_id"})

    assert source.account(2, 0).rows == 2
    with pytest.raises(InputError, match="count 2 rows, but 1 were read"):
        source.account(1, 0)


@pytest.mark.parametrize("seed", range(40))
def test_every_row_of_a_random_tree_is_read_or_named_or_refused(read_log, write, tmp_path, seed):
    rng, kind = random.Random(seed), ("parquet", "csv")[seed % 2]
    folders = ["day=1", "day=2", "date=2026-03-10", "plain", "_k=v", "_aside", ".hidden", "a b"]
    homes, cut = {}, []
    for number in range(rng.randint(1, 8)):
        name = rng.choice(["part-", "late", "_", "."]) + f"{number}.{kind}"
        name = "/".join([*rng.sample(folders, rng.randint(0, 2)), name])
        items = [f"{number}-{row}" for row in range(rng.randint(1, 3))]
        text = HEADER + "".join(f"1,{item},2026-03-10T12:00:00\n" for item in items)
        path = write(name, clicks(*items) if kind == "parquet" else text)
        if rng.random() < 0.2:
            path.write_bytes(path.read_bytes()[: rng.choice([0, -12])])
            cut.append(str(path))
        homes |= dict.fromkeys(items, str(path))
    write(f"always.{kind}", clicks("0") if kind == "parquet" else HEADER + "1,0,2026-03-10 1:00")

    try:
        read = read_log(tmp_path, format=kind)
    except InputError as refusal:
        culprits = [refusal.path]
    else:
        culprits, skipped = [], tuple(f"{path}/" for path in read.summary.skipped)
        expected = [item for item, home in homes.items() if not f"{home}/".startswith(skipped)]
        assert sorted(read["item_id"]) == sorted(["0", *expected])
        assert read.summary.rows == len(expected) + 1
        assert all("/_" in path or "/." in path or path[:-1] in cut for path in skipped)
    assert set(culprits) <= set(cut)


def test_a_table_s_folders_outside_the_window_are_not_opened(engine, write, tmp_path):
    write("date=2026-03-08/a", b"cut")
    for day in (9, 10):
        write(f"date=2026-03-{day:02}/a", clicks(day))
    start_of_the_9th = 1_773_014_400 * 10**6

    table = open_table(engine, str(tmp_path), "t", {}, (start_of_the_9th, None))

    assert len(table.listing.files) == 2
    assert table.listing.pruned == [f"{tmp_path}/date=2026-03-08"]

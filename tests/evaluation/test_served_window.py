"""Date partitions from before the test period are left out of served lists, and of no others."""

import pandas as pd
import pytest

import sessrec_spark as sr

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Two clicks on each of ten days, of which the last is the test."""
    rows = [(day, n, f"2026-03-{day:02} 12:0{n}:00") for day in range(1, 11) for n in (1, 2)]
    log = pd.DataFrame(rows, columns=["session_id", "item_id", "time"])
    protocol = {"reader": {"ids": "integer"}, "split": {"test_days": 0.9, "validation": False}}
    return sr.prepare(log, protocol, out=tmp_path_factory.mktemp("served") / "data")


def save(folder, day, **columns):
    (folder / f"date=2026-03-{day:02}").mkdir()
    path = folder / f"date=2026-03-{day:02}" / "lists.parquet"
    pd.DataFrame([columns]).to_parquet(path)
    return path


def hit_rate(dataset, folder):
    report = sr.evaluate(dataset, {"m": str(folder)}, ks=[1])
    return report.metrics.query("metric == 'hr'")["value"].item()


def test_old_partitions_are_not_opened_and_a_late_list_scores(dataset, tmp_path):
    save(tmp_path, 1).write_bytes(b"cut")
    save(tmp_path, 8, session_id=8, time="2026-03-08 12:01:00", items=[1])
    save(tmp_path, 20, session_id=10, time="2026-03-10 12:01:00", items=[2])

    assert hit_rate(dataset, tmp_path) == 1


def test_lists_with_another_key_are_read_whole(dataset, tmp_path):
    save(tmp_path, 1, example_id=0, items=[2])
    empty = save(tmp_path, 8, example_id=0, items=[2])
    pd.read_parquet(empty)[:0].to_parquet(empty)

    assert hit_rate(dataset, tmp_path) == 1

"""Small tools that many tests share."""

import csv
import gzip
import json
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq

DAY = 86_400
START = datetime(2014, 4, 1, tzinfo=UTC)


def iso(seconds):
    return f"{START + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z"


def yoochoose_lines(clicks):
    """Lines of the raw log for (session, seconds since START, item) triples."""
    return [f"{session},{iso(seconds)},{item},0" for session, seconds, item in clicks]


def write_lines(path, lines):
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def write_parquet(path, **columns):
    pq.write_table(pa.table(columns), path)
    return path


def manifest(dataset):
    return json.loads((dataset / "manifest.json").read_text())


def rows(folder, *order):
    """A stored table as dicts, read without Spark."""
    return pq.read_table(folder).sort_by([(name, "ascending") for name in order]).to_pylist()


def clicks(dataset, side):
    return rows(dataset / side, "session_index", "position")


def examples(dataset):
    return rows(dataset / "examples", "example_id")


def sessions(dataset, side):
    """Each session's items, in the dataset's order."""
    found = {}
    for click in clicks(dataset, side):
        found.setdefault(click["session_id"], []).append(click["item_id"])
    return found


def read_csv(path, **options):
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, **options))


def read_json_lines(path):
    with gzip.open(path, "rt") as file:
        return [json.loads(line) for line in file]


def metric_values(report, model=None):
    """`metrics.csv` as {(metric, k): value}."""
    table = read_csv(report / "metrics.csv")
    return {
        (r["metric"], int(r["k"])): float(r["value"]) for r in table if model in (None, r["model"])
    }


def report_json(report):
    return json.loads((report / "report.json").read_text())

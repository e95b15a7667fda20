"""Seeded inputs of Yoochoose's size and skew. Each is made once, and found again by its name."""

import gzip
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from sessrec_spark.core import ragged
from sessrec_spark.datasets import synthetic

ITEMS, TOP, CLICKS_PER_SESSION = 37_483, 20, 3.52
_ROWS_PER_FILE = 250_000
_PLAIN = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")


@contextmanager
def _making(path: Path) -> Iterator[Path]:
    partial = path.with_name(f"partial-{path.name}")
    shutil.rmtree(partial, ignore_errors=True)
    yield partial
    partial.rename(path)


def log(folder: Path, clicks: int, items: int = 52_739) -> Path:
    if not (path := folder / f"clicks-{clicks}-of-{items}.dat").exists():
        with _making(path) as file:
            sessions = round(clicks / CLICKS_PER_SESSION)
            synthetic.write_log(file, sessions=sessions, items=items, days=182)
    return path


def predictions(folder: Path, examples: int, top: int = TOP, *, long: bool = False) -> Path:
    """A folder with truth/ and lists/, the latter as arrays or as a scored row per item.

    The lists come in random order, as a model on a cluster writes them.
    """
    if (path := folder / f"{'long' if long else 'lists'}-{examples}-of-{top}").exists():
        return path
    rng, step = np.random.default_rng(0), _ROWS_PER_FILE * TOP // top
    order, targets = rng.permutation(examples), np.empty(examples, np.int64)
    with _making(path) as partial:
        for first in range(0, examples, step):
            ids = order[first : first + step]
            steps = rng.integers(1, ITEMS // (top + 1), (len(ids), top + 1)).cumsum(axis=1)
            items = synthetic.FIRST_ITEM + (rng.zipf(1.2, (len(ids), 1)) + steps) % ITEMS
            # The target is at a random rank, or else is the one item that the list leaves out.
            rank = np.minimum(rng.geometric(0.3, len(ids)) - 1, top)
            rank[rng.random(len(ids)) > 0.6] = top
            targets[ids], listed = items[np.arange(len(ids)), rank], items[:, :top].ravel()
            lists = {"example_id": ids, "items": ragged.nest(listed, np.full(len(ids), top))}
            if long:
                scores = (rng.random((len(ids), 1)) + np.arange(top, 0, -1)).ravel()
                lists = {"example_id": np.repeat(ids, top), "item_id": listed, "score": scores}
            _write_part(partial / "lists", first, pa.table(lists))
        for first in range(0, examples, _ROWS_PER_FILE):
            ids = np.arange(first, min(first + _ROWS_PER_FILE, examples))
            session = first + np.cumsum(rng.random(len(ids)) < 0.27)
            truth = {"example_id": ids, "session_id": session, "target": targets[ids]}
            _write_part(partial / "truth", first, pa.table(truth))
    return path


def _write_part(folder: Path, first: int, rows: pa.Table) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    pq.write_table(rows, folder / f"{first:010}.parquet")


def served(dataset: Path, lists: Path) -> Path:
    """A folder with the same lists in by-example/ and by-time/.

    Each was served at its prefix's last click, so an example whose target ties with that has none.
    """
    if (path := lists.with_name(f"served-{lists.name}")).exists():
        return path
    examples = pd.read_parquet(
        dataset / "examples", columns=["example_id", "session_id", "position"]
    )
    clicks = pd.read_parquet(dataset / "test", columns=["session_id", "position", "time"])
    times = examples.merge(clicks.rename(columns={"time": "target_time"}))
    times = times.merge(clicks.assign(position=clicks["position"] + 1)).query("time < target_time")
    items = pq.read_table(lists).sort_by("example_id")["items"]
    with _making(path) as partial:
        for name, key in (("by-example", ["example_id"]), ("by-time", ["session_id", "time"])):
            ordered = times.sort_values("time")
            own = items.take(ordered["example_id"].to_numpy())
            rows = pa.table({column: ordered[column] for column in key} | {"items": own})
            for first in range(0, len(rows), _ROWS_PER_FILE):
                _write_part(partial / name, first, rows.slice(first, _ROWS_PER_FILE))
    return path


def otto(folder: Path, sessions: int) -> Path:
    """A folder with labels and a submission, with about the challenge's shares of each goal."""
    if (path := folder / f"otto-{sessions}").exists():
        return path
    rng = np.random.default_rng(0)
    with _making(path) as partial:
        partial.mkdir()
        labels, submission = partial / "test_labels.jsonl", partial / "submission.csv"
        with labels.open("w") as truth, submission.open("w") as lists:
            lists.write("session_type,labels\n")
            for first in range(0, sessions, _ROWS_PER_FILE):
                ids = 12_899_779 + np.arange(first, min(first + _ROWS_PER_FILE, sessions))
                for label, rows in _otto_sessions(ids, rng):
                    truth.write(json.dumps(label) + "\n")
                    lists.writelines(rows)
    return path


def _otto_sessions(ids: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[dict, list[str]]]:
    steps = rng.geometric(0.001, (len(ids), 2 * TOP)).cumsum(axis=1)
    items = rng.integers(1_800_000, size=(len(ids), 1)) + steps
    listed = ragged.nest(pa.array(items[:, :TOP].ravel()).cast(pa.string()), np.full(len(ids), TOP))
    counts = rng.geometric(0.5, (len(ids), 2)) * (rng.random((len(ids), 2)) < [0.17, 0.08])
    places = rng.integers(2 * TOP, size=len(ids))  # of the first target: half are in the list
    texts = pc.binary_join(listed, " ").to_pylist()
    for session, row, text, at, sizes in zip(
        ids.tolist(), items, texts, places, counts, strict=True
    ):
        goals = {"clicks": int(row[at])}
        for goal, size in zip(("carts", "orders"), sizes, strict=True):
            goals |= {goal: row[at : at + size].tolist()} if size else {}
        rows = [f"{session}_{goal},{text}\n" for goal in ("clicks", "carts", "orders")]
        yield {"session": session, "labels": goals}, rows


def many_items(folder: Path, items: int) -> Path:
    """A log of about three clicks for each item, in which every item is as likely."""
    if not (path := folder / f"items-{items}.dat").exists():
        rows = _read_log(log(folder, 3 * items))
        spread = synthetic.FIRST_ITEM + np.random.default_rng(0).permutation(len(rows)) % items
        with _making(path) as partial:
            pyarrow.csv.write_csv(rows.set_column(2, "item", [spread]), partial, _PLAIN)
    return path


def _read_log(file: Path) -> pa.Table:
    reading = pyarrow.csv.ReadOptions(column_names=["session", "time", "item", "category"])
    as_text = pyarrow.csv.ConvertOptions(column_types={"time": pa.string()})
    return pyarrow.csv.read_csv(file, reading, convert_options=as_text)


def skewed(folder: Path, clicks: int, kind: str) -> Path:
    """The same log with one hot item or one endless session, in a thousand files, or gzipped."""
    source = log(folder, clicks)
    if (path := folder / f"{kind}-{source.name}{'.gz' * (kind == 'gzip')}").exists():
        return path
    with _making(path) as partial:
        if kind == "gzip":
            with source.open("rb") as plain, gzip.open(partial, "wb", compresslevel=1) as packed:
                shutil.copyfileobj(plain, packed)
            return path
        rows = _read_log(source)
        if kind == "files":
            partial.mkdir()
            size = len(rows) // 1000 + 1
            for n in range(1000):
                pyarrow.csv.write_csv(rows.slice(n * size, size), partial / f"{n:04}.dat", _PLAIN)
            return path
        column = ["session", "", "item"].index(kind)
        values = rows[column].to_numpy().copy()
        values[::3] = values[0]
        pyarrow.csv.write_csv(rows.set_column(column, kind, [values]), partial, _PLAIN)
    return path

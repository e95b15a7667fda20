"""Reading a log or a table as `prepare` and `evaluate` do, without the rest of either."""

import pickle
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

from sessrec_spark.engine.shipping import raising_task_errors
from sessrec_spark.engine.tasks import collect
from sessrec_spark.readers.formats import open_table
from sessrec_spark.readers.input_summary import InputSummary
from sessrec_spark.readers.logs.click_runs import PART, START, unnested
from sessrec_spark.readers.logs.clicks import FATE, session_fates
from sessrec_spark.readers.logs.log_format import LogFormat
from sessrec_spark.readers.logs.opening import open_log

HEADER_NAMES = {"key": ["example_id"], "item": ["item_id", "items"]}


@dataclass
class Read:
    columns: dict[str, list]
    summary: InputSummary
    notes: str = ""
    dropped: dict[str, int] | None = None

    def __getitem__(self, column):
        return self.columns[column]


@pytest.fixture
def read_log(engine):
    def read(*raw, window=None, skip=False, **settings):
        is_table = not isinstance(raw[0], str | Path)
        log_format = settings.pop("log_format", None) or LogFormat(**settings)
        log = open_log(engine, raw[0] if is_table else list(map(str, raw)), log_format, window)
        with raising_task_errors():
            stored = log.read()
        if stored.summary.bad_rows and not skip:
            raise log.first_fault("")
        runs = collect(stored.runs.where(F.col(FATE).isin(session_fates(log.format))))
        rows = unnested(runs).sort_by([(name, "ascending") for name in ("row", START, PART)])
        return Read(rows.to_pydict(), stored.summary, " ".join(stored.notes), stored.dropped)

    return read


@pytest.fixture
def read_table(engine):
    def describe(records):
        """The fields keep their Arrow types, some of which Spark lacks."""
        found = records.first_row, pa.table(records.fields), int(records.is_bad.sum())
        return pa.table({"chunk": [pickle.dumps(found)]})

    def read(data, *columns):
        table = open_table(engine, str(data) if isinstance(data, Path) else data, "t", HEADER_NAMES)
        source = table.select({name: name for name in columns or table.schema.names})
        with raising_task_errors():
            described = collect(source.frame(describe, pa.schema({"chunk": pa.binary()})))
        chunks = sorted(map(pickle.loads, described["chunk"].to_pylist()), key=lambda one: one[0])
        rows = pa.concat_tables([rows for _, rows, _ in chunks], promote_options="permissive")
        summary = source.account(len(rows), sum(bad for *_, bad in chunks))
        if summary.bad_rows:
            raise source.first_fault(describe)
        return Read(rows.to_pydict(), summary)

    return read


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write

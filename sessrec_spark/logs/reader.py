"""Reading a whole log into blocks of clicks that know their place in the input."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import ceil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession

from sessrec_spark import ragged
from sessrec_spark.blocks import Block, Blocks, gathered
from sessrec_spark.errors import InputError
from sessrec_spark.log_format import LogFormat
from sessrec_spark.logs.clicks import to_clicks
from sessrec_spark.logs.sources import (
    BLOCK_START,
    FILE,
    LINE,
    Source,
    Splitter,
    open_source,
)
from sessrec_spark.storage.filesystem import Storage
from sessrec_spark.storage.inputs import file_key
from sessrec_spark.storage.records import Records

BLOCK_BYTES_SETTING = "spark.sessrec.blockBytes"
DEFAULT_BLOCK_BYTES = 32 * 2**20
SKIPPED_SCHEMA = "file string, line long, problem string, remedy string, text binary"


@dataclass(frozen=True)
class _Run:
    """Consecutive rows of one of Spark's blocks of a file."""

    file: int
    block_start: int
    first: int  # the rows of the block before this run
    rows: pa.Table

    @property
    def first_row(self) -> int:
        # One number that grows in file order: room for 2^19 files of 1 TB, at 16 rows to a byte.
        return (self.file << 44) + (self.block_start << 4) + self.first


@dataclass(frozen=True)
class _Parser:
    """The part of a log that travels to the workers."""

    log: LogFormat
    splitters: list[Splitter]
    file_numbers: dict[tuple[str, str], int]

    def runs(self, batches: Iterable[pa.RecordBatch]) -> Iterator[_Run]:
        for (uri, block_start), pieces in groupby(_by_origin(batches), key=lambda pair: pair[0]):
            file, first = self.file_numbers[file_key(uri)] if uri else 0, 0
            for rows in gathered(piece for _, piece in pieces):
                yield _Run(file, block_start, first, rows)
                first += len(rows)

    def parse(self, run: _Run) -> tuple[Block, Records]:
        records = self.splitters[run.file](run.rows)
        return to_clicks(records, run.first_row, self.log), records


@dataclass(frozen=True)
class Log:
    source: Source
    parser: _Parser
    way_out: str = ""  # added to the remedy for a bad row

    def clicks(self) -> Blocks:
        parser, spark = self.parser, self.source.frame.sparkSession
        block_bytes = int(spark.conf.get(BLOCK_BYTES_SETTING, None) or DEFAULT_BLOCK_BYTES)
        return Blocks(
            self.source.frame,
            lambda batches: (parser.parse(run)[0] for run in parser.runs(batches)),
            max(ceil(self.source.text_bytes / block_bytes), 1),
        )

    def check_heads(self) -> None:
        """Refuse a file whose first lines are already bad, before Spark reads the rest."""
        for file, head in enumerate(self.source.heads):
            _, records = self.parser.parse(_Run(file, 0, 0, head))
            for at in np.flatnonzero(records.is_bad).tolist():
                problem, remedy = records.explain(at)
                name, place = self.source.names[file], f"line {records.line[at] + 1}"
                raise InputError(problem, remedy + self.way_out, name, place)

    def first_bad_row(self, count: int) -> InputError:
        rows = self.bad_rows(limit=1)
        numbers = {name: number for number, name in enumerate(self.source.names)}
        first = min(rows.collect(), key=lambda row: (numbers[row.file], row.line or 0, row.problem))
        problem = first.problem + (f" (the first of {count:,} bad rows)" if count > 1 else "")
        unit = "line" if self.source.heads else "row"
        place = f"{unit} {first.line}" if first.line else None
        return InputError(problem, first.remedy + self.way_out, first.file, place)

    def bad_rows(self, limit: int | None = None) -> DataFrame:
        """Read the log again for its bad rows and their lines, up to `limit` from each run."""
        parser, names, lines_before = self.parser, self.source.names, self._lines_before()

        def describe(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for run in parser.runs(batches):
                _, records = parser.parse(run)
                bad = np.flatnonzero(records.is_bad)[:limit]
                before = lines_before.get((run.file, run.block_start))
                lines = records.line[bad] + (before or 0) + run.first + 1
                reasons = [records.explain(at) for at in bad.tolist()]
                yield pa.record_batch(
                    {
                        "file": pa.array([names[run.file]] * len(bad), pa.string()),
                        "line": pa.array(lines, mask=np.full(len(bad), before is None)),
                        "problem": pa.array([problem for problem, _ in reasons], pa.string()),
                        "remedy": pa.array([remedy for _, remedy in reasons], pa.string()),
                        "text": _as_written(run.rows.take(records.line[bad])),
                    }
                )

        return self.source.frame.mapInArrow(describe, SKIPPED_SCHEMA)

    def _lines_before(self) -> dict[tuple[int, int], int]:
        if not self.source.files:
            return {}  # the rows of a catalog table have no numbers
        blocks = self.source.frame.groupBy(FILE, BLOCK_START).count().collect()
        before, seen = {}, Counter[int]()
        for uri, block_start, lines in sorted(blocks):
            file = self.parser.file_numbers[file_key(uri)] if uri else 0
            before[file, block_start] = seen[file]
            seen[file] += lines
        return before


def open_log(spark: SparkSession, storage: Storage, paths: Sequence[str], log: LogFormat) -> Log:
    source = open_source(spark, storage, paths, log)
    numbers = {file_key(file.uri): number for number, file in enumerate(source.files)}
    return Log(source, _Parser(log, source.splitters, numbers))


def _as_written(rows: pa.Table) -> pa.Array:
    if LINE in rows.column_names:
        return ragged.whole(rows[LINE]).cast(pa.binary())
    return pa.array([str(row).encode() for row in rows.to_pylist()], pa.binary())


def _by_origin(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[tuple[str, int], pa.Table]]:
    for batch in batches:
        files, starts = batch[FILE], batch[BLOCK_START]
        is_first = ragged.changes(starts.to_numpy())
        is_first[1:] |= ragged.as_mask(pc.not_equal(files[1:], files[:-1]))
        rows = pa.Table.from_batches([batch]).drop_columns([FILE, BLOCK_START])
        for start, size in zip(np.flatnonzero(is_first), ragged.run_sizes(is_first), strict=True):
            yield (files[start].as_py(), starts[start].as_py()), rows.slice(start, size)

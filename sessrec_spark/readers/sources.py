"""An input whose columns are chosen: read into blocks, with every bad row counted and traceable.

No check costs a pass of its own. Bad rows are counted on the way, and only if there are any is the
input read again to name them.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from sessrec_spark.core.errors import InputError
from sessrec_spark.core.tally import Additive, Tally
from sessrec_spark.engine.blocks import Block, Blocks, gathered
from sessrec_spark.readers.expansion import require_short_lists
from sessrec_spark.readers.joining import joined
from sessrec_spark.readers.listing import Listing
from sessrec_spark.readers.records import FILE_SHIFT, Records
from sessrec_spark.readers.scan import Chunk, Scan
from sessrec_spark.readers.summary import InputSummary

if TYPE_CHECKING:
    from sessrec_spark.engine.session import Engine

Splitter = Callable[[Any], Records]  # of one file's chunks
Convert = Callable[[Records], Block]  # rejects the bad records, and gives the good ones

BAD_ROWS = pa.schema(
    {"file": pa.string(), "line": pa.int64()}
    | {"problem": pa.string(), "remedy": pa.string(), "text": pa.binary()}
)


@dataclass(frozen=True)
class RowCounts(Additive):
    records: int = 0
    bad: int = 0
    lines: int = 0  # or stored rows; each may hold any number of records


@dataclass(frozen=True)
class Source:
    engine: "Engine"
    path: str
    listing: Listing  # without files for a table that was given as an object
    scan: Scan
    splitters: Sequence[Splitter]  # one for each file
    unit: str  # what a place is counted in: "line" or "row", or "" where rows have no order
    title_lines: int = 0
    stored_rows: int | None = None  # by the files' own footers
    column_names: tuple[str, ...] = ()  # of a typed log: all its columns, chosen or not

    @property
    def names(self) -> list[str]:
        return [file.path for file in self.listing.files] or [self.path]

    def read(self, convert: Convert) -> Blocks:
        """The good rows, with `RowCounts` in the tally. Blocks are keyed in file order."""
        names = self.names

        def block(chunk: Chunk, records: Records) -> Block:
            require_short_lists(records.fields.values(), names[chunk.file])
            made = convert(records)
            require_short_lists(made.rows.columns, names[chunk.file])  # made of an example's rows
            bad = int(records.is_bad.sum()) if records.faults else 0
            counts = RowCounts(len(records), bad, records.lines)
            return Block(made.rows, records.first_row, made.tally + Tally(counts))

        return self._each_chunk(block, gathered, joins_files=self.scan.has_no_gaps)

    def frame(self, convert: Callable[[Records], pa.Table], schema: pa.Schema) -> DataFrame:
        """Return the rows that `convert` makes of each chunk's records.

        `convert` rejects the bad records. It keeps a row for them, and marks it in a column.
        """
        names = self.names

        def block(chunk: Chunk, records: Records) -> Block:
            require_short_lists(records.fields.values(), names[chunk.file])
            rows = convert(records)
            require_short_lists(rows.columns, names[chunk.file])  # made of an example's rows
            return Block(rows)

        blocks = self._each_chunk(block, joins_files=self.scan.has_no_gaps)
        return blocks.to_frame(lambda block: [block.rows], schema)

    def account(self, rows: int, bad_rows: int) -> InputSummary:
        """Describe one whole read of so many records. Refuse if a file changed meanwhile."""
        counts = RowCounts(rows, bad_rows, self.stored_rows or 0)
        return self.summary(Tally(counts))

    def bad_frame(self, convert: Callable[[Records], object]) -> DataFrame:
        """Return every bad row, in the columns of `BAD_ROWS`."""
        return self._faults(convert, limit=None).to_frame(lambda block: [block.rows], BAD_ROWS)

    def summary(self, tally: Tally) -> InputSummary:
        """The account of one whole `read`. Refuses if a file changed, or rows were missed."""
        counts, listing = tally[RowCounts], self.listing
        self.engine.storage.require_unchanged(listing.files)
        if self.stored_rows not in (None, counts.lines):
            problem = f"its files count {self.stored_rows:,} rows, but {counts.lines:,} were read"
            raise InputError(problem, "Wait for the job that writes it, and run again", self.path)
        return InputSummary(
            files=len(listing.files),
            rows=counts.records,
            bad_rows=counts.bad,
            title_lines=self.title_lines,
            skipped=listing.skipped,
            pruned=listing.pruned,
            version=listing.version,
        )

    def first_fault(self, convert: Callable[[Records], object], way_out: str = "") -> InputError:
        """The first bad row in file order. `way_out` is added to its remedy."""
        faults = self._faults(convert, limit=1).collect(lambda b: (b.rows.to_pylist(), b.tally))
        self.engine.storage.require_unchanged(self.listing.files)
        count = sum(tally[RowCounts].bad for _, tally in faults)
        order = {name: number for number, name in enumerate(self.names)}
        rows = (row for found, _ in faults for row in found)
        first = min(
            rows, key=lambda r: (order[r["file"]], r["line"] or 0, r["label"], r["problem"])
        )
        problem = first["problem"] + (f" (the first of {count:,} bad rows)" if count > 1 else "")
        place = [f"{self.unit} {first['line']}" * bool(self.unit), first["label"]]
        remedy = first["remedy"] + way_out
        return InputError(problem, remedy, first["file"], ", ".join(filter(None, place)))

    def bad_rows(self, convert: Convert) -> Blocks:
        """Every bad row, in the columns of `BAD_ROWS`."""
        return self._faults(convert, limit=None)

    def _faults(self, convert: Callable[[Records], object], limit: int | None) -> Blocks:
        names, before, has_order = self.names, self._lines_before(), bool(self.unit)
        schema = BAD_ROWS.append(pa.field("label", pa.string()))

        def describe(chunk: Chunk, records: Records) -> Block:
            convert(records)
            bad = np.flatnonzero(records.is_bad)
            shown, text = bad[:limit].tolist(), records.as_written
            lines = records.line[shown] + before.get(records.first_row, 0) + 1
            reasons = [records.explain(at) for at in shown]
            columns = [
                [names[chunk.file]] * len(shown),
                pa.array(lines, mask=np.full(len(shown), not has_order)),
                [problem for problem, _ in reasons],
                [remedy for _, remedy in reasons],
                text().take(records.line[shown]) if shown and not limit else [b""] * len(shown),
                [records.label(at) for at in shown],
            ]
            return Block(pa.table(columns, schema=schema), tally=Tally(RowCounts(bad=len(bad))))

        return self._each_chunk(describe)

    def _lines_before(self) -> dict[int, int]:
        """For each chunk, by its `first_row`, the lines of its file before it."""

        def count(chunk: Chunk, records: Records) -> Block:
            return Block(
                pa.table({"file": [chunk.file], "lines": [records.lines]}), records.first_row
            )

        before, seen = {}, Counter[int]()
        for key, [row] in self._each_chunk(count).collect(lambda b: (b.key, b.rows.to_pylist())):
            before[key] = seen[row["file"]]
            seen[row["file"]] += row["lines"]
        return before

    def _each_chunk(
        self,
        make: Callable[[Chunk, Records], Block],
        gather: Callable[[Iterable[Block]], Iterator[Block]] = iter,
        *,
        joins_files: bool = False,
    ) -> Blocks:
        splitters, days = self.splitters, self.listing.days

        def block(chunk: Chunk) -> Block:
            first_row = (chunk.file << FILE_SHIFT) + chunk.start
            return make(chunk, replace(splitters[chunk.file](chunk.content), first_row=first_row))

        def blocks(runs: Iterator[Iterator[Chunk]]) -> Iterator[Block]:
            for run in runs:
                chunks: Iterator[Chunk] = (chunk for chunk in run if len(chunk.content))
                if joins_files:
                    chunks = joined(chunks, lambda file: (splitters[file], days[file]))
                yield from gather(map(block, chunks))

        streams = [stream.then(blocks) for stream in self.scan.streams]
        return Blocks(self.engine, streams, self.scan.count)


@dataclass(frozen=True)
class WithConstants:
    """Adds the fields that a file's folders name, which are the same in all of its records."""

    split: Splitter
    constants: dict[str, str | None]

    def __call__(self, content: Any) -> Records:
        records = self.split(content)
        for role, value in self.constants.items():
            records.fields[role] = pa.repeat(pa.scalar(value, pa.string()), len(records))
        return records

"""`sessrec prepare`: a raw log and a protocol in, a dataset out."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import SparkSession

from sessrec_spark import console
from sessrec_spark.datasets.manifest import Counts, Manifest, Terms, write_manifest
from sessrec_spark.datasets.published import published_splits
from sessrec_spark.datasets.writer import write_tables
from sessrec_spark.errors import InputError
from sessrec_spark.logs import clicks as tallies
from sessrec_spark.logs.reader import Log, open_log
from sessrec_spark.protocols import cuts, oddities, pipeline
from sessrec_spark.protocols.definition import Protocol
from sessrec_spark.protocols.ledger import Ledger
from sessrec_spark.protocols.library import builtin
from sessrec_spark.protocols.splits import Partition
from sessrec_spark.protocols.streams import stream_tables
from sessrec_spark.schema import Step
from sessrec_spark.storage.filesystem import Storage, join
from sessrec_spark.storage.inputs import explaining_read_failures
from sessrec_spark.storage.outputs import staged_output

SKIPPED = "skipped"
VALIDATION = "validation"


def prepare(
    spark: SparkSession,
    storage: Storage,
    raw: Sequence[str],
    protocol: Protocol,
    out: str,
    *,
    stream: bool = False,
    skip_bad_rows: bool = False,
    overwrite: bool = False,
    key: str | None = None,
) -> Manifest:
    protocol = pipeline.for_stream(protocol) if stream else protocol
    log = open_log(spark, storage, raw, protocol.reader)
    if not skip_bad_rows:
        log = replace(log, way_out=", or go on without such rows with --bad-rows skip")
        log.check_heads()
    inputs = [file.path for file in log.source.files]
    with (
        staged_output(
            storage, out, "dataset", overwrite=overwrite, inputs=inputs, key=key
        ) as stage,
        explaining_read_failures(log.source.files),
        ExitStack() as caches,
    ):
        draft = draft_manifest(protocol, raw)
        source = ", ".join(raw)
        sessions, found = read_sessions(
            log, protocol, caches, source, stream=stream, skip_bad_rows=skip_bad_rows
        )
        draft.notes += oddities.notes(found)
        if bad_rows := found[tallies.BAD]:
            log.bad_rows().write.parquet(join(stage.path, SKIPPED))
            draft.notes.append(f"{bad_rows:,} bad rows were skipped, and are kept in {SKIPPED}/.")
        with console.step("Filtering and ordering sessions"):
            sessions = pipeline.filter_and_order(sessions, protocol, caches, stream=stream)
            extent, tally = pipeline.survey(sessions)
        draft.steps = all_steps(sessions, tally)
        if draft.steps[-1].clicks == extent.sessions:
            raise _nothing_left("no session of two clicks is left", draft.steps, source)
        draft.notes += oddities.unit_notes(extent, protocol)
        writer = _Writer(storage, sessions, extent, protocol, draft, caches, source)
        manifest = writer.stream(stage.path) if stream else writer.splits(stage.path)
    for note in manifest.notes:
        console.warn(note)
    return manifest


def draft_manifest(protocol: Protocol, sources: Sequence[str]) -> Manifest:
    return Manifest(
        name=protocol.name,
        protocol=protocol.model_dump(mode="json"),
        item_type=protocol.reader.item_type,
        session_type=protocol.reader.session_type,
        example_order=protocol.order.examples,
        max_prefix=protocol.examples.max_prefix,
        terms=Terms(**protocol.paper.model_dump()),
        sources=list(sources),
    )


def read_sessions(
    log: Log,
    protocol: Protocol,
    caches: ExitStack,
    source: str,
    *,
    stream: bool = False,
    skip_bad_rows: bool = False,
) -> tuple[Ledger, Counter[str]]:
    """The log's sessions, checked, and the counts of its bad rows and oddities."""
    limit = protocol.filter.max_session_clicks
    with console.step(f"Reading {source}"):
        sessions = pipeline.gather_sessions(log.clicks(), protocol, caches, stream=stream)
        census = pipeline.take_census(sessions, protocol)
        records, bad_rows = census.tally[tallies.RECORDS], census.tally[tallies.BAD]
        if bad_rows and (not skip_bad_rows or bad_rows == records):
            raise log.first_bad_row(bad_rows)
    if not records:
        raise InputError("there are no rows of data", "Check that this is the whole log", source)
    if protocol.filter.long_sessions == "error" and not stream:
        pipeline.refuse_long_sessions(census, limit, source)
    return sessions, census.tally


def all_steps(sessions: Ledger, tally: Counter[str]) -> list[Step]:
    """The steps of the reader, which are counted in rows, and then those on sessions."""
    later = sessions.steps(tally)
    rows = tally[tallies.RECORDS]
    steps = [Step(name="Read the log", clicks=rows)]
    dropped = {
        "Skip bad rows": tally[tallies.BAD],
        "Drop events of other types": tally[tallies.OTHER_EVENTS],
    }
    dropped["Stop at the protocol's last session"] = rows - sum(dropped.values()) - later[0].clicks
    for name, count in dropped.items():
        if count:
            steps.append(Step(name=name, clicks=steps[-1].clicks - count, dropped_clicks=count))
    return steps + later


def _nothing_left(problem: str, steps: Sequence[Step], source: str) -> InputError:
    history = "; ".join(
        f"{step.name[0].lower()}{step.name[1:]}: {step.clicks:,}"
        for number, step in enumerate(steps)
        if step.dropped_clicks or not number or step.name.startswith("Cut")
    )
    remedy = "Give a longer log, or change the protocol's [filter] or [split] with --set"
    return InputError(f"{problem} (clicks after each step: {history})", remedy, source)


@dataclass(frozen=True)
class _Writer:
    storage: Storage
    sessions: Ledger
    extent: cuts.Extent
    protocol: Protocol
    draft: Manifest
    caches: ExitStack
    source: str

    def stream(self, path: str) -> Manifest:
        with console.step("Writing the stream"):
            tables = stream_tables(self.sessions.blocks, self.protocol, self.caches)
            draft = self._draft(kind="stream", example_order="time")
            return self._finish(path, write_tables(self.storage, path, tables, draft))

    def splits(self, path: str) -> Manifest:
        windows = cuts.main_cuts(self.sessions.blocks, self.extent, self.protocol.split)
        if self.protocol.split.by != "sliding":
            manifest = self._static(path, self._split(windows[0], "the split"), self._draft())
            return self._finish(path, _beside_published(manifest, self.protocol))
        folds = [self._split(cut, f"fold {number}") for number, cut in enumerate(windows)]
        children = [f"folds/{number}" for number in range(len(folds))]
        collection, counts = self._draft(kind="collection", children=children), Counter[str]()
        for child, fold in zip(children, folds, strict=True):
            draft = self._draft(name=f"{self.draft.name}/{child}", notes=[])
            manifest = self._finish(join(path, child), self._static(join(path, child), fold, draft))
            collection.notes += [f"{child}: {note}" for note in manifest.notes]
            counts.update(manifest.counts.model_dump())
        return self._finish(path, collection.model_copy(update={"counts": Counts(**counts)}))

    def _split(self, cut: cuts.Cut, what: str) -> Partition:
        with console.step(f"Making {what}"):
            split = pipeline.split_at(self.sessions, cut, self.protocol)
        if split.empty_side:
            first, last = cuts.spell(self.extent.first_date), cuts.spell(self.extent.last_date)
            problem = f"the {split.empty_side} set of {what} is empty"
            problem += f": sessions end from {first} to {last}"
            raise _nothing_left(problem, all_steps(split.sessions, split.tally), self.source)
        return split

    def _static(self, path: str, split: Partition, draft: Manifest) -> Manifest:
        draft.steps = all_steps(split.sessions, split.tally)
        with console.step(f"Writing the dataset {draft.name}"):
            manifest = write_tables(self.storage, path, split.tables(self.caches), draft)
        if not self.protocol.split.validation:
            return manifest
        with console.step("Writing its validation split"):
            if validation := pipeline.validation_of(split):
                inner = self._draft(
                    name=f"{draft.name}/{VALIDATION}", steps=validation.steps, notes=[]
                )
                tables, inner_path = validation.tables(self.caches), join(path, VALIDATION)
                self._finish(inner_path, write_tables(self.storage, inner_path, tables, inner))
                manifest.validation = VALIDATION
            else:
                manifest.notes.append(
                    "There is no validation split: train is too short to give up a test period."
                )
        return manifest

    def _draft(self, **changes: Any) -> Manifest:
        return self.draft.model_copy(update=changes, deep=True)

    def _finish(self, path: str, manifest: Manifest) -> Manifest:
        write_manifest(self.storage, path, manifest)
        return manifest


def _beside_published(manifest: Manifest, protocol: Protocol) -> Manifest:
    for name, split in published_splits().items():
        agrees = split.agrees_with(manifest.counts)
        if (agrees or protocol.name == name) and protocol.has_rules_of(builtin(name)):
            manifest.compared_with = name
            manifest.published_split = name if agrees else None
    return manifest

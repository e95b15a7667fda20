"""A stored dataset as the ground truth."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.errors import InputError
from sessrec_spark.core.settings import suggest
from sessrec_spark.core.spelling import setting
from sessrec_spark.datasets import fairness
from sessrec_spark.datasets.manifest import Manifest, Period
from sessrec_spark.datasets.store import Dataset
from sessrec_spark.engine.blocks import Block
from sessrec_spark.engine.exchange import Meeting
from sessrec_spark.engine.session import Engine
from sessrec_spark.evaluation.examples import ANSWERED_AT, Describer, Examples, by_cluster
from sessrec_spark.evaluation.items import Items, NumberedItems, RawItems
from sessrec_spark.evaluation.options import Evaluation
from sessrec_spark.evaluation.truth import Truth, note_input
from sessrec_spark.metrics import segments as seg
from sessrec_spark.predictions.columns import Expected
from sessrec_spark.readers.log_format import LogFormat
from sessrec_spark.reports.model import DatasetInfo

_CHECKED_CLICKS = 5_000_000  # past this, the checks would take longer than the evaluation


@dataclass
class DatasetTruth(Truth):
    dataset: Dataset

    @classmethod
    def open(
        cls, engine: Engine, dataset: Dataset, options: Evaluation, info: DatasetInfo
    ) -> "DatasetTruth":
        manifest = dataset.manifest
        for name in options.by:
            if name not in manifest.kept:
                problem = (
                    f"the dataset did not keep a column {name!r} ({suggest(name, manifest.kept)})"
                )
                keep = setting("settings.reader.keep", [*manifest.kept, name])
                remedy = f"Prepare it again with {keep}"
                raise InputError(problem, remedy, info.path)
        if options.rest_of_session and manifest.several_targets:
            problem = f"{setting('rest_of_session', True)} is for datasets with one target"
            raise InputError(problem, "Leave it out", info.path)
        types: dict[str, col.IdType] = {
            col.EXAMPLE_ID: "long",
            col.SESSION_ID: manifest.session_type,
            col.POSITION: "long",
            col.TARGET: manifest.item_type,
        }
        reader = (manifest.protocol or {}).get("reader", {"time_format": "epoch_s"})
        log = LogFormat.model_construct(**reader) if manifest.test_period else None
        expected = Expected(
            types, manifest.split_id, True, tuple(manifest.goals), log, tuple(manifest.kept)
        )
        return cls(engine, options, info, expected, dataset)

    @property
    def example_order(self) -> col.ExampleOrder | None:
        manifest = self.dataset.manifest
        has_runs = manifest.sessions_known and not manifest.several_targets
        return manifest.example_order if has_runs and manifest.example_order != "time" else None

    @property
    def catalog_size(self) -> int:
        return self.options.catalog_size or self.dataset.manifest.counts.items

    @property
    def positions_may_shift(self) -> bool:
        return bool(self.dataset.manifest.repeated_rows or self.dataset.manifest.tied_times)

    @property
    def period(self) -> Period | None:
        return self.dataset.manifest.test_period

    @property
    def is_public(self) -> bool:
        """Whether the protocol asks to show histories, and the counts are its published split's."""
        manifest = self.dataset.manifest
        paper = (manifest.protocol or {}).get("paper", {})
        return bool(manifest.published_split and paper.get("show_histories"))

    def fairness(self) -> dict[str, str]:
        counts = self.dataset.counts
        if counts.train_clicks + counts.test_clicks > _CHECKED_CLICKS:
            return {"Not checked": "This takes a pass over all clicks; sessrec info makes it."}
        return fairness.check(self.engine, self.dataset)

    def items(self, ids: str) -> Items:
        if ids == "raw":
            return RawItems(ids, self.dataset.catalog)
        return NumberedItems(
            ids, self.dataset.catalog, ragged.whole(self.dataset.numbering[col.ITEM_ID])
        )

    def load(self, *, is_replayed: bool) -> Examples:
        dataset, manifest, options = self.dataset, self.dataset.manifest, self.options
        has_times, has_one = manifest.test_period is not None, not manifest.several_targets
        is_replayed = has_one and (is_replayed or manifest.kind == "stream")
        describer = self._describer(is_replayed)
        columns = [col.EXAMPLE_ID, col.SESSION_ID, col.POSITION, col.PREFIX, *manifest.kept]
        columns += [col.TARGET if has_one else col.TARGETS] + [col.GOAL] * bool(manifest.goals)
        count, sessions = manifest.counts.test_examples, manifest.counts.test_sessions
        read = dataset.blocks(self.engine, "examples", columns).map(describer.before_moving)
        clicks = []
        if has_times or options.rest_of_session:
            columns = [col.SESSION_ID, col.POSITION, col.ITEM_ID, col.TIME]
            test = dataset.blocks(self.engine, "test", columns)
            clicks = [by_cluster(test, col.SESSION_ID, count, sessions)]

        def described(meeting: Meeting) -> Block | None:
            own, test = (*meeting, None)[:2]
            return own and Block(describer.in_sessions(own.rows, test and test.rows), own.key)

        blocks = by_cluster(read, col.SESSION_ID, count, sessions).zip(clicks, described).cache()
        wanted = {
            seg.GOAL: bool(manifest.goals),
            seg.REPEAT: has_one,
            seg.PREFIX_LENGTH: True,
            seg.POPULARITY: has_one,
            seg.DATE: has_times,
            seg.PERIOD: is_replayed,
            seg.ITEM_AGE: is_replayed and has_times,
        }
        segments = [segment for segment, is_wanted in wanted.items() if is_wanted]
        for name in set(options.by) & {segment.name for segment in segments}:
            problem = f"the report has a segment {name!r} of its own"
            raise InputError(problem, "Give the log's column another name", self.info.path)
        segments += map(seg.Segment, options.by)
        notes = []
        if options.exclude_seen and (repeats := manifest.counts.repeat_targets):
            notes.append(
                f"{repeats:,} of {count:,} examples have a target that is in their prefix. "
                "Without the seen items, no model can find it."
            )
        return Examples(blocks, count, col.SESSION_ID, segments, not has_one, tuple(notes))

    def _describer(self, is_replayed: bool) -> Describer:
        catalog, options, log = self.dataset.catalog, self.options, self.expected.log
        ids, supports = ragged.whole(catalog[col.ITEM_ID]), catalog[col.SUPPORT].to_numpy()
        head = self.popular_items() or ids.filter(
            supports >= seg.head_support(supports, options.head_share)
        )
        return Describer(
            ids.filter(supports > 0),
            head,
            self.expected.goals,
            self.expected.kept,
            options.by,
            keeps_prefix=options.exclude_seen,
            probes_order=self.example_order is not None,
            has_users=bool(log and log.user),
            wants_rest=options.rest_of_session,
            first_clicks=self._first_clicks() if is_replayed and log else None,
            replay=_extent_of_replay(self.dataset.manifest) if is_replayed else None,
        )

    def _first_clicks(self) -> pa.Table:
        def earliest(rows: pa.Table) -> pa.Table:
            times = ragged.with_columns(rows, {col.TIME: pc.cast(rows[col.TIME], pa.int64())})
            found = times.group_by(col.ITEM_ID, use_threads=False).aggregate([(col.TIME, "min")])
            return found.rename_columns({f"{col.TIME}_min": col.TIME})

        train, test = (
            self.dataset.blocks(self.engine, side, [col.ITEM_ID, col.TIME])
            for side in ("train", "test")
        )
        by_item = train.union(test).map(earliest).group_by(col.ITEM_ID)
        return pa.concat_tables(by_item.collect(lambda block: earliest(block.rows)))


def describe(manifest: Manifest, path: str, name: str, fold: str) -> DatasetInfo:
    info = DatasetInfo(
        dataset=name,
        fold=fold,
        kind="stream" if manifest.kind == "stream" else "static",
        path=path,
        split_id=manifest.split_id or None,
        train_id=manifest.train_id or None,
        counts=manifest.counts.model_dump(),
        hit_rate_label=manifest.terms.hit_rate,
        percent=manifest.terms.percent,
        published_split=manifest.published_split,
        sessions_known=manifest.sessions_known,
        notes=list(manifest.notes),
    )
    if manifest.input:
        note_input(info, manifest.input)
    return info


def _extent_of_replay(manifest: Manifest) -> tuple[str, int, int]:
    period = manifest.test_period
    if manifest.kind == "stream" or period is None:
        return col.EXAMPLE_ID, 0, manifest.counts.test_examples
    first, last = (round(time.timestamp() * 1e6) for time in (period.first, period.last))
    return ANSWERED_AT, first, max(last - first, 1)

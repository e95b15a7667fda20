"""Running models over a dataset's folds, and handing their lists over as files or DataFrames."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sessrec_spark.core import columns as col
from sessrec_spark.core import console, ragged
from sessrec_spark.datasets.manifest import MODEL_ATTRIBUTE, MODEL_FILE
from sessrec_spark.engine.block_files import write_blocks
from sessrec_spark.engine.blocks import Blocks
from sessrec_spark.engine.exchange import union
from sessrec_spark.models.corpus import Corpus
from sessrec_spark.models.model import Model
from sessrec_spark.models.plugin import Plugin
from sessrec_spark.storage.files import join


@dataclass(frozen=True)
class Job:
    model: Model | Plugin
    lists: Callable[[Corpus], Blocks]
    labels: Mapping[str, str]  # columns to add to the lists
    is_tuned: bool

    @property
    def name(self) -> str:
        return self.model.name


def write(folds: Mapping[str, Corpus], jobs: Sequence[Job], folder: str) -> None:
    """Several models each get a folder."""
    for job in jobs:
        home = join(folder, job.name) if len(jobs) > 1 else folder
        for fold, corpus in folds.items():
            with console.step(f"Running {job.name} on {corpus.manifest.name}"):
                lists, schema = _labelled(job, corpus, {})
                ordered = lists.cache().order_by(col.EXAMPLE_ID)
                write_blocks(ordered, join(home, fold), schema, order=[col.EXAMPLE_ID])
        corpus.engine.storage.write_text(join(home, MODEL_FILE), _description(job, corpus) + "\n")


def keep(folds: Mapping[str, Corpus], job: Job) -> DataFrame:
    """Return the lists in the order of their examples, fold by fold."""
    frames = []
    for fold, corpus in folds.items():
        lists, schema = _labelled(job, corpus, {col.FOLD: fold} if fold else {})
        frames.append(lists.keep(lambda block: [block.rows], schema))
    # By length first, so that folds/10 comes after folds/9.
    by_fold = [] if "" in folds else [F.length(col.FOLD), F.col(col.FOLD)]
    frame = union(frames).orderBy(*by_fold, col.EXAMPLE_ID)
    setattr(frame, MODEL_ATTRIBUTE, json.loads(_description(job, corpus)))
    return frame


def _description(job: Job, corpus: Corpus) -> str:
    described = {
        "model": job.name,
        "parameters": job.model.model_dump(),
        "is_tuned": job.is_tuned,
        "exclude_seen": corpus.exclude_seen,
        "top": corpus.top,
    }
    return json.dumps(described, indent=2, default=repr)  # a user's class may take anything


def _labelled(job: Job, corpus: Corpus, more: Mapping[str, str]) -> tuple[Blocks, pa.Schema]:
    labels = {**job.labels, col.SPLIT_ID: corpus.manifest.split_id, **more}

    def label(rows: pa.Table) -> pa.Table:
        return ragged.with_columns(rows, {n: pa.repeat(v, len(rows)) for n, v in labels.items()})

    schema = col.predictions_schema(corpus.manifest.item_type)
    return job.lists(corpus).map(label), label(schema.empty_table()).schema

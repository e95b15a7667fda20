"""Finding a dataset's validation split, and scoring a model on it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark.core import columns as col
from sessrec_spark.core import console, ragged
from sessrec_spark.core.errors import InputError
from sessrec_spark.core.ragged import Integers
from sessrec_spark.core.spelling import setting
from sessrec_spark.datasets.manifest import VALIDATION, is_dataset
from sessrec_spark.datasets.store import Dataset, open_dataset
from sessrec_spark.engine.blocks import MAX_KEYS, Block, Blocks
from sessrec_spark.engine.session import Engine
from sessrec_spark.models.corpus import Corpus
from sessrec_spark.models.model import Model
from sessrec_spark.storage.files import join

K = 20
_EXAMPLES_PER_BLOCK = 250_000


def open_validation(engine: Engine, path: str) -> Dataset:
    """Where there is one, nothing else of the dataset is opened."""
    if is_dataset(engine.storage, inner := join(path, VALIDATION)):
        return open_dataset(engine.storage, inner, engine.spark)
    manifest = open_dataset(engine.storage, path).manifest
    if manifest.children:
        console.note(f"Tuning on {manifest.children[0]}: later folds may hold its test days.")
        return open_validation(engine, join(path, manifest.children[0]))
    again = f"Prepare it again with {setting('settings.split.validation', True)}"
    if manifest.kind == "stream":
        again = f"Prepare the log without {setting('stream')}"
    elif manifest.protocol is None:
        again = f"Make it again with {setting('import_split()')} and {setting('validation')}"
    raise InputError("it has no validation split, and the test set may not stand in", again, path)


@dataclass(frozen=True)
class Scorer:
    corpus: Corpus
    targets: Blocks

    @classmethod
    def of(cls, corpus: Corpus) -> "Scorer":
        manifest = corpus.manifest
        keys = min(manifest.counts.test_examples // _EXAMPLES_PER_BLOCK + 1, MAX_KEYS)
        names = [col.EXAMPLE_ID, col.TARGETS if manifest.several_targets else col.TARGET]
        truth = corpus.dataset.blocks(corpus.engine, "examples", names).map(_row_per_target)
        return cls(corpus, truth.regroup(lambda rows: _keys(rows, keys), keys).cache())

    def score(self, model: Model) -> tuple[float, float]:
        """MRR and HR at `K`. Ranks are counted, so that no sum depends on the blocks."""
        keys, lists = self.targets.count, model.predict(self.corpus)
        ranks = lists.look_up(self.targets, lambda rows: _keys(rows, keys), _best_ranks)
        counts = ranks.collect(lambda block: np.bincount(block.rows[0], minlength=K + 1))
        shares = np.sum(counts, axis=0)[1:] / self.corpus.manifest.counts.test_examples
        return float((shares / np.arange(1, K + 1)).sum()), float(shares.sum())


def _keys(rows: pa.Table, count: int) -> Integers:
    return rows[col.EXAMPLE_ID].to_numpy() % count


def _row_per_target(truth: pa.Table) -> pa.Table:
    if col.TARGET in truth.column_names:
        return truth
    owners = truth[col.EXAMPLE_ID].take(ragged.owners(ragged.lengths(truth[col.TARGETS])))
    return pa.table({col.EXAMPLE_ID: owners, col.TARGET: ragged.flat(truth[col.TARGETS])})


def _best_ranks(lists: Block, truth: pa.Table | None) -> Block:
    """For each list that holds a target, the rank of the first."""
    assert truth is not None
    row = pc.index_in(truth[col.EXAMPLE_ID], ragged.whole(lists.rows[col.EXAMPLE_ID]))
    targets, row = truth[col.TARGET].filter(row.is_valid()), row.drop_null().to_numpy()
    own = lists.rows[col.ITEMS].take(row)
    sizes = ragged.lengths(own)
    owner = ragged.owners(sizes)
    is_hit = ragged.as_mask(pc.equal(ragged.flat(own), targets.take(owner)))
    best = np.full(len(lists.rows), K + 1)
    np.minimum.at(best, row[owner[is_hit]], ragged.positions(sizes)[is_hit] + 1)
    return Block(pa.table({col.RANK: best[best <= K]}), lists.key)

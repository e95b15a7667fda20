"""Where every example's scores go: into a report's folder, or into a DataFrame for later."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema

from sessrec_spark.engine.block_files import write_and_collect, write_blocks
from sessrec_spark.engine.blocks import Block, Blocks
from sessrec_spark.engine.exchange import union
from sessrec_spark.engine.session import running
from sessrec_spark.evaluation.scoring import Scoring
from sessrec_spark.metrics.summary import Sums

Summer = Callable[[Block], list[Sums]]


@dataclass(frozen=True)
class WrittenScores:
    folder: str

    def add(self, blocks: Blocks, scoring: Scoring, sums: Summer) -> list[list[Sums]]:
        """Store one fold's scores, and in the same pass add up each block."""
        return write_and_collect(blocks, self.folder, scoring.scores_schema, scoring.scores, sums)


@dataclass(frozen=True)
class KeptScores:
    folds: list[DataFrame] = field(default_factory=list)

    def add(self, blocks: Blocks, scoring: Scoring, sums: Summer) -> list[list[Sums]]:
        blocks = blocks.cache()
        self.folds.append(blocks.keep(scoring.scores, scoring.scores_schema))
        return blocks.collect(sums)

    def write(self, folder: str) -> None:
        scores = union(self.folds)
        with running([folder], scores.sparkSession) as engine:
            engine.require_shared(folder)
            blocks, schema = Blocks.from_frame(engine, scores, 1), to_arrow_schema(scores.schema)
            write_blocks(blocks, folder, schema)


Scores = WrittenScores | KeptScores

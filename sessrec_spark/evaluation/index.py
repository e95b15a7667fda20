"""The type that `recognise_matrix` still accepts in place of a key."""

from dataclasses import dataclass

from sessrec_spark.engine.blocks import Blocks


@dataclass(frozen=True)
class Index:
    blocks: Blocks

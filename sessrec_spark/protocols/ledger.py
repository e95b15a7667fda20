"""Blocks of sessions that remember what each step kept."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace

import pyarrow as pa

from sessrec_spark.blocks import Block, Blocks
from sessrec_spark.schema import Step
from sessrec_spark.sessions import lengths

Change = Callable[[pa.Table], pa.Table]


@dataclass(frozen=True)
class Ledger:
    blocks: Blocks
    names: tuple[str, ...] = ()

    def step(self, name: str, change: Change) -> "Ledger":
        return self.block_step(name, lambda block: change(block.rows))

    def block_step(self, name: str, change: Callable[[Block], pa.Table]) -> "Ledger":
        number = len(self.names)

        def apply(block: Block) -> Block:
            sessions, tally = change(block), block.tally.copy()
            tally[f"{number} clicks"] += int(lengths(sessions).sum())
            tally[f"{number} sessions"] += len(sessions)
            return Block(sessions, block.key, tally)

        return Ledger(self.blocks.transform(apply), (*self.names, name))

    def map(self, change: Change) -> "Ledger":
        """Apply a change that drops nothing."""
        return replace(self, blocks=self.blocks.map(change))

    def cache(self, until: ExitStack) -> "Ledger":
        return replace(self, blocks=self.blocks.cache(until))

    def steps(self, tally: Counter[str]) -> list[Step]:
        steps: list[Step] = []
        for number, name in enumerate(self.names):
            clicks, sessions = tally[f"{number} clicks"], tally[f"{number} sessions"]
            before = max(number - 1, 0)
            steps.append(
                Step(
                    name=name,
                    clicks=clicks,
                    sessions=sessions,
                    dropped_clicks=tally[f"{before} clicks"] - clicks,
                    dropped_sessions=tally[f"{before} sessions"] - sessions,
                )
            )
        return steps

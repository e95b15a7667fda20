"""What a kind of split must say: which of a session's clicks are train, and which are tested."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from sessrec_spark.core.ragged import Integers
from sessrec_spark.core.settings import Settings
from sessrec_spark.datasets import sessions as ses
from sessrec_spark.protocols.times import Extent, date_by_last_click

if TYPE_CHECKING:
    from sessrec_spark.engine.blocks import Blocks

Days = Annotated[float, Field(gt=0, le=36_500)]


@dataclass(frozen=True)
class Sides:
    """For each session, how many of its first clicks go to each side. Both may have some."""

    train: Integers
    test: Integers
    first_target: Integers | int = 1  # the test clicks before this position are only a prefix


@dataclass(frozen=True)
class Cut:
    name: str  # of its step in the manifest
    sides: Callable[[pa.Table], Sides]

    def train(self, sessions: pa.Table) -> pa.Table:
        sizes = self.sides(sessions).train
        train = ses.keep_first(sessions, sizes)
        return (
            train
            if (ses.lengths(sessions) == sizes)[sizes > 0].all()
            else date_by_last_click(train)
        )

    def test(self, sessions: pa.Table) -> pa.Table:
        sides = self.sides(sessions)
        first = np.broadcast_to(sides.first_target, len(sessions))
        sessions = ses.with_target_range(sessions, first, sides.test - 1)
        shared = np.minimum(sides.train, sides.test)
        return ses.keep_first(ses.with_column(sessions, ses.IN_TRAIN, shared), sides.test)


class Splitter(Settings):
    """A protocol's `[split]` table. A subclass gives `by` a default, and adds its own fields."""

    has_folds: ClassVar[bool] = False
    shares_sessions: ClassVar[bool] = False  # whether a session may be on both sides
    counts_from: ClassVar[str | None] = None  # "start" or "end", if that of the log places the cut
    needs_times: ClassVar[bool] = True
    needs_time_order: ClassVar[bool] = False  # of each session's clicks
    needs_events: ClassVar[bool] = False

    by: str = ""
    session_date: Literal["last-click", "last-row", "last-row-second"] = "last-click"
    unseen_items: Literal["keep", "drop"] = "keep"
    validation: bool = True

    @abstractmethod
    def cuts(self, sessions: "Blocks", extent: Extent) -> list[Cut]:
        """One cut, or one for each fold."""

    def validation_cut(self, train: "Blocks", extent: Extent) -> Cut:
        """How to cut a validation split from train. By default, by the same rule."""
        return self.cuts(train, extent)[0]

    def test_steps(self) -> dict[str, ses.Change]:
        """Further changes to the test sessions, by the names of their steps."""
        return {}

    def window(self, *, counts_items: bool) -> tuple[int | None, int | None] | None:
        """The first and last time that must be read, if the split's dates say so."""
        return None

    def notes(self) -> list[str]:
        """Warnings on fields that have no effect, or another than it seems."""
        return []

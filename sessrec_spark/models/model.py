"""What a model is: its parameters, and how it makes lists."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import ConfigDict, Field

from sessrec_spark.core.settings import Options, Settings
from sessrec_spark.models.item_codes import Recommend
from sessrec_spark.models.replay.contexts import CountingRule

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from sessrec_spark.models.corpus import Corpus

Space = Mapping[str, Sequence[Any]]


class Replay(Options):
    update: Literal["event", "session"] = "event"
    """Learn at each click, or once its session has ended."""
    pool: int = Field(default=1000, ge=0)
    """How many of the most recent items are candidates. 0 keeps every item seen."""
    shards: int | None = Field(default=None, ge=1, le=10_000)
    """The number of parts to replay in parallel. No result depends on it."""


class Model(Settings):
    """Its fields are its parameters. It has `fit`, or `predict` if no worker could hold the fit."""

    model_config = ConfigDict(validate_default=True)

    name: ClassVar[str]

    @classmethod
    def space(cls, corpus: "Corpus") -> Space:
        """The values that `tune` tries for each parameter."""
        return {}

    def fit(self, corpus: "Corpus") -> Recommend:
        """Learn from train. The function that it returns is sent to the workers.

        It lists up to `corpus.top` items for each prefix, and heeds `corpus.exclude_seen`.
        """
        raise NotImplementedError

    def predict(self, corpus: "Corpus") -> "DataFrame":
        """EXAMPLE_ID and ITEMS for every example."""
        return corpus.recommend(self.fit(corpus))

    def check(self, corpus: "Corpus") -> Iterator[str]:
        """Refuse a dataset that the model cannot take, and yield warnings, before any work."""
        if "time_decay_days" in type(self).model_fields and not corpus.has_times:
            yield f"The dataset has no times, so {self.name}'s time_decay_days has no effect."


class CountingModel(Model):
    """A model that only counts what follows what, and so can be replayed in parallel."""

    def rule(self, corpus: "Corpus") -> CountingRule:
        raise NotImplementedError

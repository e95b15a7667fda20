"""The fields of a run file; docs/scheduling.md explains each."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from sessrec_spark.core.settings import Settings, nested
from sessrec_spark.evaluation.options import Evaluation
from sessrec_spark.models.parameters import MAX_TOP
from sessrec_spark.predictions.source import Reading
from sessrec_spark.readers.log_format import OneOrMore
from sessrec_spark.reports.model import MEAN, MetricRow
from sessrec_spark.reports.paper_layout import PaperLayout

REPORT = "report"

BadRows = Literal["error", "skip"]
Update = Literal["event", "session"]
Share = Annotated[float, Field(ge=0, le=1)]
Tables = Annotated[dict[str, Any], AfterValidator(nested)]  # "a.b" = 1 means a.b = 1


class Source(Reading):
    name: str = Field(min_length=1)  # runs of one model are NAME#1, NAME#2...
    path: OneOrMore = Field(min_length=1)

    @property
    def data(self) -> str | list[str]:
        return self.path[0] if len(self.path) == 1 else list(self.path)


class DatasetPlan(Settings):
    name: str = Field(pattern=r"^[A-Za-z0-9][\w.-]*$")
    raw: OneOrMore = ()
    protocol: str | dict[str, Any] | None = None
    changes: Tables = Field(default_factory=dict, alias="set")
    stream: bool = False
    bad_rows: BadRows = "error"
    train: str | None = None
    test: str | None = None
    validation: str | None = None
    path: str | None = None

    baselines: OneOrMore = ()
    tuned: OneOrMore = ()
    trials: int = Field(default=50, ge=1)
    seed: int = Field(default=0, ge=0)
    exclude_seen: bool | None = None  # by default as in [evaluate]
    adaptive: OneOrMore = ()
    updates: tuple[Update, ...] = Field(default=("event",), min_length=1)
    pool: int = Field(default=1000, ge=0)
    shards: int | None = Field(default=None, ge=1, le=10_000)
    top: int = Field(default=20, ge=1, le=MAX_TOP)
    parameters: Tables = Field(default_factory=dict)
    predictions: tuple[Source, ...] = ()

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        origins = [(self.raw, self.protocol is not None), (self.train, self.test), (self.path,)]
        if sum(map(any, origins)) != 1 or not any(map(all, origins)):
            raise ValueError("give `raw` and `protocol`, or `train` and `test`, or `path`")
        if (self.stream and not self.raw) or (self.changes and self.path):
            raise ValueError("`stream` and `set` say how to make a dataset, and this one is made")
        if self.validation and not self.train:
            raise ValueError("`validation` is a file to import, beside `train` and `test`")
        if not (self.baselines or self.tuned or self.adaptive or self.predictions):
            raise ValueError("there is nothing to score: add `baselines` or `predictions`")
        if self.stream and (self.baselines or self.tuned):
            raise ValueError("a stream has no train set: use `adaptive` instead of `baselines`")
        if {"trials", "seed"} & self.model_fields_set and not self.tuned:
            raise ValueError("`trials` and `seed` have no effect without `tuned`")
        return self


class Gate(Settings):
    model: str
    dataset: str | None = None  # by default, every dataset that has the model
    metric: str = "hr"
    k: int | None = None  # by default the largest that the model has
    segment: str | None = None
    group: str | None = None  # by default, each of the segment's
    at_least: Share | None = None
    max_missing: Share | None = None  # of the examples
    not_worse_than: str | None = None
    not_worse_than_last_run: bool = False

    @model_validator(mode="after")
    def _has_one_rule(self) -> Self:
        rules = [self.at_least, self.max_missing, self.not_worse_than]
        if sum(rule is not None for rule in rules) + self.not_worse_than_last_run != 1:
            raise ValueError(
                "give one of `at_least`, `max_missing`, `not_worse_than`, `not_worse_than_last_run`"
            )
        if self.group is not None and not self.segment:
            raise ValueError("`group` is one value of a `segment`, so name that too")
        if self.segment and self.max_missing is not None:
            raise ValueError("`max_missing` counts over all examples, and takes no `segment`")
        return self

    def names(self, row: MetricRow) -> bool:
        """Whether the row has this gate's figure. A collection's is the mean of its folds."""
        is_there = self.dataset in (None, row.dataset) and row.fold in ("", MEAN)
        is_figure = (row.model, row.metric) == (self.model, self.metric)
        return is_there and is_figure and self.k in (None, row.k)


class DataGate(Settings):
    dataset: str | None = None  # by default, every one
    min_examples: Share | None = None  # of the median of the recent runs that passed
    min_day_rows: Share | None = None  # each test day's, of the median of the days before
    max_bad_rows: Share | None = None  # these three, of the rows read
    max_duplicate_rows: Share | None = None
    max_late_rows: Share | None = None

    @model_validator(mode="after")
    def _has_a_rule(self) -> Self:
        if not self.model_fields_set - {"dataset"}:
            raise ValueError("give a rule, such as `min_examples` or `max_bad_rows`")
        return self


class ReportPlan(PaperLayout):
    k: int | None = None  # of the main table
    figures: bool = False


class Study(Settings):
    out: str = Field(min_length=1)
    history: str = Field(min_length=1)  # by default `out`, with "history" in place of its date
    compare_from: date = date.min  # gates take no run before it as their reference
    evaluate: Evaluation = Field(default_factory=Evaluation)
    report: ReportPlan = Field(default_factory=ReportPlan)
    datasets: tuple[DatasetPlan, ...] = Field(min_length=1)
    data_gates: tuple[DataGate, ...] = ()
    gates: tuple[Gate, ...] = ()

    @model_validator(mode="after")
    def _has_distinct_names(self) -> Self:
        names = [REPORT, "history", *(dataset.name.lower() for dataset in self.datasets)]
        if len(set(names)) < len(names):
            raise ValueError("each dataset needs a name of its own, other than report and history")
        return self

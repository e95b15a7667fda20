"""The steps of a run. Each is one call to the public API, and holds all that the call is told."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import sessrec_spark as sr
from sessrec_spark.core.errors import InputError
from sessrec_spark.evaluation.options import Evaluation
from sessrec_spark.models.parameters import Replay
from sessrec_spark.protocols.definition import Protocol
from sessrec_spark.storage.files import CATALOG_PREFIX, join
from sessrec_spark.studies.definition import BadRows, Source


@dataclass(frozen=True)
class Input:
    path: str
    protocol: Protocol | None = None  # of a log, since it may read only some days, or one version


@dataclass(frozen=True)
class Step(ABC):
    description: str
    out: str

    @abstractmethod
    def inputs(self) -> list[Input]: ...

    @abstractmethod
    def run(self) -> None: ...

    def is_reusable(self) -> bool:
        return True

    def makes(self, given: Input) -> bool:
        return f"{given.path}/".startswith(f"{self.out}/")


@dataclass(frozen=True)
class Prepare(Step):
    raw: tuple[str, ...]
    protocol: Protocol
    stream: bool
    bad_rows: BadRows

    def inputs(self) -> list[Input]:
        prefix = CATALOG_PREFIX if self.protocol.reader.format == "table" else ""
        return [Input(prefix + path.removeprefix(prefix), self.protocol) for path in self.raw]

    def run(self) -> None:
        sr.prepare(
            self.raw,
            self.protocol,
            out=self.out,
            stream=self.stream,
            bad_rows=self.bad_rows,
            overwrite=True,
        )


@dataclass(frozen=True)
class Import(Step):
    train: str
    test: str
    validation: str | None
    name: str
    settings: dict[str, Any]

    def inputs(self) -> list[Input]:
        return [Input(path) for path in (self.train, self.test, self.validation) if path]

    def run(self) -> None:
        sr.import_split(
            self.train,
            self.test,
            validation=self.validation,
            out=self.out,
            name=self.name,
            settings=self.settings,
            overwrite=True,
        )


@dataclass(frozen=True)
class _OfModel(Step):
    dataset: str
    model: str

    def inputs(self) -> list[Input]:
        return [Input(self.dataset)]


@dataclass(frozen=True)
class Tune(_OfModel):
    trials: int
    seed: int
    exclude_seen: bool

    @property
    def best(self) -> str:
        return join(self.out, "best.toml")

    def run(self) -> None:
        try:
            self._search(anew=False)
        except InputError as error:
            if error.path != self.out:
                raise
            self._search(anew=True)  # the folder held another search, as on other data

    def _search(self, *, anew: bool) -> None:
        sr.tune(
            self.dataset,
            self.model,
            trials=self.trials,
            seed=self.seed,
            exclude_seen=self.exclude_seen,
            out=self.out,
            overwrite=anew,
        )


@dataclass(frozen=True)
class Baseline(_OfModel):
    parameters: dict[str, Any] | str  # or the file that tuning wrote
    top: int
    exclude_seen: bool

    def inputs(self) -> list[Input]:
        return [Input(path) for path in (self.dataset, self.parameters) if isinstance(path, str)]

    def run(self) -> None:
        sr.baseline(
            self.dataset,
            self.model,
            parameters=self.parameters,
            top=self.top,
            exclude_seen=self.exclude_seen,
            out=self.out,
            overwrite=True,
        )


@dataclass(frozen=True)
class Adaptive(_OfModel):
    parameters: dict[str, Any]
    top: int
    replay: Replay

    def is_reusable(self) -> bool:
        return ":" not in self.model  # a user's class may have changed, with all that it imports

    def run(self) -> None:
        sr.adaptive(
            self.dataset,
            self.model,
            **self.replay.model_dump(),
            parameters=self.parameters,
            top=self.top,
            out=self.out,
            overwrite=True,
        )


@dataclass(frozen=True)
class Evaluate(Step):
    truth: str
    name: str
    sources: list[Source]
    options: Evaluation
    ks: tuple[int, ...] | None  # None if the run file leaves the cut-offs to the default
    gated: list[tuple[str, int]]  # each model and cut-off that a gate names

    def inputs(self) -> list[Input]:
        lists = [path for source in self.sources for path in source.path]
        return [Input(path) for path in (self.truth, *lists, self.options.popular_items) if path]

    def run(self) -> None:
        rows = self._evaluate(self.ks).content.metrics
        given = {(row.model, row.k) for row in rows if row.k}
        # The default leaves out a cut-off that a model's lists don't reach. A gate asks for it.
        if self.ks is None and (lacking := set(self.gated) - given):
            self._evaluate(tuple(sorted({k for _, k in given | lacking})))

    def _evaluate(self, ks: tuple[int, ...] | None) -> "sr.Report":
        predictions = {
            source.name: sr.Predictions(source.data, **source.model_dump(exclude={"name", "path"}))
            for source in self.sources
        }
        options = self.options.model_dump(exclude={"k"}, exclude_unset=True)
        if ks:
            options["ks"] = ks
        return sr.evaluate(
            self.truth, predictions, **options, name=self.name, out=self.out, overwrite=True
        )

    def report(self) -> "sr.Report":
        report = sr.open_report(self.out)
        scored = {found.model for found in report.content.diagnostics}
        for source in self.sources:
            if source.name not in scored:  # they name themselves, and would slip past its gates
                remedy = "Give each model's own folder, under a name of its own"
                raise InputError(f"{source.name} holds several models", remedy, source.path[0])
        return report

"""From a run file to its steps. All of it is checked here, before an engine starts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date

from sessrec_spark.core import console
from sessrec_spark.core.errors import InputError
from sessrec_spark.evaluation.options import models_of, require_model
from sessrec_spark.models.parameters import Plugin, Replay, choose
from sessrec_spark.protocols.library import is_file, load_protocol, protocol_for_import, protocol_of
from sessrec_spark.storage.files import join
from sessrec_spark.storage.outputs import require_folder_name
from sessrec_spark.studies import checks
from sessrec_spark.studies.definition import REPORT, DatasetPlan, Gate, Source, Study
from sessrec_spark.studies.run_file import RunFile, has_date, settings_storage
from sessrec_spark.studies.steps import (
    Adaptive,
    Baseline,
    Evaluate,
    Import,
    Input,
    Prepare,
    Step,
    Tune,
)


@dataclass(frozen=True)
class Plan:
    run_file: RunFile
    day: date
    study: Study
    datasets: dict[str, Step] = field(default_factory=dict)  # those to make, by name
    predictions: list[Step] = field(default_factory=list)
    evaluations: list[Evaluate] = field(default_factory=list)

    @property
    def steps(self) -> list[Step]:
        return [*self.datasets.values(), *self.predictions, *self.evaluations]

    @property
    def gates(self) -> list[Gate]:
        """Return the gates, each with its k if the run file names the cut-offs."""
        options = self.study.evaluate
        largest = max(options.k) if "k" in options.model_fields_set else None
        return [gate.model_copy(update={"k": gate.k or largest}) for gate in self.study.gates]

    @property
    def inputs(self) -> list[Input]:
        """Those that no step makes."""
        given = {one.path: one for step in self.steps for one in step.inputs()}
        return [one for one in given.values() if not any(step.makes(one) for step in self.steps)]

    @property
    def paths(self) -> list[str]:
        return [*(given.path for given in self.inputs), self.study.out, self.study.history]


def plan_study(run_file: RunFile, day: date) -> Plan:
    study, path, models = run_file.study(day), run_file.path, {}
    plan = Plan(run_file, day, study)
    with _located(path, "out"):
        require_folder_name(study.out)
    with _located(path, "history"):
        require_folder_name(study.history)
        if has_date(run_file.settings["history"]):
            checks.check_dated_history(study)
            console.warn("`history` holds a date, so the trend will lack the runs of other dates.")
    for dataset in study.datasets:
        with _located(path, f"dataset {dataset.name}"):
            _add(plan, dataset)
            models[dataset.name] = list(models_of([s.name for s in plan.evaluations[-1].sources]))
            if study.evaluate.reference:
                require_model(study.evaluate.reference, models[dataset.name], "the reference")
    for number, data_gate in enumerate(study.data_gates, start=1):
        with _located(path, f"data gate {number}"):
            checks.check_dataset(data_gate.dataset, models)
    for number, gate in enumerate(study.gates, start=1):
        with _located(path, f"gate {number}"):
            checks.check_gate(gate, study.evaluate, models)
    with _located(path, REPORT):
        checks.check_report(study.report, study.evaluate, models)
    return plan


@contextmanager
def _located(run_file: str, part: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        place = ", ".join(filter(None, [part, error.path, error.place]))
        raise InputError(error.problem, error.remedy, run_file, place) from error


def _add(plan: Plan, dataset: DatasetPlan) -> None:
    name, options, home = dataset.name, plan.study.evaluate, join(plan.study.out, dataset.name)
    path = dataset.path or join(home, "dataset")
    if not dataset.path:
        plan.datasets[name] = _making(dataset, path)
    sources = _add_models(plan, dataset, path)
    ks = options.k if "k" in options.model_fields_set else None
    made = [source.name for source in sources]
    sources += dataset.predictions
    models = models_of([source.name for source in sources])
    gated = [
        (model, gate.k)
        for gate in plan.study.gates
        for model in models
        if gate.k and gate.dataset in (None, name) and model in (gate.model, gate.not_worse_than)
    ]
    asked = [*(ks or ()), *(k for model, k in gated if model in made)]
    if made and dataset.top < max(asked, default=0):
        raise InputError(f"lists of {dataset.top} are shorter than the largest k", "Raise `top`")
    plan.evaluations.append(
        Evaluate(f"Evaluate {name}", join(home, REPORT), path, name, sources, options, ks, gated)
    )


def _making(dataset: DatasetPlan, out: str) -> Step:
    name, changes = dataset.name, dataset.changes
    if dataset.train and dataset.test:
        protocol_for_import(name, changes, pickled=False)
        return Import(
            f"Import {name}", out, dataset.train, dataset.test, dataset.validation, name, changes
        )
    if isinstance(given := dataset.protocol, str):
        with settings_storage([given] * is_file(given)) as storage:
            protocol = load_protocol(storage, given, changes)
    else:
        protocol = protocol_of(given or {}, name, changes, "protocol")
    return Prepare(f"Prepare {name}", out, dataset.raw, protocol, dataset.stream, dataset.bad_rows)


def _add_models(plan: Plan, dataset: DatasetPlan, path: str) -> list[Source]:
    """Returns where their lists will be."""
    home, top, sources = join(plan.study.out, dataset.name), dataset.top, []
    unseen = (
        plan.study.evaluate.exclude_seen if dataset.exclude_seen is None else dataset.exclude_seen
    )

    def listing(label: str) -> tuple[str, str, str]:
        sources.append(Source(name=label, path=(out := join(home, "predictions", label),)))
        return f"Predict {dataset.name} with {label}", out, path

    static, adaptive = choose(dataset.baselines, dataset.adaptive, dataset.parameters)
    for name, fixed in static.items():
        plan.predictions.append(Baseline(*listing(name), name, fixed.model_dump(), top, unseen))
    for name in choose(dataset.tuned, [], {})[0]:
        description, out = f"Tune {name} on {dataset.name}", join(home, "tuning", name)
        tune = Tune(description, out, path, name, dataset.trials, dataset.seed, unseen)
        plan.predictions.extend(
            [tune, Baseline(*listing(f"{name}-tuned"), name, tune.best, top, unseen)]
        )
    for name, model in adaptive.items():
        if isinstance(model, Plugin):
            model.load()
            chosen = model.reference, {name: model.arguments}
        else:
            chosen = name, model.model_dump()
        for update in dataset.updates:
            label = name if dataset.stream and update == "event" else f"{name}-{update}"
            replay = Replay(update=update, pool=dataset.pool, shards=dataset.shards)
            plan.predictions.append(Adaptive(*listing(label), *chosen, top, replay))
    return sources

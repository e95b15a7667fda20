"""The search for a model's best parameters. Its folder is rewritten whole after each trial."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sessrec_spark.core import columns as col
from sessrec_spark.core import console
from sessrec_spark.core.errors import InputError
from sessrec_spark.core.spelling import setting
from sessrec_spark.datasets.manifest import VALIDATION, is_dataset
from sessrec_spark.datasets.store import Dataset, open_dataset
from sessrec_spark.engine.session import Engine, current, job, running
from sessrec_spark.engine.tasks import array_position
from sessrec_spark.models import parameter_files
from sessrec_spark.models.corpus import Corpus
from sessrec_spark.models.model import Model, Space
from sessrec_spark.storage.files import Storage, join
from sessrec_spark.storage.outputs import recover, staged_output

K = 20
_STATE, _BEST = "search.json", "best.toml"


@dataclass(frozen=True)
class Tuning:
    """A search's result. It stands for the path of its best.toml, so `baseline` takes it."""

    best: dict[str, Any]
    trials: pd.DataFrame  # trials.csv
    path: str

    def __fspath__(self) -> str:
        return join(self.path, _BEST)


class Trial(BaseModel):
    parameters: dict[str, Any]
    mrr: float
    hr: float


class Search(BaseModel):
    """The trials so far, and all that decides the next."""

    model: str
    train_id: str
    split_id: str
    seed: int
    exclude_seen: bool
    fixed_parameters: dict[str, Any]
    space: dict[str, list[Any]]
    trials: list[Trial] = []

    @property
    def best(self) -> Trial:
        return max(self.trials, key=lambda trial: trial.mrr)  # of equals, the first

    def table(self) -> pd.DataFrame:
        rows = ({f"mrr@{K}": t.mrr, f"hr@{K}": t.hr} | t.parameters for t in self.trials)
        return pd.DataFrame(rows).rename_axis("trial").reset_index()


def open_validation(engine: Engine, path: str) -> Dataset:
    """Open a dataset's validation split. Where there is one, nothing else of it is opened."""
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


def mrr_and_hr(examples: DataFrame, lists: DataFrame, total: int) -> tuple[float, float]:
    """Score lists at `K`. Ranks are counted, so that no sum depends on the partitions."""
    target = F.explode(col.TARGETS) if col.TARGETS in examples.columns else F.col(col.TARGET)
    truth = examples.select(col.EXAMPLE_ID, target.alias(col.TARGET))
    rank = array_position(F.col(col.ITEMS), F.col(col.TARGET))
    hits = truth.join(lists, col.EXAMPLE_ID, "inner").where(rank.between(1, K))
    best = hits.groupBy(col.EXAMPLE_ID).agg(F.min(rank).alias(col.RANK))
    counts = {row[0]: row[1] for row in best.groupBy(col.RANK).count().collect()}
    shares = np.array([counts.get(place, 0) for place in range(1, K + 1)]) / total
    return float((shares / np.arange(1, K + 1)).sum()), float(shares.sum())


def tune(corpus: Corpus, start: Model, trials: int, seed: int, out: str, overwrite: bool) -> Tuning:
    """The parameters that were set on `start` stay as they are."""
    storage, search = current().storage, _new_search(corpus, start, seed)
    if not search.space:
        console.warn(f"{start.name} has no parameter to search, so one trial is made.")
        trials = 1
    if not overwrite:
        search = _resumed(storage, out, search, trials)
    for number in range(len(search.trials), trials):
        replaces = overwrite or number > 0
        inputs = [corpus.dataset.path]
        with (
            staged_output(storage, out, "tuning", overwrite=replaces, inputs=inputs) as stage,
            running(),  # what a trial stores and sends to the tasks is removed when it ends
            job(f"Trial {number + 1} of {trials} of {start.name}"),
        ):
            search.trials.append(_next_trial(search, start, corpus))
            _write(storage, stage, search, type(start)(**search.best.parameters))
    return Tuning(search.best.parameters, search.table(), storage.absolute(out))


def suggest(space: Space, trials: list[Trial], seed: int) -> dict[str, Any]:
    """Optuna's next choice. It follows from these alone, so a search may stop at any trial."""
    import optuna

    choices: Any = {k: optuna.distributions.CategoricalDistribution(v) for k, v in space.items()}
    own_seed = np.random.default_rng([seed, len(trials)]).integers(2**32)
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=int(own_seed))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    optuna.logging.set_verbosity(verbosity)
    for trial in trials:
        values = {key: trial.parameters[key] for key in space}
        study.add_trial(optuna.create_trial(params=values, distributions=choices, value=trial.mrr))
    return study.ask(choices).params


def _new_search(corpus: Corpus, start: Model, seed: int) -> Search:
    fixed, defaults = start.model_dump(exclude_unset=True), start.model_dump()
    space = {
        key: list(dict.fromkeys([*values, defaults[key]]))
        for key, values in start.space(corpus).items()
        if key not in fixed
    }
    return Search(
        model=start.name,
        train_id=corpus.manifest.train_id,
        split_id=corpus.manifest.split_id,
        seed=seed,
        exclude_seen=corpus.exclude_seen,
        fixed_parameters=fixed,
        space=space,
    )


def _resumed(storage: Storage, out: str, search: Search, trials: int) -> Search:
    recover(storage, out)
    if not storage.is_folder(out) or not storage.entry(join(out, _STATE)):
        return search
    remedy = f"Add {setting('overwrite', True)} to start anew, or choose another {setting('out')}"
    try:
        stored = Search.model_validate_json(storage.read_bytes(join(out, _STATE)))
    except ValidationError as error:
        raise InputError(f"its {_STATE} is damaged", remedy, out) from error
    for name, value in search:
        if name != "trials" and getattr(stored, name) != value:
            raise InputError(f"it holds a search that differs in its {name}", remedy, out)
    if len(stored.trials) > trials:
        console.warn(f"{out} has {len(stored.trials)} trials already, and all are kept.")
    return stored


def _next_trial(search: Search, start: Model, corpus: Corpus) -> Trial:
    drawn = suggest(search.space, search.trials, search.seed) if search.trials else {}
    model = type(start)(**start.model_dump() | drawn)
    for earlier in search.trials:
        if earlier.parameters == model.model_dump():
            return earlier
    total = corpus.manifest.counts.test_examples
    mrr, hr = mrr_and_hr(corpus.examples, model.predict(corpus), total)
    return Trial(parameters=model.model_dump(), mrr=mrr, hr=hr)


def _write(storage: Storage, folder: str, search: Search, best: Model) -> None:
    remark = f"the best of {len(search.trials)} trials, MRR@{K} {search.best.mrr:.6f}"
    storage.write_text(join(folder, _BEST), parameter_files.as_tuned(best, search.split_id, remark))
    storage.write_text(join(folder, "trials.csv"), search.table().to_csv(index=False))
    storage.write_text(join(folder, _STATE), search.model_dump_json(indent=2))

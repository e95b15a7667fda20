"""The search for a model's best parameters. Its folder is rewritten whole after each trial."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError

from sessrec_spark.core import console
from sessrec_spark.core.errors import InputError
from sessrec_spark.core.spelling import setting
from sessrec_spark.models import parameter_files
from sessrec_spark.models.corpus import Corpus
from sessrec_spark.models.model import Model, Space
from sessrec_spark.models.validation import K, Scorer
from sessrec_spark.storage.files import Storage, join
from sessrec_spark.storage.outputs import recover, staged_output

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


def tune(corpus: Corpus, start: Model, trials: int, seed: int, out: str, overwrite: bool) -> Tuning:
    """The parameters that were set on `start` stay as they are."""
    storage, search = corpus.engine.storage, _new_search(corpus, start, seed)
    if not search.space:
        console.warn(f"{start.name} has no parameter to search, so one trial is made.")
        trials = 1
    if not overwrite:
        search = _resumed(storage, out, search, trials)
    scorer = Scorer.of(corpus)
    for number in range(len(search.trials), trials):
        replaces = overwrite or number > 0
        with (
            staged_output(
                storage, out, "tuning", overwrite=replaces, inputs=[corpus.dataset.path]
            ) as stage,
            console.step(f"Trial {number + 1} of {trials} of {start.name}"),
        ):
            search.trials.append(_next_trial(search, start, scorer))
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


def _next_trial(search: Search, start: Model, scorer: Scorer) -> Trial:
    drawn = suggest(search.space, search.trials, search.seed) if search.trials else {}
    model = type(start)(**start.model_dump() | drawn)
    for earlier in search.trials:
        if earlier.parameters == model.model_dump():
            return earlier
    mrr, hr = scorer.score(model)
    return Trial(parameters=model.model_dump(), mrr=mrr, hr=hr)


def _write(storage: Storage, folder: str, search: Search, best: Model) -> None:
    remark = f"the best of {len(search.trials)} trials, MRR@{K} {search.best.mrr:.6f}"
    storage.write_text(join(folder, _BEST), parameter_files.as_tuned(best, search.split_id, remark))
    storage.write_text(join(folder, "trials.csv"), search.table().to_csv(index=False))
    storage.write_text(join(folder, _STATE), search.model_dump_json(indent=2))

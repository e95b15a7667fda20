"""From names and parameters to models. No Spark."""

import pkgutil
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

from sessrec_spark.core import console
from sessrec_spark.core.errors import InputError
from sessrec_spark.core.settings import nested, suggest, validate
from sessrec_spark.core.spelling import setting
from sessrec_spark.models import baselines
from sessrec_spark.models.model import CountingModel, Model
from sessrec_spark.models.replay.plugin import Plugin

MAX_TOP = 10_000
# What `all` stands for. It is fixed, so that a new model changes nobody's report.
ALL = ("pop", "spop", "itemknn", "markov", "ar", "sr", "sknn", "vsknn", "stan", "ct")


def _built_in() -> dict[str, type[Model]]:
    files = pkgutil.iter_modules(baselines.__path__, f"{baselines.__name__}.")
    members = [one for file in files for one in vars(import_module(file.name)).values()]
    models = [one for one in members if isinstance(one, type) and issubclass(one, Model)]
    named = {model.name: model for model in models if "name" in vars(model)}
    return {name: named[name] for name in (*ALL, *named)}


STATIC = _built_in()
ADAPTIVE = {name: model for name, model in STATIC.items() if issubclass(model, CountingModel)}


def choose(
    static: Sequence[str], adaptive: Sequence[str | type], parameters: Mapping[str, Any]
) -> tuple[dict[str, Model], dict[str, CountingModel | Plugin]]:
    """Models by name. `KEY` sets a parameter of all that have it, and `MODEL.KEY` of one."""
    parameters = nested(parameters)
    chosen = _models(static, STATIC, parameters), _models(adaptive, ADAPTIVE, parameters)
    models = {**chosen[0], **chosen[1]}
    known = {key for model in models.values() for key in model.model_dump()}
    for key, value in parameters.items():
        choices = models.keys() if isinstance(value, Mapping) else known
        if key not in choices:
            what = "is called" if isinstance(value, Mapping) else "has a parameter"
            problem = f"no chosen model {what} {key!r} ({suggest(key, sorted(choices))})"
            raise InputError(problem, "Name a parameter as KEY, or as MODEL.KEY for one model")
    _warn_of_overridden(models, parameters)
    return chosen


def _models(
    asked: Sequence[str | type], known: Mapping[str, type[Model]], parameters: Mapping[str, Any]
) -> dict[str, Any]:
    shared = {key: value for key, value in parameters.items() if not isinstance(value, Mapping)}
    every = [name for name in ALL if name in known]
    models: dict[str, Model | Plugin] = {}
    for given in dict.fromkeys(n for one in asked for n in (every if one == "all" else [one])):
        kind = given if isinstance(given, type) else None
        reference = f"{kind.__module__}:{kind.__name__}" if kind else str(given)
        name = reference.rpartition(":")[2]
        own = {} if name in shared else parameters.get(name, {})
        if reference in known:
            fitting = {key: shared[key] for key in known[name].model_fields if key in shared}
            models[name] = validate(known[name], fitting | own, name)
        elif known is ADAPTIVE and ":" in reference:
            if name in models or name in known or not name.isidentifier():
                raise InputError(f"{reference!r} has no class name of its own", "Rename the class")
            models[name] = Plugin(reference, shared | own, kind)
        else:
            choice = "it cannot be replayed" if reference in STATIC else suggest(reference, known)
            yours = ", or package.module:Class" if known is ADAPTIVE else ""
            problem = f"there is no model {reference!r} here ({choice})"
            raise InputError(problem, f"Choose among {', '.join(known)}{yours}")
    return models


def _warn_of_overridden(
    models: Mapping[str, Model | Plugin], parameters: Mapping[str, Any]
) -> None:
    """A KEY is of no use if each model that has it is given its own."""
    own = {name: values for name, values in parameters.items() if isinstance(values, Mapping)}
    for key in sorted(parameters.keys() - own.keys()):
        takers = [name for name, model in models.items() if key in model.model_dump()]
        if all(key in own.get(name, {}) for name in takers):
            used = " and ".join(setting(f"parameters.{n}.{key}", own[n][key]) for n in takers)
            unused = setting(f"parameters.{key}", parameters[key])
            console.warn(f"{unused} has no effect: it gives way to {used}.")

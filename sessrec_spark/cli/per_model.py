"""Parse the flags of `evaluate` that name a model, such as `--ids gru=index0`."""

from collections.abc import Sequence
from glob import escape, iglob
from pathlib import Path
from typing import Any

from sessrec_spark.core.errors import InputError
from sessrec_spark.core.settings import suggest
from sessrec_spark.core.spelling import setting
from sessrec_spark.evaluation.options import default_name, models_of


def paths_and_options(
    predictions: Sequence[str], said: dict[str, list[str]]
) -> tuple[dict[str, str], dict[str, dict[str, Any]]]:
    """Return each model's path, and the options given for it alone. Those for all are under ""."""
    named = [_named(text) for text in predictions]
    runs = [name for name, _ in named]
    owners = models_of(runs) | {name: [name] for name in runs} | {"": [""]}
    options: dict[str, dict[str, Any]] = {name: {} for name in ["", *runs]}
    for option, texts in said.items():
        for text in texts:
            owner, _, value = text.partition("=") if "=" in text[1:] else ("", "", text)
            for run in runs:
                if "=" in run and text.startswith(f"{run}="):  # named after a folder like date=1
                    owner, value = run, text.removeprefix(f"{run}=")
            if owner not in owners:
                problem = f"{text!r} is for no model ({suggest(owner, runs)})"
                raise InputError(problem, "Use a NAME from --predictions NAME=PATH")
            key, _, value = value.partition(":") if option == "columns" else (option, "", value)
            for run in owners[owner]:
                own = options[run].setdefault(option, {}) if option == "columns" else options[run]
                if own.get(key, value) != value:
                    problem = f"{setting(option)} is given twice: {own[key]!r} and {value!r}"
                    raise InputError(problem, "Give it once, or once for each model as NAME=VALUE")
                own[key] = value
    return dict(named), options


def _named(text: str) -> tuple[str, str]:
    """Return a model's name and path. A path may hold = too, as in lists/date=2026-03-10."""
    name, equals, path = text.partition("=")
    is_below_folder = "/" in name and _exists(name.rpartition("/")[0] or "/") and not _exists(path)
    if not equals or _exists(text) or is_below_folder or ":/" in name:
        name, path = default_name(text), text
    # The shell leaves a ~ after = alone.
    return name, str(Path(path).expanduser()) if path.startswith("~/") else path


def _exists(path: str) -> bool:
    """Whether a local path or pattern names something."""
    return any(iglob(escape(path))) or any(iglob(path))  # noqa: PTH207

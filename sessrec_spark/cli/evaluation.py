"""The commands that score predictions."""

import re
from collections.abc import Sequence
from enum import StrEnum
from glob import escape, iglob
from pathlib import Path
from typing import Annotated, Any

import typer

import sessrec_spark as sr
from sessrec_spark.cli.common import EngineOption, Out, Overwrite
from sessrec_spark.core import console
from sessrec_spark.core.errors import InputError
from sessrec_spark.core.settings import suggest
from sessrec_spark.core.spelling import setting
from sessrec_spark.evaluation.options import default_name, models_of

commands = typer.Typer()


class MissingRule(StrEnum):
    error = "error"
    miss = "miss"
    skip = "skip"


class Average(StrEnum):
    example = "example"
    session = "session"


class Targets(StrEnum):
    one = "one"
    many = "many"


class Convention(StrEnum):
    trec = "trec"
    replay = "replay"
    rectools = "rectools"


def _per_model(flag: str, values: str, text: str) -> Any:
    return typer.Option(flag, metavar=f"[NAME=]{values}", help=text)


@commands.command()
def evaluate(
    truth: Annotated[
        str,
        typer.Argument(
            metavar="DATASET|TRUTH", help="A dataset, or a table of example_id and target."
        ),
    ],
    predictions: Annotated[
        list[str],
        typer.Option(metavar="NAME=PATH", help="Once per model. Call seeds NAME#1, NAME#2..."),
    ],
    out: Out,
    k: Annotated[
        str | None,
        typer.Option(
            "--k", metavar="K,K...", help="By default, those of 5,10,20 that the lists reach."
        ),
    ] = None,
    missing: Annotated[
        MissingRule, typer.Option(help="miss scores an absent prediction 0; skip leaves it out.")
    ] = MissingRule.error,
    ids: Annotated[
        list[str] | None,
        _per_model("--ids", "raw|index0|index1", "The log's ids, or the protocol's numbers."),
    ] = None,
    rows: Annotated[
        list[str] | None,
        _per_model("--rows", "longest-first|shortest-first", "A keyless matrix's row order."),
    ] = None,
    layout: Annotated[
        list[str] | None,
        _per_model(
            "--layout", "list|wide|scores|ranks|session-rec|full-rank", "If columns do not tell."
        ),
    ] = None,
    columns: Annotated[
        list[str] | None, _per_model("--column", "ROLE:COLUMN", "Your name for one: items:top20.")
    ] = None,
    list_separator: Annotated[
        list[str] | None, _per_model("--list-separator", "TEXT", "What parts the ids in a string.")
    ] = None,
    best_score: Annotated[
        list[str] | None, _per_model("--best-score", "highest|lowest", "Lowest for distances.")
    ] = None,
    time_format: Annotated[
        list[str] | None, _per_model("--time-format", "FORMAT", "Of served lists: iso, epoch_ms...")
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Give the metrics for each of its values."),
    ] = None,
    targets: Annotated[
        Targets, typer.Option(help="many: a truth's repeated example_id gives several targets.")
    ] = Targets.one,
    convention: Annotated[
        Convention, typer.Option(help="Whose MAP and NDCG, with several targets.")
    ] = Convention.trec,
    exclude_seen: Annotated[
        bool, typer.Option("--exclude-seen", help="Take the prefix's items out of each list.")
    ] = False,
    sampled: Annotated[
        int | None, typer.Option(metavar="M", help="Add the expected metrics among M negatives.")
    ] = None,
    catalog_size: Annotated[
        int | None, typer.Option(metavar="N", help="The items that full ranks are among.")
    ] = None,
    fixed_negatives: Annotated[
        bool, typer.Option("--fixed-negatives", help="The lists rank your own sample of items.")
    ] = False,
    reference: Annotated[
        str | None, typer.Option(metavar="NAME", help="Test against this model, not all pairs.")
    ] = None,
    average: Annotated[Average, typer.Option(help="What weighs the same.")] = Average.example,
    rest_of_session: Annotated[
        bool, typer.Option("--rest-of-session", help="Add session-rec's precision, recall and MAP.")
    ] = False,
    head_share: Annotated[float, typer.Option(help="The share of items that is the head.")] = 0.2,
    popular_items: Annotated[
        str | None, typer.Option(metavar="FILE", help="The head's items instead, one to a line.")
    ] = None,
    accept_suspect: Annotated[
        bool, typer.Option("--accept-suspect", help="Score lists that look misaligned.")
    ] = False,
    show_histories: Annotated[
        bool, typer.Option("--show-histories", help="Quote a few visitors' clicks in the report.")
    ] = False,
    name: Annotated[str | None, typer.Option(help="The dataset's name in the report.")] = None,
    overwrite: Overwrite = False,
    engine: EngineOption = None,
) -> None:
    """Score predictions against the ground truth, and write a report."""
    from sessrec_spark.reports.render.terminal import show_report

    said = {"ids": ids, "rows": rows, "layout": layout, "columns": columns}
    said |= {"list_separator": list_separator, "best_score": best_score, "time_format": time_format}
    paths, own = _paths_and_options(predictions, said)
    if k is not None:
        own[""]["ks"] = re.split(r"\s*,\s*|\s+", k.strip())
    report = sr.evaluate(
        truth,
        {model: sr.Predictions(path, **own[model]) for model, path in paths.items()},
        missing=missing.value,
        reference=reference,
        average=average.value,
        by=[column for given in by or [] for column in given.split(",")],
        targets=targets.value,
        convention=convention.value,
        exclude_seen=exclude_seen,
        sampled=sampled,
        catalog_size=catalog_size,
        fixed_negatives=fixed_negatives,
        rest_of_session=rest_of_session,
        head_share=head_share,
        popular_items=popular_items,
        accept_suspect=accept_suspect,
        show_histories=show_histories,
        name=name,
        out=out,
        overwrite=overwrite,
        engine=engine,
        **own[""],
    )
    show_report(report.content)
    console.note(f"Wrote {out}")


def _paths_and_options(
    predictions: Sequence[str], said: dict[str, list[str] | None]
) -> tuple[dict[str, str], dict[str, dict[str, Any]]]:
    """Each model's path, and the options given for it alone. Those for all are under ""."""
    named = [_named(text) for text in predictions]
    runs = [name for name, _ in named]
    owners = models_of(runs) | {name: [name] for name in runs} | {"": [""]}
    options: dict[str, dict[str, Any]] = {name: {} for name in ["", *runs]}
    for option, texts in said.items():
        for text in texts or []:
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

"""The command that merges reports and lays them out for a paper."""

from typing import Annotated, Any

import typer

from sessrec_spark.cli.common import Out, Overwrite
from sessrec_spark.core import console
from sessrec_spark.core.errors import InputError, quoted

commands = typer.Typer()

Texts = list[str] | None


def _option(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text)


@commands.command()
def report(
    reports: Annotated[
        list[str], typer.Argument(metavar="REPORT...", help="Folders that evaluate wrote.")
    ],
    out: Out,
    k: Annotated[
        int | None, typer.Option("--k", help="The table's cut-off, if not each one's largest.")
    ] = None,
    models: Annotated[Texts, _option("--model", "A,B", "The models to show, in order.")] = None,
    groups: Annotated[Texts, _option("--group", "TITLE=A,B", "A heading and its models.")] = None,
    names: Annotated[
        Texts, _option("--rename", "NAME=TEXT", "What to print for a model or a dataset.")
    ] = None,
    metrics: Annotated[
        Texts, _option("--metric", "hr,mrr", "The table's metrics. Figures show the first.")
    ] = None,
    ours: Annotated[
        str | None, _option("--ours", "NAME", "The model to compare with the best baseline.")
    ] = None,
    ablation: Annotated[
        Texts, _option("--ablation", "A,B", "Variants of --ours, for a table of differences.")
    ] = None,
    published: Annotated[
        bool | None, typer.Option(help="Quote the papers' own figures (the default).")
    ] = None,
    figures: Annotated[bool, typer.Option(help="Write figures as PDF and SVG files.")] = True,
    show_histories: Annotated[
        bool,
        typer.Option("--show-histories", help="Keep the visitors' clicks in an older report."),
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Merge reports, and write a paper's tables and figures."""
    from sessrec_spark.reports.render.terminal import show_report
    from sessrec_spark.reports.report import Report, open_report

    layout = {
        "models": _listed(models),
        "groups": {title: _listed([text]) for title, text in _pairs(groups, "--group").items()},
        "names": _pairs(names, "--rename"),
        "metrics": _listed(metrics),
        "ours": ours,
        "ablation": _listed(ablation),
        "published": published,
    }
    given = {name: value for name, value in layout.items() if value or value is False}
    opened = [open_report(path, show_histories=show_histories) for path in reports]
    merged = Report.merge(*opened).arrange(k=k, **given)
    merged.save(out, overwrite, figures=figures)
    show_report(merged.content)
    console.note(f"Wrote {out}")


def _listed(texts: Texts) -> list[str]:
    return [name.strip() for text in texts or () for name in text.split(",")]


def _pairs(texts: Texts, flag: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts or ():
        name, _, value = text.partition("=")
        if not name or not value:
            raise InputError(f"{quoted(text)} is not NAME=VALUE", f"Write {flag} NAME=VALUE")
        if name in pairs:
            raise InputError(f"{flag} has {quoted(name)} twice", "Give it once")
        pairs[name] = value
    return pairs

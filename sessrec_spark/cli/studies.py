"""The commands that go all the way from logs to a report."""

from typing import Annotated

import typer

import sessrec_spark as sr
from sessrec_spark.cli.common import EngineOption, Overwrite, folder_name
from sessrec_spark.core import console

commands = typer.Typer()

_DEMO = "sessrec-demo"


@commands.command()
def run(
    run_file: Annotated[str, typer.Argument(metavar="RUN.toml", help="See conf/ for examples.")],
    date: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="Needed if the file uses {date}.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="Run each date from --date to this.")
    ] = None,
    variables: Annotated[
        list[str] | None, typer.Option("--var", metavar="NAME=VALUE", help="Change one of [vars].")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check, and print the plan.")] = False,
    status: Annotated[
        str | None, typer.Option(metavar="URI", help="Write the outcome there, as JSON.")
    ] = None,
    engine: EngineOption = None,
) -> None:
    """Run a whole study: datasets, baselines, outside predictions, gates and one report."""
    from sessrec_spark.reports.render.terminal import show_report
    from sessrec_spark.studies.status import FailedRun

    report, assignments = None, [text.partition("=") for text in variables or []]
    try:
        report = sr.run(
            run_file,
            date=date,
            until=until,
            variables={name: value if equals else None for name, equals, value in assignments},
            status=status,
            dry_run=dry_run,
            engine=engine,
        )
    except FailedRun as failure:
        report = failure.report
        raise
    finally:
        if report:
            show_report(report.content)


@commands.command()
def demo(
    out: Annotated[
        str | None,
        typer.Option(
            metavar="FOLDER", help=f"By default {_DEMO}, which is replaced.", callback=folder_name
        ),
    ] = None,
    overwrite: Overwrite = False,
    engine: EngineOption = None,
) -> None:
    """Prepare, predict and evaluate on a synthetic log."""
    from sessrec_spark.cli.describe import show_steps
    from sessrec_spark.reports.render.terminal import show_report
    from sessrec_spark.studies.demo import demo

    console.show("This log is synthetic: made-up clicks in Yoochoose's layout, from a fixed seed.")
    dataset, report = demo(out or _DEMO, overwrite=overwrite or out is None, engine=engine)
    show_steps(dataset.manifest)
    show_report(report.content)
    console.note(f"Open {out or _DEMO}/report/report.html for the full report.")

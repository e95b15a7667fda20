"""The commands that make, describe and export datasets."""

from enum import StrEnum
from typing import Annotated

import typer

from sessrec_spark import console
from sessrec_spark.cli.common import DatasetPath, Out, Overwrite, spark_and_storage, storage_for

commands = typer.Typer()

Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a protocol field: split.test_days=7."),
]


class BadRows(StrEnum):
    error = "error"
    skip = "skip"


class ExportFormat(StrEnum):
    srgnn = "srgnn"
    gru4rec = "gru4rec"
    recbole = "recbole"


@commands.command()
def prepare(
    raw: Annotated[
        list[str], typer.Argument(metavar="RAW...", help="Log files or folders, in order.")
    ],
    protocol: Annotated[
        str, typer.Option(metavar="NAME|FILE.toml", help="See sessrec protocols for the names.")
    ],
    out: Out,
    stream: Annotated[
        bool, typer.Option("--stream", help="Make no split, but a stream for sessrec adaptive.")
    ] = False,
    changes: Changes = None,
    bad_rows: Annotated[
        BadRows, typer.Option(help="skip goes on, and keeps the bad rows in skipped/.")
    ] = BadRows.error,
    overwrite: Overwrite = False,
) -> None:
    """Turn a raw log into a dataset, under a protocol."""
    from sessrec_spark.protocols.library import is_file, load_protocol
    from sessrec_spark.settings import parse_assignments
    from sessrec_spark.storage.filesystem import LocalStorage, has_scheme

    assignments = parse_assignments(changes or [], "--set")
    local = LocalStorage()
    is_local = not is_file(protocol) or (not has_scheme(protocol) and local.entry(protocol))
    rules = load_protocol(local, protocol, assignments) if is_local else None
    with spark_and_storage() as (spark, storage):
        from sessrec_spark.commands.info import info
        from sessrec_spark.commands.prepare import prepare

        prepare(
            spark,
            storage,
            raw,
            rules or load_protocol(storage, protocol, assignments),
            out,
            stream=stream,
            skip_bad_rows=bad_rows is BadRows.skip,
            overwrite=overwrite,
        )
        info(storage, out, in_full=False)
    console.note(f"Wrote {out}")


@commands.command("import")
def import_split(
    train: Annotated[str, typer.Option(metavar="FILE", help="A pickle or a table of clicks.")],
    test: Annotated[str, typer.Option(metavar="FILE", help="The same for the test set.")],
    out: Out,
    name: Annotated[str | None, typer.Option(help="The dataset's name in reports.")] = None,
    changes: Changes = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a dataset of a paper's train and test files."""
    from sessrec_spark.settings import parse_assignments

    assignments = parse_assignments(changes or [], "--set")
    with spark_and_storage() as (spark, storage):
        from sessrec_spark.commands.importing import import_split
        from sessrec_spark.commands.info import info

        import_split(
            spark, storage, train, test, out, name=name, changes=assignments, overwrite=overwrite
        )
        info(storage, out, in_full=False)
    console.note(f"Wrote {out}")


@commands.command()
def export(
    dataset: DatasetPath,
    file_format: Annotated[ExportFormat, typer.Option("--format", help="Whose files to write.")],
    out: Out,
    overwrite: Overwrite = False,
) -> None:
    """Write a dataset as the files that a paper's training code loads."""
    with spark_and_storage() as (spark, storage):
        from sessrec_spark.commands.export import export

        export(spark, storage, dataset, file_format.value, out, overwrite=overwrite)
    console.note(f"Wrote {out}")


@commands.command()
def info(dataset: DatasetPath) -> None:
    """Describe a dataset: its steps, its counts and its targets."""
    from sessrec_spark.commands.info import info

    with storage_for(dataset) as storage:
        info(storage, dataset)


@commands.command()
def protocols(name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None) -> None:
    """List the built-in protocols, or print one as a TOML file to start from."""
    from sessrec_spark.commands.info import list_protocols, print_protocol

    if name is None:
        list_protocols()
    else:
        print_protocol(name)

"""What the commands' argument lists share."""

from typing import Annotated, Literal

import typer


def folder_name(out: str | None) -> str | None:
    """Refuse a catalog table as an output, before an engine starts for it."""
    from sessrec_spark.storage.outputs import require_folder_name

    require_folder_name(out or "")
    return out


DatasetPath = Annotated[
    str, typer.Argument(metavar="DATASET", help="A folder made by prepare or import.")
]
Out = Annotated[
    str, typer.Option(metavar="FOLDER", help="The folder to write.", callback=folder_name)
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace an earlier output, once the new one is whole.")
]
EngineOption = Annotated[
    Literal["auto", "spark", "sail"] | None,
    typer.Option("--engine", help="By default SESSREC_ENGINE, or auto.", case_sensitive=False),
]

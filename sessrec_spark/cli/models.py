"""The commands that make predictions."""

from enum import StrEnum
from typing import Annotated

import typer

from sessrec_spark import console
from sessrec_spark.cli.common import DatasetPath, Out, Overwrite, spark_and_storage
from sessrec_spark.models.parameters import ADAPTIVE, MAX_TOP, STATIC, Replay, choose
from sessrec_spark.settings import parse_assignments

commands = typer.Typer()

Parameters = Annotated[
    list[str] | None,
    typer.Option("--param", metavar="[MODEL.]KEY=VALUE", help="A parameter, such as sknn.k=500."),
]
Top = Annotated[int, typer.Option(min=1, max=MAX_TOP, help="The length of each list.")]
_SEVERAL = "or all. Several each get a folder in --out."


class Update(StrEnum):
    event = "event"
    session = "session"


@commands.command()
def baseline(
    dataset: DatasetPath,
    model: Annotated[
        list[str], typer.Option(metavar="NAME", help=f"{', '.join(STATIC)}, {_SEVERAL}")
    ],
    out: Out,
    parameters: Parameters = None,
    top: Top = 20,
    overwrite: Overwrite = False,
) -> None:
    """Fit simple models on train, and predict every test example."""
    models, _ = choose(model, [], parse_assignments(parameters or [], "--param"))
    with spark_and_storage() as (spark, storage):
        from sessrec_spark.commands.predict import predict

        predict(spark, storage, dataset, models, out, top=top, overwrite=overwrite)
    console.note(f"Wrote {out}" + f"/{{{','.join(models)}}}" * (len(models) > 1))


@commands.command()
def adaptive(
    dataset: DatasetPath,
    model: Annotated[
        list[str],
        typer.Option(
            metavar="NAME|package.module:Class", help=f"{', '.join(ADAPTIVE)}, yours, {_SEVERAL}"
        ),
    ],
    out: Out,
    update: Annotated[
        Update, typer.Option(help="Learn at each click, or once its session has ended.")
    ] = Update.event,
    pool: Annotated[
        int, typer.Option(min=0, help="The most recent items that are candidates; 0 for all.")
    ] = 1000,
    shards: Annotated[
        int | None, typer.Option(min=1, max=10_000, help="Parallel parts. No result depends on it.")
    ] = None,
    parameters: Parameters = None,
    top: Top = 20,
    overwrite: Overwrite = False,
) -> None:
    """Replay the clicks in time order: predict, reveal, learn."""
    _, models = choose([], model, parse_assignments(parameters or [], "--param"))
    replay = Replay(update=update.value, pool=pool, shards=shards)
    with spark_and_storage() as (spark, storage):
        from sessrec_spark.commands.predict import predict

        predict(spark, storage, dataset, models, out, top=top, replay=replay, overwrite=overwrite)
    console.note(f"Wrote {out}" + f"/{{{','.join(models)}}}" * (len(models) > 1))

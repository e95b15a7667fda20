"""The commands that score predictions."""

import typer

commands = typer.Typer()

"""The commands that make predictions."""

import typer

commands = typer.Typer()

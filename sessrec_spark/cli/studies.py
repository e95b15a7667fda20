"""The commands that span several datasets."""

import typer

commands = typer.Typer()

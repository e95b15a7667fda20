"""Arguments in, exit code out. Commands import Spark only once their arguments are accepted."""

from sessrec_spark.cli.app import main

__all__ = ["main"]

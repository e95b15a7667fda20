"""Importing a split that someone else made, from pickles of examples or from tables of clicks."""

from sessrec_spark.protocols.importing.command import import_split

__all__ = ["import_split"]

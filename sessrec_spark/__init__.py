"""Exact splits and trustworthy metrics for session-based recommendation, on Spark."""

from sessrec_spark.errors import InputError
from sessrec_spark.version import __version__

__all__ = ["InputError", "__version__"]

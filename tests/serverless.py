"""A pytest plugin under which a Connect server seems to refuse caching, as serverless ones do."""

from pyspark.errors.exceptions.connect import AnalysisException
from pyspark.sql.connect.dataframe import DataFrame


def refuse(*_, **__):
    raise AnalysisException("PERSIST TABLE is not supported on serverless compute")


for method in ("persist", "cache", "unpersist", "checkpoint", "localCheckpoint"):
    setattr(DataFrame, method, refuse)

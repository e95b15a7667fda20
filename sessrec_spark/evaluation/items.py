"""The names of `predictions.items`, under their old module."""

from sessrec_spark.predictions.items import SAY_IDS, Items, NumberedItems, RawItems

__all__ = ["SAY_IDS", "Items", "NumberedItems", "RawItems"]

"""A report's content and its renderings. Nothing here needs Spark."""

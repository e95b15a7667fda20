"""Protocols, and their steps from a log's clicks to a dataset's tables."""

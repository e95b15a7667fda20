"""Predictions and truth tables in any layout, read into one checked form."""

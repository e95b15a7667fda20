"""Importing a split that someone else made, from pickles of examples or from tables of clicks."""

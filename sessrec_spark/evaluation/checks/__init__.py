"""The checks of a join: what is irregular in it, and whether its figures can be trusted."""

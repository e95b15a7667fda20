"""The ground truth of an evaluation: a stored dataset or a plain table, and its examples."""

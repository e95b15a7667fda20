"""The stored dataset, and its conversion from and to the papers' files."""

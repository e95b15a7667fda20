"""File systems, and outputs that are whole or absent."""

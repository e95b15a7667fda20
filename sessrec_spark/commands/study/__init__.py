"""The parts of `run`: its file, its steps, its gates and its history."""

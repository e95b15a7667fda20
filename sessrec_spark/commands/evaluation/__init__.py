"""The parts of `evaluate` that join the stages: opening, aligning and summing up."""

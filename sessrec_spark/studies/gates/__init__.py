"""One class for each kind of gate. `kinds` lists them, and makes them of a run file's tables."""

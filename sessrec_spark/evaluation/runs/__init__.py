"""Opening each run: one model's predictions, or those of one of its seeds."""

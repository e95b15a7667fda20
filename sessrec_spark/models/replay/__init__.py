"""The adaptive replay: predict, reveal, learn, in the order of the clicks."""

"""From predictions and truth to ranks, metrics and their statistics. Nothing here knows a file."""

"""From every example's scores to a report's rows: means, comparisons and explanations."""

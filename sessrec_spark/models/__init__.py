"""The baselines and the adaptive replay. Each gives `example_id` and `items`, and knows no metric."""

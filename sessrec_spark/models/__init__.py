"""The baselines and the adaptive replay. Each gives lists, and knows no metric."""

"""Several models as one proposal: the file, the worst case over its cases, budgets and baselines."""

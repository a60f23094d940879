"""Models with the statsmodels API; import them from ``couplingopt``."""

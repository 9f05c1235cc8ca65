"""The batch analyses: compare, dependence, error budget and factorial."""

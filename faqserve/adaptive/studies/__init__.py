"""Studies: several sessions under one budget, as a suite of tasks or as a race of models."""

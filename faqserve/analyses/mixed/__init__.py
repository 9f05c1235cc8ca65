"""Linear mixed models with random intercepts, fitted by REML."""

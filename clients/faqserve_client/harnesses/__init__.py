"""Runners for lm-eval, Inspect and chat endpoints. A harness is imported only by its own adapter."""

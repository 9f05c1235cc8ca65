"""The real commands, beside plain lm-eval, plain Inspect and a bare loop."""

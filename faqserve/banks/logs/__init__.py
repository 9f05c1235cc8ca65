"""The logs of lm-eval and Inspect as history. Neither harness is needed."""

"""Adaptive evaluation of language models: fewer questions, honest intervals.

`read_bank` reads a benchmark's history, `fit` learns from it, and `evaluate` or `Session` then estimates a
new model's score. `evaluate_suite` covers several tasks, and `select_best` chooses among several models.
`plan` and `backtest` say beforehand what a run will take.
"""

import lazy_loader

# The names in __init__.pyi load on first use, so that a command pays only for the libraries that it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Adaptive evaluation of language models: fewer questions, honest intervals."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from faqserve.adaptive.backtesting.findings import Backtest as Backtest
    from faqserve.adaptive.backtesting.planner import plan as plan
    from faqserve.adaptive.backtesting.runner import backtest as backtest
    from faqserve.adaptive.fitting import FittedBank as FittedBank
    from faqserve.adaptive.fitting import fit as fit
    from faqserve.adaptive.results import Result as Result
    from faqserve.adaptive.session import Session as Session
    from faqserve.analyses.compare.analysis import compare as compare
    from faqserve.analyses.compare.running import compare_llms as compare_llms
    from faqserve.analyses.dependence.analysis import dependence as dependence
    from faqserve.analyses.error_budget.analysis import error_budget as error_budget
    from faqserve.analyses.factorial.analysis import factorial as factorial
    from faqserve.analyses.factorial.plan import factorial_plan as factorial_plan
    from faqserve.banks.bank import Bank as Bank
    from faqserve.banks.reading import read_bank as read_bank
    from faqserve.errors import FaqserveError as FaqserveError
    from faqserve.errors import InputError as InputError

# Names load on first use, so that a command pays only for the libraries that it needs.
_MODULE_OF = {
    "Backtest": "faqserve.adaptive.backtesting.findings",
    "Bank": "faqserve.banks.bank",
    "FaqserveError": "faqserve.errors",
    "FittedBank": "faqserve.adaptive.fitting",
    "InputError": "faqserve.errors",
    "Result": "faqserve.adaptive.results",
    "Session": "faqserve.adaptive.session",
    "backtest": "faqserve.adaptive.backtesting.runner",
    "compare": "faqserve.analyses.compare.analysis",
    "compare_llms": "faqserve.analyses.compare.running",
    "dependence": "faqserve.analyses.dependence.analysis",
    "error_budget": "faqserve.analyses.error_budget.analysis",
    "factorial": "faqserve.analyses.factorial.analysis",
    "factorial_plan": "faqserve.analyses.factorial.plan",
    "fit": "faqserve.adaptive.fitting",
    "plan": "faqserve.adaptive.backtesting.planner",
    "read_bank": "faqserve.banks.reading",
}

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'faqserve' has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return __all__

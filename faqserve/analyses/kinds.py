"""The analyses by name, for callers that treat them alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from faqserve.analyses.compare.analysis import run_compare
from faqserve.analyses.compare.options import CompareOptions
from faqserve.analyses.dependence.analysis import run_dependence
from faqserve.analyses.dependence.options import DependenceOptions
from faqserve.analyses.error_budget.analysis import run_error_budget
from faqserve.analyses.error_budget.options import ErrorBudgetOptions
from faqserve.analyses.factorial.analysis import run_factorial
from faqserve.analyses.factorial.options import FactorialOptions
from faqserve.analyses.options import Options
from faqserve.analyses.results import AnalysisResult
from faqserve.progress import Progress
from faqserve.tables.table import Table


@dataclass(frozen=True)
class Analysis:
    """One kind of analysis: its title, its options and the function that runs it."""

    question: str
    """What it answers, as a title."""
    options: type[Options]
    run: Callable[[Table, Any, Progress], AnalysisResult]


ANALYSES: Mapping[str, Analysis] = {
    "compare": Analysis("Is the difference between systems real?", CompareOptions, run_compare),
    "factorial": Analysis("Which settings move the scores?", FactorialOptions, run_factorial),
    "error-budget": Analysis(
        "Where does the measurement error come from?", ErrorBudgetOptions, run_error_budget
    ),
    "dependence": Analysis("How many independent prompts are there?", DependenceOptions, run_dependence),
}

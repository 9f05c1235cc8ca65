"""The HTML report of each analysis."""

from collections.abc import Callable, Mapping
from typing import Any

from faqserve.analyses.kinds import ANALYSES
from faqserve.analyses.results import AnalysisResult, level_words
from faqserve.reports import compare, dependence, error_budget, factorial
from faqserve.reports.page import Section, render_page

_SECTIONS: Mapping[str, Callable[[Any], list[Section]]] = {
    "compare": compare.sections,
    "factorial": factorial.sections,
    "error-budget": error_budget.sections,
    "dependence": dependence.sections,
}


def render_report(kind: str, result: AnalysisResult) -> str:
    """Return the HTML page for an analysis's result. `kind` is its name, such as `compare`."""
    data = (
        f"Rows used: {result.rows:,}. Rows left out: {result.dropped_rows:,}. "
        f"Intervals are at {level_words(result.level)}."
    )
    sections = [*_SECTIONS[kind](result), Section("Data", [data])]
    return render_page(ANALYSES[kind].question, result.finding, sections, result.notes)

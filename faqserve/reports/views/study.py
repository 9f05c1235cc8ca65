"""The words for a study of either kind."""

from collections.abc import Mapping
from typing import Any

from faqserve.reports.views.race import RaceWords
from faqserve.reports.views.suite import SuiteWords


def study_words(study: Mapping[str, Any]) -> SuiteWords | RaceWords:
    """From a suite or a race as the API gives it. Either has a `view`, a `line` and a `conclusion`."""
    return SuiteWords(study) if study["kind"] == "suite" else RaceWords(study)

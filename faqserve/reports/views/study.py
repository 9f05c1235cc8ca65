"""The words for a study of either kind."""

from collections.abc import Mapping
from typing import Any

from faqserve.reports.views.race import RaceWords
from faqserve.reports.views.suite import SuiteWords


def study_words(study: Mapping[str, Any]) -> SuiteWords | RaceWords:
    """Return the object that gives a study's `view`, `line` and `conclusion`, from the API's study."""
    return SuiteWords(study) if study["kind"] == "suite" else RaceWords(study)

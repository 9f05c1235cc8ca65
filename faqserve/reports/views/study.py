"""The words for a study of either kind."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from faqserve.reports.views.parts import names
from faqserve.reports.views.race import RaceWords
from faqserve.reports.views.suite import SuiteWords
from faqserve_client._views.model import ResultView


def study_words(study: Mapping[str, Any]) -> SuiteWords | RaceWords:
    """Return the object that gives a study's `view`, `line` and `conclusion`, from the API's study."""
    return SuiteWords(study) if study["kind"] == "suite" else RaceWords(study)


def without_deleted_banks(view: ResultView, banks: Sequence[str]) -> ResultView:
    """Return the view of a study whose `banks` have been deleted, without any advice to extend it."""
    if not banks:
        return view
    subject = f"banks {names(banks)} were" if len(banks) > 1 else f"bank {names(banks)} was"
    gone = f"The {subject} deleted, so this run cannot be extended."
    return replace(
        view, next_step=view.next_step if view.outcome == "fail" else None, notes=[gone, *view.notes]
    )

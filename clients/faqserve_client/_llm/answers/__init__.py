"""Grading a model's reply against a reference. The endpoint runner and `run-plan` both grade with this."""

from faqserve_client._llm.answers.grading import GRADERS, grade, votes_for_wrong_answers
from faqserve_client._llm.answers.statements import without_reasoning

__all__ = ["GRADERS", "grade", "votes_for_wrong_answers", "without_reasoning"]

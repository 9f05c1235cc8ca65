"""Choosing a bank's grader, and grading a reply against a question's answer."""

from collections.abc import Callable, Sequence
from typing import Any

from faqserve_client._llm import answers
from faqserve_client._llm.answers.references import UnsuitableError, checked_references, usual_grader
from faqserve_client._runner.functions import load_function
from faqserve_client.errors import InputError
from faqserve_client.harnesses.endpoint.columns import answers_of, choices_of, right_letters
from faqserve_client.types import Question

Grader = Callable[[Question, str], Any]
"""From a question and the model's reply to a score, or to an `Observation` with what its own calls took."""


class BuiltIn:
    """A built-in grader with a bank's references, which are read and checked together."""

    def __init__(self, name: str | None, questions: Sequence[Question]) -> None:
        given = answers_of(questions)
        self._choices = {question.id: choices_of(question).texts for question in questions}
        if lacking := next((q for q, accepted in zip(questions, given, strict=True) if not accepted), None):
            raise InputError(
                f"question {lacking.id!r} has no answer: give the bank's questions a column `answer`, "
                "or grade with --judge-model or --grader FILE.py:FUNCTION"
            )
        try:
            self.name = name or usual_grader(given, [bool(self._choices[q.id]) for q in questions])
            by_letter = [
                self.name == "choice" or (self.name == "auto" and bool(self._choices[q.id]))
                for q in questions
            ]
            others = [
                [] if lettered else accepted for lettered, accepted in zip(by_letter, given, strict=True)
            ]
            self._accepted = dict(zip(self._choices, checked_references(self.name, others), strict=True))
        except UnsuitableError as error:
            raise InputError(
                f"question {questions[error.position].id!r}: {error.advice('--grader')}"
            ) from None
        places = [place for place, lettered in enumerate(by_letter) if lettered]
        letters = right_letters([questions[n] for n in places], [given[n] for n in places])
        self._accepted |= {questions[n].id: accepted for n, accepted in zip(places, letters, strict=True)}

    def __call__(self, question: Question, reply: str, cut_off: bool = False) -> bool | None:
        """Return whether the reply is right, or None if it gives no answer."""
        return answers.grade(
            self.name, reply, self._accepted[question.id], self._choices[question.id], cut_off=cut_off
        )

    def votes(self, question: Question, replies: Sequence[str], verdicts: Sequence[bool | None]) -> list[int]:
        """Count the replies that give the right answer, and then those that give each other one."""
        wrong = [reply for reply, verdict in zip(replies, verdicts, strict=True) if verdict is False]
        others = answers.votes_for_wrong_answers(self.name, wrong, self._choices[question.id])
        return [list(verdicts).count(True), *others]


def _for_one(name: str) -> Grader:
    def grade(question: Question, reply: str) -> bool:
        return bool(BuiltIn(name, [question])(question, reply))

    # A session records its grader by this name.
    grade.__name__ = name
    return grade


exact, contains, choice, numeric, math = map(_for_one, ("exact", "contains", "choice", "numeric", "math"))
"""For a grader of your own to call."""


def pick_grader(given: str | Grader | None, questions: Sequence[Question]) -> tuple[str, Grader]:
    """Return the grader's name and the grader. Raises `InputError` for a bank that it cannot grade."""
    if callable(given):
        return getattr(given, "__name__", "function"), given
    if given is not None and given not in answers.GRADERS:
        return given.rpartition(":")[2], load_function(given, "grader", answers.GRADERS)
    built_in = BuiltIn(given, questions)
    return built_in.name, built_in

"""Grading a reply against a question's answer."""

from collections.abc import Callable, Sequence
from string import ascii_uppercase
from typing import Any

from faqserve_client import answers
from faqserve_client.errors import InputError
from faqserve_client.harnesses.endpoint.prompts import answer_of, choices_of
from faqserve_client.models import Question
from faqserve_client.plans.grading import load_function

Grader = Callable[[Question, str], Any]
"""From a question and the model's reply to a score."""

_FEW = 0.05


def _accepted(question: Question) -> list[str]:
    answer = answer_of(question)
    return [str(each) for each in (answer if isinstance(answer, list) else [answer])]


def exact(question: Question, reply: str) -> bool:
    return answers.equals(reply, _accepted(question))


def contains(question: Question, reply: str) -> bool:
    return answers.mentions(reply, _accepted(question))


def numeric(question: Question, reply: str) -> bool:
    return answers.same_number(reply, _accepted(question))


def right_letter(question: Question) -> str | None:
    """The answer may be the letter, the choice's text, or its index from 0."""
    answer, choices = str(answer_of(question)).strip(), choices_of(question)
    letters = ascii_uppercase[: len(choices) or 26]
    if len(letter := answer.strip("()")) == 1 and letter in letters:
        return letter
    indexed = answer.isdecimal() and int(answer) < len(choices)
    if answer in choices:
        # A number that is both a choice's text and another's index is ambiguous.
        return None if indexed and choices.index(answer) != int(answer) else letters[choices.index(answer)]
    if indexed:
        return letters[int(answer)]
    return letter.upper() if len(letter) == 1 and letter.upper() in letters else None


def choice(question: Question, reply: str) -> bool:
    said = answers.chosen_letter(reply, choices_of(question))
    return said is not None and said == right_letter(question)


BUILT_IN: dict[str, Grader] = {"exact": exact, "contains": contains, "choice": choice, "numeric": numeric}


def _has_numbers(question: Question) -> bool:
    return all(map(answers.is_numeric, _accepted(question)))


def odd_answers(questions: Sequence[Question]) -> str | None:
    """A warning if a few cells, such as #N/A, keep a bank of numbers from being graded as numbers."""
    odd = [question for question in questions if not _has_numbers(question)]
    if not 0 < len(odd) <= max(_FEW * len(questions), 1) < len(questions):
        return None
    return (
        f"all answers but {len(odd):,} are numbers: question {odd[0].id!r} has {answer_of(odd[0])!r}. So "
        "every reply is compared as text, where 18.0 is not 18. Correct the answers, or give --grader"
    )


def pick_grader(given: str | Grader | None, questions: Sequence[Question]) -> tuple[str, Grader]:
    """The grader and its name. Refuses a bank that it could not grade."""
    if callable(given):
        return getattr(given, "__name__", "function"), given
    if given is not None and given not in BUILT_IN:
        return given.rpartition(":")[2], load_function(given, "grader", BUILT_IN)
    for question in questions:
        if answer_of(question) is None:
            raise InputError(
                f"question {question.id!r} has no answer: give the bank's questions a column `answer`, "
                "or grade with --grader FILE.py:FUNCTION"
            )
    fits: dict[str, Callable[[Question], object]] = {
        "choice": right_letter,
        "numeric": _has_numbers,
    }
    if given is None and all(map(choices_of, questions)):
        given = "choice"
    name = given or ("numeric" if all(map(fits["numeric"], questions)) else "exact")
    if unfit := next((question for question in questions if name in fits and not fits[name](question)), None):
        needed = "a number" if name == "numeric" else "clearly one choice: give it as a letter"
        raise InputError(f"question {unfit.id!r}: the answer {answer_of(unfit)!r} is not {needed}")
    return name, BUILT_IN[name]

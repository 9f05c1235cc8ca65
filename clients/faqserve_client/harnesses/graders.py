"""Grading a reply against a question's answer."""

import math
import re
from collections.abc import Callable, Sequence
from string import ascii_uppercase
from typing import Any

from faqserve_client.errors import InputError
from faqserve_client.harnesses.prompts import answer_of, choices_of
from faqserve_client.models import Question
from faqserve_client.plans.grading import load_function

Grader = Callable[[Question, str], Any]
"""From a question and the model's reply to a score."""

_NUMBER = re.compile(
    r"(?<![\w.])-?\$?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,3}(?!\d))?(?:/\d+)?"
)
_MARKER = re.compile(r"(?i)\banswer\b\**(?:\s+is\b:?|\s*[:=])|####|\\boxed\{")
_LONGEST = 1_000


def _final(reply: str) -> tuple[str, bool]:
    """What follows the last "Answer:" or the like, and whether there is one. Reasoning is left out."""
    reply = reply.rpartition("</think>")[2]
    marks = list(_MARKER.finditer(reply))
    return (reply[marks[-1].end() :].strip(), True) if marks else (reply.strip(), False)


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).strip("*\"'` ").removesuffix(".").strip("*\"'` ")


def _accepted(question: Question) -> Sequence[Any]:
    answer = answer_of(question)
    return answer if isinstance(answer, list) else [answer]


def exact(question: Question, reply: str) -> bool:
    """Equal but for letter case, spacing, quotes and a final full stop."""
    final = _final(reply)[0]
    said = {_plain(reply), _plain(final), _plain(final.removesuffix("}"))}
    return any(_plain(str(answer)) in said for answer in _accepted(question))


def _numbers(text: str) -> list[float]:
    text = re.sub(r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}", r"\1/\2", text.replace("−", "-").replace("{,}", ","))
    numbers = []
    for found in _NUMBER.findall(text):
        above, _, below = re.sub("[,$]", "", found)[:_LONGEST].partition("/")
        numbers.append(float(above) / float(below or 1) if float(below or 1) else math.nan)
    return numbers


def is_numeric(answer: Any) -> bool:
    return bool(_NUMBER.fullmatch(str(answer).strip()))


def numeric(question: Question, reply: str) -> bool:
    """The number after "Answer:", or else the reply's last. Only a fraction gets a tolerance, of 1e-6."""
    final, marked = _final(reply)
    numbers = _numbers(final)
    if marked and "=" in (line := final.partition("\n")[0]):
        numbers = _numbers(line.rpartition("=")[2])
    if not numbers:
        return False
    said = numbers[0 if marked else -1]
    answers = [_numbers(str(answer))[0] for answer in _accepted(question)]
    return any(math.isclose(said, a, rel_tol=0 if a.is_integer() else 1e-6) for a in answers)


def right_letter(question: Question) -> str | None:
    """The answer may be the letter, the choice's text, or its index from 0."""
    answer, choices = str(answer_of(question)).strip(), choices_of(question)
    letters = ascii_uppercase[: len(choices) or 26]
    if len(letter := answer.strip("()")) == 1 and letter in letters:
        return letter
    indexed = answer.isdecimal() and int(answer) < len(choices)
    if answer in choices and not (indexed and choices.index(answer) != int(answer)):
        return letters[choices.index(answer)]
    if answer in choices:
        return None
    return (
        letters[int(answer)]
        if indexed
        else letter.upper()
        if len(letter) == 1 and letter.upper() in letters
        else None
    )


def choice(question: Question, reply: str) -> bool:
    """The letter after "Answer:", or the one that opens the reply, or a choice's own text."""
    (final, marked), choices = _final(reply), choices_of(question)
    letters = ascii_uppercase[: len(choices) or 26]
    # "A" and "I" can open a sentence, so a letter counts only where no word follows it.
    ending = r"(?![\w'’-])(?! [a-z])" if not marked else r"(?![\w'’-])(?!(?<=[AI]) [a-z])"
    found = re.match(rf"(?:[Oo]ption |\\text\{{|[\s*(\[$])*([{letters}]){ending}", final)
    said = found[1] if found else None
    if said is None:
        by_text = {_plain(text): letter for letter, text in zip(letters, choices, strict=False)}
        by_letter = {letter.lower(): letter for letter in letters}
        bracketed = set(re.findall(rf"\(([{letters}])\)", final))
        said = by_text.get(_plain(final)) or by_letter.get(_plain(final).strip("()"))
        said = said or (bracketed.pop() if len(bracketed) == 1 else None)
    return said is not None and said == right_letter(question)


BUILT_IN: dict[str, Grader] = {"exact": exact, "choice": choice, "numeric": numeric}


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
        "numeric": lambda question: all(map(is_numeric, _accepted(question))),
        "exact": lambda _: True,
    }
    if given is None and all(map(choices_of, questions)):
        given = "choice"
    name = given or ("numeric" if all(map(fits["numeric"], questions)) else "exact")
    if unfit := next((question for question in questions if not fits[name](question)), None):
        needed = "a number" if name == "numeric" else "clearly one choice: give it as a letter"
        raise InputError(f"question {unfit.id!r}: the answer {answer_of(unfit)!r} is not {needed}")
    return name, BUILT_IN[name]

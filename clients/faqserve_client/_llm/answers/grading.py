"""The built-in graders."""

import re
from collections.abc import Sequence

from faqserve_client._llm.answers import words
from faqserve_client._llm.answers.letters import chosen_letter
from faqserve_client._llm.answers.mathematics import Answer, is_same, stated_answer
from faqserve_client._llm.answers.references import as_mathematics, final_statements, kind_of
from faqserve_client._llm.answers.statements import (
    Statement,
    ends_reasoning,
    has_second_thoughts,
    statements,
    without_reasoning,
)

GRADERS = ("choice", "numeric", "math", "exact", "contains", "auto")
_LONGEST_UNFINISHED = 6
"""In words. A limit of a few tokens is meant to cut a reply off after a bare answer."""


def grade(
    grader: str, reply: str, accepted: Sequence[str], choices: Sequence[str] = (), *, cut_off: bool = False
) -> bool | None:
    """Whether the reply gives one of the accepted answers, or None if no answer can be found in it.

    Args:
        grader: One of `GRADERS`.
        accepted: The references. For a question with choices, they are letters.
        cut_off: Whether the reply ran out of tokens. Then only an answer that it had settled on counts.

    >>> grade("math", r"So it is $\\boxed{0.5}$.", [r"\\dfrac{1}{2}"])
    True
    """
    text = without_reasoning(reply)
    stated = statements(text)
    if cut_off:
        stated = [each for each in stated if each.kind != "remark"]
        may_be_thinking = not ends_reasoning(reply)
        if may_be_thinking and has_second_thoughts(text[stated[0].end :] if stated else text):
            return None
        if not stated and grader != "contains":
            # The last number of unfinished working is no answer, but a reply may give its answer first.
            text = text.partition("\n")[0]
            text = text if len(text.split()) <= _LONGEST_UNFINISHED or grader == "choice" else ""
    if not text:
        return None
    if grader == "contains":
        return words.mentions(text, [_in_words(each) for each in accepted])
    if grader == "choice" or (grader == "auto" and choices):
        letter = chosen_letter(text, stated, choices)
        return None if letter is None else letter in accepted
    verdicts = [_against(grader, text, stated, each) for each in accepted]
    return True if True in verdicts else False if False in verdicts else None


def votes_for_wrong_answers(grader: str, replies: Sequence[str], choices: Sequence[str] = ()) -> list[int]:
    """Count, for each different answer in these replies, how many give it.

    >>> votes_for_wrong_answers("math", ["Answer: 1/2", "Answer: 3", "So it is 0.5."])
    [2, 1]
    """
    found: list[tuple[object, Answer | None]] = []
    counts: list[int] = []
    for text in map(without_reasoning, replies):
        stated, answer = statements(text), None
        if grader == "choice" or (grader == "auto" and choices):
            key: object = chosen_letter(text, stated, choices)
        else:
            key = words.plain(stated[0].text.strip().partition("\n")[0] if stated else text)
            answer = None if grader == "exact" else stated_answer(text, stated, grader == "numeric")
        alike = (
            place
            for place, (other, theirs) in enumerate(found)
            if key == other or (answer and theirs and is_same(answer, theirs))
        )
        if (place := next(alike, len(found))) == len(found):
            found.append((key, answer))
            counts.append(0)
        counts[place] += 1
    return counts


def _in_words(reference: str) -> str:
    stated = final_statements(reference)
    return stated[0].text.strip().partition("\n")[0] if stated and stated[0].text.strip() else reference


def _against(grader: str, text: str, stated: Sequence[Statement], reference: str) -> bool | None:
    is_words = grader == "exact" or (grader == "auto" and kind_of(reference) == "words")
    right = None if is_words else as_mathematics(reference, even_prose=grader != "auto")
    if right is None or (len(right) == 1 and re.fullmatch(r"\(?[A-Z]\)?", right[0].text)):
        return words.equals(text, stated, [reference, _in_words(reference)])
    answer = stated_answer(text, stated, wants_a_number=len(right) == 1 and right[0].number is not None)
    return None if answer is None else is_same(answer, right)

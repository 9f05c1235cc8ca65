"""The marks that ZeroEval gave its replies, each of which should hold a JSON object with an `answer`.

ZeroEval publishes the replies and each model's total, but not the marks. Its rule is cruder than our graders,
and is kept so that a public history has the scores that its source published.
"""

import re
from fractions import Fraction

from faqserve_client._llm.answers.quantities import number_in
from faqserve_client._llm.answers.statements import json_answer

_QUOTED = re.compile(r'"answer"\s*:\s*"([^"]*)"')
_BARE = re.compile(r'answer"?\s*:\s*([^,\s]*)')
_BOXED = re.compile(r"\\boxed\{(\w+)\}.{0,20}$", re.DOTALL)
_NUMBER = re.compile(r"^-?\d+ */ *[1-9]\d*$|-?\d+(?:\.\d+)?")


def answer_in(reply: str) -> str | None:
    """The answer of the first JSON object or, if that is broken, of whatever looks like one."""
    if (answer := json_answer(reply)) is not None:
        return answer
    found = _QUOTED.search(reply) or _BARE.search(reply) or _BOXED.search(reply)
    return found[1] if found else None


def _first_number(answer: str) -> Fraction | None:
    found = _NUMBER.search(answer.replace(",", "").replace("$", "").strip())
    return number_in(found[0]) if found else None


def same_number(answer: str, target: str) -> bool:
    """Whether two answers start with the same number. Units, currency signs and separators do not count."""
    number = _first_number(answer)
    return number is not None and number == _first_number(target)


def same_literal(answer: str, target: str) -> bool:
    """Whether two Python literals are the same. As in ZeroEval, the quotes around a string may be missing."""
    return answer.strip("'\"").replace("\n", "\\n") == target.strip("'\"")

"""Grading ZeroEval's replies, each of which should hold a JSON object with an `answer`."""

import json
import re
from contextlib import suppress

# Models break lines inside strings, which strict JSON forbids.
_DECODER = json.JSONDecoder(strict=False)
_QUOTED = re.compile(r'"answer"\s*:\s*"([^"]*)"')
_BARE = re.compile(r'answer"?\s*:\s*([^,\s]*)')
_BOXED = re.compile(r"\\boxed\{(\w+)\}.{0,20}$", re.DOTALL)
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_FRACTION = re.compile(r"\s*(-?\d+)\s*/\s*([1-9]\d*)\s*")


def answer_in(reply: str) -> str | None:
    """The answer of the first JSON object or, if that is broken, of whatever looks like one."""
    with suppress(ValueError, KeyError, RecursionError):
        return str(_DECODER.raw_decode(reply, reply.index("{"))[0]["answer"])
    found = _QUOTED.search(reply) or _BARE.search(reply) or _BOXED.search(reply)
    return found[1] if found else None


def _number_in(answer: str) -> float | None:
    plain = answer.replace(",", "").replace("$", "")
    if fraction := _FRACTION.fullmatch(plain):
        return float(fraction[1]) / float(fraction[2])
    found = _NUMBER.search(plain)
    return float(found[0]) if found else None


def same_number(answer: str, target: str) -> bool:
    """Units, currency signs and thousands separators do not count."""
    number = _number_in(answer)
    return number is not None and number == _number_in(target)


def same_literal(answer: str, target: str) -> bool:
    """Models often leave out the quotes around a string, and ZeroEval forgives that."""
    return answer.strip("'\"").replace("\n", "\\n") == target.strip("'\"")

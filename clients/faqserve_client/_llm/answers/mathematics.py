"""Answers that are numbers or formulas: which one a reply gives, and whether that equals the reference."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from faqserve_client._llm.answers import verifier
from faqserve_client._llm.answers.quantities import Quantity, number_in, quantities, spelt_out
from faqserve_client._llm.answers.statements import LONGEST, Statement

Answer = Sequence[Quantity]
"""The quantities that make up an answer. Several are the solutions of an equation, or two guesses."""

_TOLERANCE = Fraction(1, 10**6)
"""Relative, and only for a reference that is not whole, so that 0.3333333 is a third."""
_HEDGES = {
    *("approximately", "about", "approx", "around", "roughly", "exactly", "equal", "to"),
    *("**", ":", '"', "€", "£"),
}
_VERBS = re.compile(r"(?:cost|make|take|need|weigh|hold|earn|equal|give)s?|is|are|has|have")
_SETS_THE_SCENE = re.compile(
    r"after|in|for|over|of|per|from|within|during|on|at|with|each|every|the|all|these|those|first|last|next"
    r"|than|among|across|into|when|if|since|between|her|his|their|its|an?|day|week|year|step|and"
)
_RELATION = re.compile(r"(?<![<>!])=|\\approx")
_BASE = re.compile(r"([0-9A-F.]+) ?_ ?\{? ?(\d+) ?\}?")


def stated_answer(reply: str, stated: Sequence[Statement], wants_a_number: bool) -> Answer | None:
    """Return the reply's answer: the one that it states, or else that in its last sentence with a number."""
    for each in stated:
        text = each.text if each.kind in ("box", "field") else _first_line(each.text)
        text = text if each.kind == "box" or not wants_a_number else re.sub(r"!(\W*)$", r".\1", text)
        found = _usable(quantities(text), wants_a_number and each.kind != "box")
        if found and _opens_with_its_answer(found):
            return _first_answer(found, wants_a_number)
        if each.kind in ("conclusion", "remark"):
            if found and found[0].before == ("not",):
                return []
            continue
        # Some replies put the label first, and then begin to work.
        below = each.text.strip().partition("\n")[2]
        is_a_preamble = each.kind == "label" and each.start < 10 and re.search(r"\d", below)
        if found and not is_a_preamble:
            return _in_a_sentence(found)
        if wants_a_number and not is_a_preamble and (spelt := spelt_out(text)):
            return [spelt]
        if each.kind in ("box", "field") and text.strip():
            return []
    for sentence in reversed(
        re.split(r"(?<=[.!?。])\s+|\n(?![ \t]*\\[\])])", _joined_displays(reply[-LONGEST:]))
    ):
        if found := _usable(quantities(sentence), wants_a_number):
            return _in_a_sentence(found)
    spelt = spelt_out(reply) if wants_a_number and len(reply.split()) <= 3 else None
    return [spelt] if spelt else None


def _joined_displays(text: str) -> str:
    """Return the text with each displayed formula on one line."""
    return re.sub(r"(?s)\\\[.*?\\\]|\$\$.*?\$\$", lambda display: display[0].replace("\n", " "), text)


def _first_line(text: str) -> str:
    """Return the first line, and the next too after a colon. A dash that opens a line is a bullet."""
    text = re.sub(r"\n[ \t]*[-•] ", "\n", _joined_displays(text))
    lines = [line for line in text.split("\n") if re.search(r"[^\W_]", line) and not line.startswith("```")]
    return " ".join(lines[: 2 if lines and lines[0].rstrip("* ").endswith(":") else 1])


def _usable(found: list[Quantity], wants_a_number: bool) -> list[Quantity]:
    """Drop the letters that merely name something, as in "the value of x is 5"."""
    usable: list[Quantity] = []
    for each in found:
        is_a_name = not re.search(r"\d|\\(?:pi|infty)", each.text) and (
            wants_a_number or (len(found) > 1 and not re.search(r"[-+/\\]", each.text))
        )
        if not is_a_name:
            usable.append(each if usable or each is found[0] else replace(each, before=("", *each.before)))
    return usable


def _opens_with_its_answer(found: list[Quantity]) -> bool:
    """Whether the first quantity is the answer, which it is not in "3 boxes cost $18"."""
    between = found[1].before if len(found) > 1 else ()
    is_a_subject = len(between) == 2 and between[0].isalpha() and _VERBS.fullmatch(between[1])
    return _HEDGES.issuperset(found[0].before) and not is_a_subject


def _first_answer(found: list[Quantity], wants_a_number: bool) -> Answer:
    """Return the mathematics that a statement opens with, or the result of the sum which that begins."""
    # Working in steps: 16 - 7 = 9, and 9 * 2 = 18.
    is_joined = len(found) > 1 and found[1].before[-1:] in (("and",), ("so",), ("then",))
    if is_joined and all(re.match(r"[\d(][^A-Za-z]*=", each.text) for each in found[:2]):
        return _first_answer(found[1:], wants_a_number)
    clause = found[:1]
    for each in found[1:]:
        if not re.match(r"[-+=*/x]|\\(?:times|cdot|div|approx)", each.text) or {
            ".",
            ";",
            "or",
            "and",
            "to",
        } & set(each.before):
            break
        clause.append(each)
    # Units cut a sum into pieces: 6 eggs + 12 eggs = 18 eggs.
    if len(clause) > 1 and (results := [each for each in clause if _RELATION.search(each.text)]):
        return results[-1:] if results[-1].text[0] != "=" or len(clause) > 2 else clause[:1]
    if len(clause) > 1 and not wants_a_number:
        return [replace(clause[-1], text=" ".join(each.text for each in clause))]
    return _with_alternatives(found, 0)


def _with_alternatives(found: list[Quantity], place: int) -> Answer:
    answer = [found[place]]
    for each in found[place + 1 :]:
        *unit, joint = [word for word in each.before if word != "**"] or [""]
        same_kind = not unit or (len(unit) == 1 and tuple(unit) == each.after[:1])
        # "2 hours and 30 minutes" is not 2.
        is_a_remainder = joint == "and" and len(unit) == 1 and each.unit and answer[-1].unit
        is_listed = not unit and joint in ("°", "%") and each.unit == joint
        if not ((joint in ("or", "and", "to") and same_kind) or is_a_remainder or is_listed):
            break
        answer.append(each)
    return [] if answer[-1].after[:2] in (("or", "more"), ("or", "less")) else answer


def _in_a_sentence(found: list[Quantity]) -> Answer:
    """The quantity that a sentence is about: the one in bold, a sum's result, or the last that is not part of
    the setting, as 3 is in "She has 42 eggs after 3 weeks"."""

    def prominence(place: int) -> tuple[bool, bool, bool, int]:
        each = found[place]
        before = [word for word in each.before if word not in ("€", "£")]
        is_bold = before[-1:] == ["**"] and "**" in each.after[:4]
        is_setting = bool(before and _SETS_THE_SCENE.fullmatch(before[-1]))
        is_setting &= before[-2:] not in (["total", "of"], ["profit", "of"], ["average", "of"])
        is_setting |= before[-1:] == ["not"] or bool(place and before and before[-1].endswith("ing"))
        # What it is for: "18 minutes to fill 3 tanks".
        is_setting |= bool(place) and before[1:-1] == ["to"]
        is_setting |= each.after[:1] in (("st",), ("nd",), ("rd",), ("th",))
        return is_bold, bool(_RELATION.search(each.text)) and not is_setting, not is_setting, place

    place = max(range(len(found)), key=prominence)
    if place and found[place].before in (("or",), ("to",)):
        place -= 1
    return [] if found[place].before[-1:] == ("not",) else _with_alternatives(found, place)


def is_same(answer: Answer, reference: Answer) -> bool:
    """Whether the answer equals the reference, allowing for units and for other ways to write it."""
    if not answer:
        return False
    if len(reference) == 1 and all(_is_same(each, reference[0]) for each in answer):
        return True
    if len(answer) == len(reference) == 1 or (len(reference) == 1 and reference[0].number is not None):
        return False
    given, right = (", ".join(each.text for each in side) for side in (answer, reference))
    return verifier.are_equal(right, given)


def _is_same(given: Quantity, right: Quantity) -> bool:
    if given.unit and right.unit and given.unit != right.unit:
        return False
    if right.unit in ("am", "pm"):
        # The library would take 4:30 for a ratio.
        return given.text.removesuffix(":00") == right.text.removesuffix(":00")
    bases = [_BASE.fullmatch(each.text) for each in (given, right)]
    if any(bases):
        # The library would drop the base of 52_8.
        digits = {base[1] if base else each.text for base, each in zip(bases, (given, right), strict=True)}
        return len(digits) == 1 and len({base[2] for base in bases if base}) == 1
    # A question may ask for millions or for a percentage, so either side may leave that word out.
    sizes = [each.scale * (Fraction(1, 100) if each.unit == "%" else Fraction(1)) for each in (given, right)]
    factors = {sizes[0] / sizes[1], *([Fraction(1)] if 1 in sizes else [])}
    return any(_is_equal(text, right, factor) for text in _results(given.text, right) for factor in factors)


def _results(text: str, right: Quantity) -> list[str]:
    """The end of a chain such as x = 1/3 ≈ 0.33, both exact and rounded."""
    exact, *rounded = re.split(r"\\approx", text)
    if not _RELATION.search(right.text) and not re.search(r"=.*,.*=", exact):
        exact = _RELATION.split(exact)[-1]
    results = [each.strip() for each in (exact, *rounded[-1:]) if each.strip()]
    if right.number is None:
        return results
    # 18 (6 + 12) explains itself, 5:00 is an hour, and 543,5 has a decimal comma.
    results = [re.sub(r"^([-\d.,/]+)(?: \(.*\)|:00)$", r"\1", each) for each in results]
    return [
        each.replace(".", "").replace(",", ".")
        if re.fullmatch(r"-?\d+(?:\.\d{3})*,\d+", each) and number_in(each) is None
        else each
        for each in results
    ]


def _is_equal(text: str, right: Quantity, factor: Fraction) -> bool:
    number, wanted = number_in(text), right.number
    if number is not None and wanted is not None:
        return abs(number * factor - wanted) <= (0 if wanted.denominator == 1 else abs(wanted) * _TOLERANCE)
    if wanted is not None and re.search(
        r"[A-Za-z]", re.sub(r"\\[A-Za-z]+|(?<=\d) ?x ?(?=\d)|\b[ei]\b", "", text)
    ):
        return False
    if factor == 1 and text == right.text:
        return True
    given, reference = (_latex(formula) for formula in (text, right.text))
    return verifier.are_equal(reference, given if factor == 1 else rf"({given}) \cdot {_latex(str(factor))}")


def _latex(text: str) -> str:
    """A number in the one form that the library cannot misread. It takes 1e5 for 5e."""
    if (number := number_in(text)) is None:
        return re.sub(r"(?<=\d) x (?=\d)", r" \\times ", text)
    if re.fullmatch(r"-?\d*\.\d+", text):
        return text
    return str(number) if number.denominator == 1 else rf"\frac{{{number.numerator}}}{{{number.denominator}}}"

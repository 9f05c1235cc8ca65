"""Reading a benchmark's references: a bare answer, a formula, or a worked solution that ends with one."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Literal

from faqserve_client._llm.answers import verifier
from faqserve_client._llm.answers.mathematics import Answer, stated_answer
from faqserve_client._llm.answers.quantities import Quantity, quantities
from faqserve_client._llm.answers.statements import LONGEST, Statement, statements, without_reasoning
from faqserve_client.formats.cells import HOLES, decimal_marks, quote

Kind = Literal["number", "formula", "words"]

_LONGEST_UNIT = 3
"""In words, as in "60 miles per hour"."""
_LONGEST_ANSWER = 15
"""In words. No reply equals a longer reference word for word."""
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NV|NUM!|VALUE!|REF!|DIV/0!|NAME\?|NULL!|ERROR!|#{3,})")
_WHOLE_NUMBER = re.compile(r"-?[0-9]+")
_DATE = re.compile(r"\d+([-/.])\d{1,2}\1\d+")
_FORMULA = re.compile(
    r"\\[A-Za-z]|[\^=]|\d ?[a-z/+_]|[a-z] ?[-+] ?\d|\d ?- ?[a-z]|^[(\[][^,]*\d[^,]*,[^,]+[)\]]$"
    r"|^\([^,]*\d[^,]*,.+\)$"
)
_SPELT_NUMBER = re.compile(r"([^\w.,]*)(\d[\d.,' \u00a0\u202f]*(?<=\d))((?: ?[^\d.,]*)?)")


class UnsuitableError(ValueError):
    """One of a column's references cannot be graded."""

    def __init__(self, position: int, cause: str, graders: str = "") -> None:
        super().__init__(cause)
        self.position, self._graders = position, graders

    def advice(self, flag: str) -> str:
        """Return the message, with the graders to give to `flag` instead if there are any."""
        return f"{self}: give {flag} {self._graders}" if self._graders else str(self)


def usual_grader(references: Sequence[Sequence[str]], has_choices: Sequence[bool]) -> str:
    """Return the narrowest grader that suits every question, given the answers that each accepts."""
    if all(has_choices) or all(re.fullmatch(r"\(?[A-J]\)?", accepted[0].strip()) for accepted in references):
        return "choice"
    free = {n: accepted[0] for n, accepted in enumerate(references) if not has_choices[n]}
    with suppress(UnsuitableError):
        free = dict(zip(free, _as_plain_numbers(list(free.values())), strict=True))
    kinds = {n: kind_of(text) for n, text in free.items()}
    prose = [n for n, text in free.items() if kinds[n] == "words" and _is_prose(text)]
    if 2 * len(prose) > len(free):
        cause = f"the answer {quote(free[prose[0]])} is prose, like most, and no reply will equal it"
        raise UnsuitableError(prose[0], cause, "FILE.py:FUNCTION, or numeric for the last number in each")
    counts = Counter(kinds.values())
    if any(has_choices):
        return "auto"
    if counts["words"]:
        return (
            "exact"
            if counts["words"] == len(free)
            else "math"
            if 4 * counts["words"] < len(free) and counts["formula"]
            else "auto"
        )
    is_all_numbers = all(
        kind_of(text) == "number" for accepted in references for text in accepted[1:] if text[:1] != "["
    )
    return "numeric" if is_all_numbers and not counts["formula"] else "math"


def _is_prose(reference: str) -> bool:
    words = reference.split()
    is_a_sentence = len(words) > 3 and re.search(r"\d.*[a-z]\.$|[a-z] \$?\d+\.$", reference.strip())
    return not final_statements(reference) and (len(words) > _LONGEST_ANSWER or bool(is_a_sentence))


def checked_references(grader: str, references: Sequence[Sequence[str]]) -> list[list[str]]:
    """Return the references as this grader takes them. Raises `UnsuitableError` for one that it cannot."""
    places = [place for place, accepted in enumerate(references) for _ in accepted]
    texts = [text for accepted in references for text in accepted]
    for place, text in zip(places, texts, strict=True):
        if _SPREADSHEET_ERROR.fullmatch(text.strip()):
            raise UnsuitableError(
                place, f"the answer {quote(text)} is a spreadsheet's error: put the right one there"
            )
    if grader in ("numeric", "math", "auto"):
        try:
            texts = _as_plain_numbers(texts)
        except UnsuitableError as error:
            error.position = places[error.position]
            raise
    rest = iter(texts)
    checked = [[next(rest) for _ in accepted] for accepted in references]
    for place, accepted in enumerate(checked if grader == "numeric" else ()):
        found = (as_mathematics(accepted[0], even_prose=True) or ()) if accepted else None
        if found is not None and (len(found) != 1 or found[0].number is None):
            raise UnsuitableError(place, f"the answer {quote(accepted[0])} is not a number", "math or auto")
    if grader == "math":
        verifier.start()
    return checked


def final_statements(reference: str) -> list[Statement]:
    """Return where a worked solution states its result. Empty if the reference is the answer alone."""
    return statements(without_reasoning(reference))


@lru_cache(maxsize=1024)
def as_mathematics(reference: str, *, even_prose: bool = False) -> Answer | None:
    """Return the number or the formula that a reference gives, or None if it is words.

    Args:
        even_prose: Read a sentence as a reply is read, as a last resort.
    """
    # Most references are like this, and a run reads them all before its first call.
    if _WHOLE_NUMBER.fullmatch(last := reference.rpartition("#### ")[2]):
        return [Quantity(last)]
    if stated := final_statements(reference):
        return stated_answer(reference, stated, wants_a_number=False) or None
    if _DATE.fullmatch(reference.strip()):
        return None
    found = quantities(" ".join(reference.split())) if len(reference) <= LONGEST else []
    joints = {word for each in found for word in each.before} - {"or", "and", "€", "£", "**", "°", "%", ";"}
    unit = [word for word in found[-1].after if word != "."] if found else []
    if found and not joints and len(unit) <= _LONGEST_UNIT:
        return found
    return (stated_answer(reference, [], wants_a_number=False) or None) if even_prose else None


def kind_of(reference: str) -> Kind:
    """Return whether a reference is a number, a formula or words."""
    found = as_mathematics(reference) or ()
    if len(found) == 1 and found[0].number is not None:
        # "12 Angry Men" and "4 July" are names.
        is_a_name = re.match(r"\d+(?:st|nd|rd|th)? [A-Z][a-z]{2}.{0,40}$", reference)
        return "words" if is_a_name else "number"
    # Without a sign of mathematics, 3, 1, 2 may be a list whose order counts.
    is_formula = any(_FORMULA.search(each.text) for each in found) or (found and "\\" in reference)
    return "formula" if is_formula else "words"


def _as_plain_numbers(references: Sequence[str]) -> list[str]:
    """One column of references, without a spreadsheet's ways if nearly all of them are numbers."""
    texts = _with_decimal_points(references)
    odd = [place for place, text in enumerate(texts) if kind_of(text) != "number"]
    if 4 * len(odd) > len(texts):
        return texts
    for place, text in enumerate(map(str.strip, texts)):
        if negative := re.fullmatch(r"\((\$?[\d.]+)\)|([\d.,]+)-", text):
            texts[place] = f"-{negative[1] or negative[2]}"
        elif text.casefold() in HOLES - {"none", "nil"}:
            raise UnsuitableError(
                place, f"the answer {quote(text)} stands for a missing one: put the right one there"
            )
        elif rounded := re.fullmatch(r"(?i)(?:about|around|approx\w*\.?|ca?\.?|circa|~|≈) ?([-\d.,]+)", text):
            texts[place] = rounded[1]
    return texts


def _with_decimal_points(references: Sequence[str]) -> list[str]:
    """One column of references, with 1.351,50 as 1351.50 if its numbers show that it has decimal commas.

    Raises `UnsuitableError` where the column leaves open what 1.351 means.
    """
    spelt = [_SPELT_NUMBER.fullmatch(text.strip()) for text in references]
    marks = [decimal_marks(found[2]) if found else "" for found in spelt]
    sure = {mark for mark in marks if len(mark) == 1}
    # Among formulas, 1,2 is a list of two solutions, unless there is such a number as 543,00.
    has_formulas = any(re.search(r"[\\^(]", text) for text in references if "####" not in text)
    if has_formulas and not any(
        mark == "," and re.search(r",0\d|\.", text) for text, mark in zip(references, marks, strict=True)
    ):
        return list(references)
    if sure == {","}:
        return [
            f"{found[1]}{found[2].replace('.', '').replace(',', '.')}{found[3]}" if found and mark else text
            for text, found, mark in zip(references, spelt, marks, strict=True)
        ]
    for position, (found, mark) in enumerate(zip(spelt, marks, strict=True)):
        if found and not sure and len(mark) == 2 and "." in found[2]:
            whole, decimal = found[2].replace(".", ""), found[2]
            cause = f"the answer {quote(found[0])} may mean {whole} or {decimal}"
            raise UnsuitableError(position, f"{cause}: write {whole}, or for the decimal \\({decimal}\\)")
        if found and len(sure) == 2 and mark == "," and re.search(r",\d*0$|\.", found[2]):
            other = references[marks.index(".")]
            cause = f"the answer {quote(found[0])} has a decimal comma, unlike {quote(other)}"
            raise UnsuitableError(position, f"{cause}: write it with a decimal point")
    return list(references)

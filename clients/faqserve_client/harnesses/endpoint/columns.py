"""A question's passage, choices and answers, from the columns in which benchmarks publish them."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from string import ascii_uppercase
from typing import Any

from faqserve_client.errors import InputError
from faqserve_client.formats.cells import as_text
from faqserve_client.formats.identity import digest
from faqserve_client.types import Question

_USUAL_ANSWERS = ("answer", "target", "reference", "gold")
_OTHER_ANSWERS = (
    *("finalanswer", "expectedanswer", "correctanswer", "goldanswer", "referenceanswer", "answerkey"),
    *("answers", "groundtruth", "answerletter", "answerindex", "answeridx", "answernumber", "correctoption"),
    *("correctanswernum", "cop", "finaldecision", "correct", "label", "expected", "ideal", "targets"),
    "solution",
)
_PASSAGES = (
    *("instruction", "passage", "florespassage", "context", "article", "body", "story", "narrative"),
    *("paragraph", "premise"),
)
_MEDIA = re.compile(r"(?:image|audio|video)(?:s|\d|url|path|file)?")
_CHOICES = ("choices", "options", "endings", "answerchoices")
_LETTERED = ("", "option", "choice", "op", "answer")
_NUMBERED = ("option", "choice", "ending", "sol", "mcanswer")
_COUNTING = [str(n) for n in range(26)]
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""


@dataclass(frozen=True)
class Choices:
    """The choices of a multiple-choice question. Empty for any other."""

    texts: Sequence[str] = ()
    labels: Sequence[str] = ()
    """The file's names for the choices, if it has any."""
    right: str | None = None
    """The right choice's letter, if the choices' columns themselves say which it is."""


def _cells(question: Question) -> dict[str, Any]:
    """Return the question's filled cells, by their column's name without case and punctuation."""
    cells = _nested(question) | dict(question.data)
    return {_key(name): value for name, value in cells.items() if value is not None and value != ""}


def _nested(question: Question) -> dict[str, Any]:
    """In ARC's and CommonsenseQA's own files, `question` is an object with the stem and the choices."""
    parts = listed(question.text) if question.text and question.text.startswith("{") else None
    return parts if isinstance(parts, dict) and isinstance(parts.get("stem"), str) else {}


def text_of(question: Question) -> str | None:
    """Return the question's text, without its passage and its choices."""
    stem: str | None = _nested(question).get("stem")
    return stem or question.text


def passage_of(question: Question) -> str | None:
    """Return the text that comes before the question, such as BoolQ's passage or SVAMP's body."""
    cells = _cells(question)
    parts = (_prose(cells[name]) for name in _PASSAGES if name in cells)
    return "\n\n".join(dict.fromkeys(part for part in parts if part and part != question.text)) or None


def _prose(cell: Any) -> str:
    """PubMedQA and HotpotQA give a passage in pieces, beside fields that may hold the answer."""
    parts = listed(cell)
    if isinstance(parts, dict) and (texts := parts.get("contexts") or parts.get("sentences")):
        return _prose(texts)
    if isinstance(parts, list) and all(isinstance(part, str | list) for part in parts):
        return "\n".join(map(_prose, parts))
    return cell if isinstance(cell, str) else ""


def media_of(question: Question) -> str | None:
    """Return the name of a column with a picture or a recording for the question, if there is one."""
    filled = (name for name, value in question.data.items() if value)
    return next((name for name in filled if _MEDIA.fullmatch(_key(name))), None)


@lru_cache(maxsize=1024)
def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


def column(question: Question, *names: str) -> Any:
    """Return the question's value in the first of these columns that is filled, or None."""
    cells = _cells(question)
    return next((cells[name] for name in names if name in cells), None)


def listed(value: Any) -> Any:
    """Parse a list or an object that a CSV holds as text: in JSON, or as Python or NumPy prints it.

    Any other value is returned as it is.
    """
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value)
    with suppress(ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
        # NumPy prints no commas, and Python would join the texts.
        if re.fullmatch(rf"\s*\[\s*(?:(?:{_QUOTED})\s*)+\]\s*", value):
            return [ast.literal_eval(text) for text in re.findall(_QUOTED, value)]
        return ast.literal_eval(re.sub(r"array\((\[.*?\]),\s*dtype=object\)", r"\1", value, flags=re.DOTALL))
    return value


def answers_of(questions: Sequence[Question]) -> list[list[str]]:
    """Return each question's accepted answers, as the file spells them."""
    present = {name for question in questions for name in _cells(question)}
    names = _USUAL_ANSWERS if present & {*_USUAL_ANSWERS} else [n for n in _OTHER_ANSWERS if n in present][:1]
    return [_spelt(column(question, *names)) for question in questions]


def _spelt(answer: Any) -> list[str]:
    # Only a list of texts is unpacked, since [0, 1] is an interval.
    unpacked = listed(answer)
    if isinstance(unpacked, list) and unpacked and all(isinstance(each, str) for each in unpacked):
        return [*unpacked, *([answer] if isinstance(answer, str) else [])]
    if isinstance(unpacked, dict) and (texts := unpacked.get("text") or unpacked.get("aliases")):
        return _spelt(texts)
    accepted = answer if isinstance(answer, list) else [answer]
    # A typed number has a decimal point, whatever the texts beside it have.
    spelt = [rf"\({as_text(each)}\)" if _is_ambiguous(each) else as_text(each) for each in accepted]
    return [text for text in spelt if text.strip()]


def _is_ambiguous(value: Any) -> bool:
    return isinstance(value, float) and bool(re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", repr(value)))


def choices_of(question: Question) -> Choices:
    """Return the question's choices, from one column with a list or from a column for each."""
    given = listed(column(question, *_CHOICES))
    if given is None:
        return _in_columns(question)
    labels: Any = ()
    if isinstance(given, dict):
        labels, given = (
            (given.get("label", ()), given["text"]) if "text" in given else (given, [*given.values()])
        )
    elif isinstance(given, list) and all(isinstance(each, dict) and "text" in each for each in given):
        labels, given = [each.get("label") for each in given], [each["text"] for each in given]
    if not (isinstance(given, list) and len(given) <= len(ascii_uppercase)):
        raise InputError(f"question {question.id!r}: its choices must be a JSON list of at most 26")
    texts = [str(choice).strip() for choice in given]
    pairs = zip(ascii_uppercase, texts, strict=False)
    bare = [re.fullmatch(rf"(?s)\(?{letter}(?:\) ?|[.:] )(.+)", text) for letter, text in pairs]
    if len(texts) > 1 and all(bare):
        texts = [found[1] for found in bare if found]
    return Choices(texts, [as_text(label) for label in labels][: len(texts)])


def _in_columns(question: Question) -> Choices:
    """A column for each choice: A, B, C, D, or option_a, or choice1, or GPQA's right and wrong answers."""
    cells = {name: as_text(value).strip() for name, value in _cells(question).items()}
    wrong = [text for name, text in cells.items() if re.fullmatch(r"(incorrectanswer|distractor)\d+", name)]
    if wrong and "correctanswer" in cells:
        # The right one must not always come first, and must stand in the same place in every run.
        texts = sorted([cells["correctanswer"], *wrong], key=lambda text: digest([question.id, text]))
        return Choices(texts, right=ascii_uppercase[texts.index(cells["correctanswer"])])
    # Beside `answer`, such columns as answer2 are further right ones.
    prefixes = _NUMBERED if "answer" in cells else (*_NUMBERED, "answer")
    ways = [(prefix, list(ascii_uppercase)) for prefix in _LETTERED]
    ways += [(prefix, _COUNTING[first:]) for prefix in prefixes for first in (0, 1)]
    for prefix, labels in ways:
        filled = [place for place, label in enumerate(labels) if prefix + label.lower() in cells]
        # A spreadsheet may have emptied a choice such as "None", but a lone column `n` is no choice.
        count = next(n for n in range(27) if n not in filled and n + 1 not in filled)
        if sum(place < count for place in filled) > 1 and (labels[0] != "0" or 0 in filled):
            return Choices(
                [cells.get(prefix + label.lower(), "") for label in labels[:count]], labels[:count]
            )
    return Choices()


def right_letters(questions: Sequence[Question], answers: Sequence[Sequence[str]]) -> list[list[str]]:
    """Return the letters of each question's right choices.

    An answer may be a letter, a choice's text or its number. A file uses one way throughout, which settles
    whether 2 means the text "2", the second choice or the third.
    """
    choices = list(map(choices_of, questions))
    pairs = [
        (each, [each.right] if each.right else given) for each, given in zip(choices, answers, strict=True)
    ]
    ways = {
        way: [[_letter(way, answer.strip(), each) for answer in given] for each, given in pairs]
        for way in ("letter", "label", "text", "from 0", "from 1", "small letter")
    }
    fitting = {way: found for way, found in ways.items() if all(map(any, found))}
    if "text" in fitting and next(iter(fitting)) == "text" and "from 0" in fitting:
        fitting = fitting if fitting["text"] == fitting["from 0"] else {}
    if fitting:
        return [list(filter(None, letters)) for letters in next(iter(fitting.values()))]
    mixed = []
    for place, question in enumerate(questions):
        found = {way: list(filter(None, ways[way][place])) for way in ways if way != "from 1"}
        first, *_ = [letters for letters in found.values() if letters] or [[]]
        if not first or (first is found["text"] and found["from 0"] not in ([], first)):
            raise InputError(
                f"question {question.id!r}: the answer {', '.join(answers[place])[:100]!r} is not clearly "
                "one choice: give it as a letter"
            )
        mixed.append(first)
    return mixed


def _letter(way: str, answer: str, choices: Choices) -> str | None:
    letters = ascii_uppercase[: len(choices.texts) or 26]
    if way.endswith("letter"):
        found = re.fullmatch(r"\(?([A-Za-z])[).]?|\(?([A-Z])[).:] (.+)", answer)
        letter = found and (found[1] or found[2])
        letter = letter.upper() if letter and way == "small letter" else letter
        is_a_name = found and found[3] and answer in choices.texts
        return letter if letter and letter in letters and not is_a_name else None
    if way in ("label", "text"):
        known = list(choices.labels if way == "label" else choices.texts)
        return letters[known.index(answer)] if answer in known else None
    number = re.fullmatch(r"([0-9]{1,2})(?:[.,]0+)?", answer)
    place = int(number[1]) - (way == "from 1") if number else -1
    return letters[place] if 0 <= place < len(choices.texts) else None

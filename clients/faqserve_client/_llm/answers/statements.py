"""Finding where a reply states its answer: in a box, a tag or a JSON field, or after "Answer:"."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

LONGEST = 1_000
"""The most characters that are read as one answer."""
_MOST_MARKS = 50

_TAG = r"(?:\w{1,20}:)?(?:think|thinking|thought|reasoning|scratchpad)\s{0,9}"
_OPENS = re.compile(
    rf"(?i)<{_TAG}>|\[THINK\]|◁think▷|<\|(?:begin_of_thought|start_thinking)\|>|<\|channel\|>analysis"
    r"|<\|channel>thought|<unused94>thought|\Aanalysis(?=(?-i:[A-Z]))"
)
_CLOSES = re.compile(
    rf"(?i)</{_TAG}>|\[/THINK\]|◁/think▷|<\|(?:end_of_thought|end_thinking)\|>|<channel\|>|<unused95>"
    r"|<\|channel\|>final<\|message\|>|assistantfinal|\[BEGIN FINAL RESPONSE\]"
)
_ANSWER = r"(?:\b(?:answer|ans|antwort|réponse|respuesta|resposta|risposta|ответ)\b|答案|答え|정답)"
_MARK = re.compile(
    r"(?im)(?P<box>\\(?:boxed|fbox|framebox)\b\s{0,9}\{?)"
    r"|(?P<tag><(?:final_)?answer>|<\|begin_of_box\|>|\[ANSWER\])"
    r"|(?P<json>[\"'](?:final[_ ]?)?answer[\"']\s{0,9}:\s{0,9})"
    r"|(?P<hashes>(?<!#)####(?!#)|^A: (?=-?\$?\d[^\n]{0,30}\Z))"
    rf"|(?:{_ANSWER}|\b(?:correct|right|best) (?:option|choice)\b)[*_]{{0,3}}(?:"
    r"(?P<label>(?: \([^()\n]{1,30}\))?[ \t]{0,3}(?:[:=：]|[-–—→](?= )|$))"
    r"|(?P<sentence>(?: (?:to|for) (?:the|this|your) \w+| choice| option| here|,? therefore,?|,? then,?)?"
    r" (?:is|are|(?:would|should|must|will) be|ist|est|es)\b"
    r"(?:,? (?:therefore|thus|indeed|then|(?:most )?(?:likely|probably)|clearly|definitely|simply)\b,?)?"
    r"[*_]{0,3} ?:?|[是为][:：]?))"
)
_SENTENCE_END = re.compile(r"\n|[.!?。]\**\s")
_CONCLUDES = re.compile(
    r"(?i)(?:[\W_]*(?:so|thus|therefore|hence|then|finally|actually|wait|no|and|i think|i believe|that"
    r"|in (?:conclusion|summary)|the|my|our|final|correct|right|best|exact|short|most \w+|closest|\d+\.)\b)*"
    r"[\W_]*"
)
_NEXT_QUESTION = re.compile(r"\n[#* ]{0,9}(?:Question|Problem|Q)(?: \d+)?\**:")
_SECOND_THOUGHTS = re.compile(
    r"(?i)\b(?:wait|hmm+|but|however|alternatively|let me|let's|maybe|perhaps|(?:double-|re)?check|verify)\b"
)
_BETWEEN_BOXES = re.compile(r"(?:[\s$,]|\\[()\[\] ,;]|\\q?quad|\\text|[{}]|\band\b|\bor\b|\w{1,3} ?=){1,30}")
# Models break lines inside strings, which strict JSON forbids.
_DECODER = json.JSONDecoder(strict=False)
_JSON_VALUE = re.compile(r'"((?:[^"\\]|\\.)*)"?|\'([^\']*)\'|(\[[^\n]*\]|(?:[^,}\n]|,\d)*)', re.DOTALL)


@dataclass(frozen=True)
class Statement:
    """A place where a reply states its answer, and the text that it gives there."""

    text: str
    kind: Literal["box", "field", "label", "conclusion", "remark"]
    """A box or a field holds the answer and nothing else, while the text after "Answer:" may run on. A
    conclusion is a sentence such as "So the answer is 5", and a remark any other one that has those words."""
    start: int
    end: int


def without_reasoning(reply: str) -> str:
    """Return the reply without its reasoning, even if the prompt opened that or it was never closed."""
    *closed, last = _CLOSES.split(reply)
    before = [opening[0] for part in closed if len(opening := _OPENS.split(part, maxsplit=1)) > 1]
    return "".join([*before, _OPENS.split(last, maxsplit=1)[0]]).strip()


def ends_reasoning(reply: str) -> bool:
    """Whether the reply has a mark that closes reasoning, such as `</think>`."""
    return bool(_CLOSES.search(reply))


def begins_in_reasoning(reply: str) -> bool:
    """Whether the reply closes reasoning that it never opened, which the chat template then did."""
    return ends_reasoning(reply) and not _OPENS.search(reply)


def has_second_thoughts(text: str) -> bool:
    """Whether the text has a word with which models reconsider, such as "wait"."""
    return bool(_SECOND_THOUGHTS.search(text))


def statements(reply: str) -> list[Statement]:
    """Return the places where the reply states an answer: the last first, and remarks after all others."""
    marks = list(_MARK.finditer(reply))
    # A base model goes on to make up the next question, and answers that too.
    if marks and (invented := _NEXT_QUESTION.search(reply, marks[0].end())):
        reply = reply[: invented.start()]
        marks = [mark for mark in marks if mark.end() <= len(reply)]
    found: list[Statement] = []
    for each in _read(reply, marks[-_MOST_MARKS:]):
        last = found[-1] if found else None
        if last and each.start < last.end and last.kind == "box":
            continue
        if last and each.kind == last.kind == "box" and _BETWEEN_BOXES.fullmatch(reply, last.end, each.start):
            # Several solutions, each in a box of its own, are one answer.
            found[-1] = replace(last, text=f"{last.text} and {each.text}", end=each.end)
        else:
            found.append(each)
    return sorted(found, key=lambda each: (each.kind == "remark", -each.start))


def _read(reply: str, marks: list[re.Match[str]]) -> Iterator[Statement]:
    for mark in marks:
        start, end = mark.span()
        rest = reply[end : end + LONGEST]
        if mark["box"]:
            text = in_braces(rest) if mark[0].endswith("{") else re.split(r"[$\n]", rest)[0]
            yield Statement(text, "box", start, end + len(text) + 1)
        elif mark["tag"]:
            text = re.split(r"(?i)</(?:final_)?answer>|<\|end_of_box|\[/ANSWER\]", rest)[0]
            yield Statement(text, "field", start, end + len(text))
        elif mark["json"]:
            yield Statement(_json_value(rest), "field", start, end)
        elif mark["hashes"]:
            if not _is_heading(rest):
                yield Statement(rest, "label", start, end)
        else:
            opening = _SENTENCE_END.split(reply[max(start - 100, 0) : start])[-1]
            concludes = bool(_CONCLUDES.fullmatch(opening[-60:]))
            is_final = opening.lower().rstrip("*_ ").endswith("final") and not has_second_thoughts(opening)
            if mark["label"] is not None and (concludes or (mark[0][0] == "A" and ":" in mark[0])):
                yield Statement(rest, "label", start, end)
            elif mark["label"] != "":
                yield Statement(rest, "conclusion" if concludes or is_final else "remark", start, end)


def _json_value(text: str) -> str:
    """Read the JSON value at the start of the text. A parser would take \\frac's start for an escape."""
    found = _JSON_VALUE.match(text)
    assert found is not None
    value = next(filter(None, found.groups()), "")
    value = re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), value)
    return re.sub(r'\\([\\"/])|\\n(?![a-z])', lambda escape: escape[1] or "\n", value)


def json_answer(reply: str) -> str | None:
    """Return the field `answer` of the reply's first JSON object, if that object is whole."""
    with suppress(ValueError, KeyError, RecursionError):
        return str(_DECODER.raw_decode(reply, reply.index("{"))[0]["answer"])
    return None


def _is_heading(rest: str) -> bool:
    """Whether what follows #### is a Markdown heading, and not an answer as GSM8K marks it."""
    line, _, below = rest.partition("\n")
    if re.fullmatch(r"\W*\d[\d,./ ]*[^\w):]*", line[:100]):
        return False
    return bool(below.strip() or re.match(r"\W*(\d+[.):] |[^\W\d].*\d)", line))


def in_braces(text: str) -> str:
    """Return the text up to the brace that closes one which was opened before it."""
    depth = 1
    for brace in re.finditer("[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return text[: brace.start()]
    return text

"""Answers that are words: whether a reply is the reference, or mentions it."""

import re
import unicodedata
from collections.abc import Sequence

from faqserve_client._llm.answers.statements import Statement

_WRAPPER = re.compile(
    r"\\(?:text(?:bf|it|rm|tt|sf|normal)?|math(?:bf|rm|it|sf)|boxed|fbox|mbox|emph|underline)\s*\{([^{}]*)\}"
)
_DECORATION = re.compile(
    r"(?<!\\)\\[()\[\]]|\\displaystyle|\\(?=[$%&_#])|<\|\w+\|>|</?(?:b|i|u|em|strong|s)>|<end_of_turn>"
)
_LOOKALIKES = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | str.maketrans("−–’。", "--'.")
_THIN_SPACE = re.compile(r"(?<=\d)(?:\\[,;: ]|\\thinspace ?|[~\u00a0\u202f\u2009'_])(?=\d{3}(?!\d))")
# Chinese and Japanese put no spaces between words.
_LETTER = r"[^\W\u3040-\u30ff\u4e00-\u9fff]"
_REMARK = re.compile(r"[.;!] | \(| [-—] |,? (?:because|since)\b|, (?:as|which|it|the|this|there|that)\b")
_TRUTHS = {"yes": "true", "no": "false"}
_LONGEST_BARE_ANSWER = 12
"""In words. A longer reply that marks no answer is taken to give none."""


def without_markup(text: str, padding: str = "") -> str:
    """Remove LaTeX's and HTML's typefaces. `padding` is put around what stood in one of LaTeX's."""
    for _ in range(3):
        text = _WRAPPER.sub(rf"{padding}\1{padding}", text)
    text = unicodedata.normalize("NFC", text).translate(_LOOKALIKES)
    text = _THIN_SPACE.sub("", re.sub(r" ?\\! ?", "", text).replace("{,}", ","))
    text = re.sub(r"(?<![\w}])(__?)([^_\n]+)\1(?![\w{])", r"\2", _DECORATION.sub("", text))
    return re.sub(r"(?<!\\)\\[,;: ]", " ", text).strip()


def plain(text: str) -> str:
    """Return the text in lower case, without extra spaces, emphasis, quotes and a final full stop."""
    edges = "*\"'`“”‘’$ "
    return " ".join(without_markup(text).casefold().split()).strip(edges).removesuffix(".").strip(edges)


def _forms(text: str) -> set[str]:
    """The text as it is, and without brackets around it, an exclamation mark or an article."""
    said = plain(text)
    bare = re.sub(r"^[(\[{]([^,]+)[)\]}]$|(?<=[^\W\d]{2})!$", r"\1", said)
    return {said, bare, re.sub(r"^(?:the|an?) (?=\w\w)", "", bare)} - {""}


def readings(answer: str) -> set[str]:
    """Return what the text after "Answer:" may mean: all of it, its first line, or its first clause."""
    line = without_markup(answer).lstrip("*\n ").removeprefix("- ").partition("\n")[0]
    parts = [answer, line]
    if not re.search(r"(?i)\b(?:or|either)\b", line):
        clause = _REMARK.split(line.replace("**", ""))[0]
        parts += [clause, *re.findall(r"(?i)^(yes|no|true|false),", clause)]
        if not re.search(r"(?i)\b(?:not|never|neither|no)\b|n't", clause):
            parts += re.findall(r"(?:\b(?:is|are|was|were)|'s) (.+)", clause)
            parts += re.findall(r"^(.+?) (?:is|are|was|were) the (?!wrong|incorrect)", clause)
    return {form for part in parts for form in _forms(part)}


def equals(reply: str, stated: Sequence[Statement], accepted: Sequence[str]) -> bool | None:
    """Whether the reply's answer is one of the accepted ones, or None if it gives no answer."""
    wanted = {form for each in accepted for form in _forms(each)}
    wanted |= {word for pair in _TRUTHS.items() if wanted & {*pair} for word in pair}
    if _forms(reply) & wanted or reply in map(str.strip, accepted):
        return True
    given = [each for each in stated if plain(each.text)]
    # "The answer is well known" comments on an answer that was labelled before.
    if first := next((each for each in given if each.kind not in ("conclusion", "remark")), None):
        return bool(readings(first.text) & wanted)
    if given:
        return bool(readings(given[0].text) & wanted)
    if wanted & {*_TRUTHS, *_TRUTHS.values()} and (
        opening := re.match(r"(yes|no|true|false)[*]*[,.]", plain(reply))
    ):
        return opening[1] in wanted
    return False if 0 < len(reply.split()) <= _LONGEST_BARE_ANSWER else None


def mentions(reply: str, accepted: Sequence[str]) -> bool:
    """Whether one of the accepted answers stands in the reply as a whole word or number."""
    said = plain(reply)
    # A sign, a point, a comma or a slash is part of a number, so that 5 is not found in -5, 3.5 or 1/5.
    before = rf"(?<!{_LETTER})(?<!\d[.,/](?=\d))(?<!(?<!\w)-(?=\d))"
    after = rf"(?!{_LETTER}|(?<=\d)[.,/]\d)"
    return any(re.search(before + re.escape(plain(each) or each) + after, said) for each in accepted)

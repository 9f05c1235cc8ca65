"""Finding the answer in a model's reply. The endpoint runner and `run-plan` both grade with these."""

import math
import re
from collections.abc import Sequence
from string import ascii_uppercase

_TAGS = "think|thinking|thought|reasoning"
_OPENS = re.compile(rf"(?i)<(?:{_TAGS})>|\[THINK\]|◁think▷|<\|channel\|>analysis")
_CLOSES = re.compile(rf"(?i)</(?:{_TAGS})>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>")
_MARKER = re.compile(
    r"(?im)\banswer\b\**(?:\s+is\b:?|[ \t]*[:=：])|^[#* ]{0,9}(?:final )?answer\**[ \t]*$|<answer>"
    r"|\\(?:boxed|fbox)\s*\{|(?<!#)####(?!#)"
)
_WRAPPER = re.compile(
    r"\\(?:text(?:bf|it|rm|tt|sf|normal)?|math(?:bf|rm|it|sf)|boxed|fbox|mbox)\s*\{([^{}]*)\}"
)
_THIN_SPACE = re.compile(r"(?<=\d)(?:\\[,;: ]|[~\u00a0\u202f\u2009'’])(?=\d{3}(?!\d))")
_NUMBER = re.compile(
    r"(?<![\w.])-?\$?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,3}(?!\d))?(?:/\d+)?"
)
_PART_OF_A_FORMULA = re.compile(r"\s*(?:\\(?:sqrt|pi)|[√π]|\^\{?-?\d)")
_LONGEST = 1_000


def without_reasoning(reply: str) -> str:
    """A template may have opened the reasoning in the prompt, and a token limit may leave it unclosed."""
    *closed, last = _CLOSES.split(reply)
    before = [opening[0] for part in closed if len(opening := _OPENS.split(part, maxsplit=1)) > 1]
    return "".join([*before, _OPENS.split(last, maxsplit=1)[0]]).strip()


def _is_heading(rest: str) -> bool:
    """Whether what follows #### is a Markdown heading, and not an answer as GSM8K marks it."""
    line, _, below = rest.partition("\n")
    if re.fullmatch(r"\W*\d[\d,./ ]*\W*", line):
        return False
    return bool(below.strip() or re.match(r"\W*(\d+[.):] |[^\W\d].*\d)", line))


def _in_braces(text: str) -> str:
    depth = 1
    for brace in re.finditer("[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return text[: brace.start()]
    return text


def _without_markup(text: str) -> str:
    for _ in range(3):
        text = _WRAPPER.sub(r"\1", text)
    text = _THIN_SPACE.sub("", text.replace("\\!", "").replace("{,}", ","))
    text = re.sub(r"\\[()\[\]]|\\displaystyle|\\(?=[$%&_#])", "", text)
    return re.sub(r"\\[,;: ]", " ", text).replace("−", "-").strip()


def final(reply: str) -> tuple[str, bool]:
    """What follows the last "Answer:" or the like, and whether there is one. Otherwise the whole reply."""
    reply = without_reasoning(reply)
    for mark in reversed(list(_MARKER.finditer(reply))):
        rest = reply[mark.end() :]
        if mark[0] != "####" or not _is_heading(rest):
            return _without_markup(
                _in_braces(rest) if mark[0][-1] == "{" else rest.split("</answer>")[0]
            ), True
    return _without_markup(reply), False


def plain(text: str) -> str:
    """Without letter case, spacing, emphasis, quotes and a final full stop."""
    edges = "*\"'`“”‘’$ "
    return " ".join(_without_markup(text).casefold().split()).strip(edges).removesuffix(".").strip(edges)


def equals(reply: str, accepted: Sequence[str]) -> bool:
    answer, marked = final(reply)
    first_line = answer.lstrip("*\n ").partition("\n")[0] if marked else answer
    said = {plain(without_reasoning(reply)), plain(answer), plain(first_line)} - {""}
    return any(plain(each) in said or each.strip() == reply.strip() for each in accepted)


def mentions(reply: str, accepted: Sequence[str]) -> bool:
    said = plain(without_reasoning(reply))
    # A point or a comma between digits is part of the number, so that 5 is not found in 3.5.
    pattern = r"(?<!\w)(?<!\d[.,](?=\d)){}(?!\w|(?<=\d)[.,]\d)"
    return any(re.search(pattern.format(re.escape(plain(each) or each)), said) for each in accepted)


def is_numeric(answer: str) -> bool:
    return bool(_NUMBER.fullmatch(answer.strip()))


def _numbers(text: str) -> list[float]:
    """NaN stands for a number that is only part of a formula, such as the 2 of 2π."""
    text = re.sub(r"\\[dt]?frac\s*(?:\{(-?\d+)\}|(\d))\s*(?:\{(\d+)\}|(\d))", r"\1\2/\3\4", text)
    text = re.sub(r"(?<=\d) ?(?:\\times|\\cdot|[×x*]) ?10\^\{?([-+]?\d+)\}?", r"e\1", text)
    numbers = []
    for found in _NUMBER.finditer(text):
        above, _, below = re.sub("[,$]", "", found[0])[:_LONGEST].partition("/")
        inside = text.endswith(("sqrt{", "√", "^", "^{"), 0, found.start())
        whole = float(below or 1) and not inside and not _PART_OF_A_FORMULA.match(text, found.end())
        numbers.append(float(above) / float(below or 1) if whole else math.nan)
    return numbers


def _hedges(answer: str, item: str) -> bool:
    return bool(re.match(rf"\W*(?:not\b|{item}[^\w\n]* (?:or|and)[^\w\n]+{item}(?![\w'’]| [a-z]))", answer))


def same_number(reply: str, accepted: Sequence[str]) -> bool:
    """The number after "Answer:", or else the reply's last. Only a fraction gets a tolerance, of 1e-6."""
    answer, marked = final(reply)
    if marked:
        line = answer.partition("\n")[0]
        answer = line.rpartition("=")[2] if "=" in line else answer
        answer = re.sub(r"^\W*\d{1,3}(?: \d{3})+(?!\d)", lambda spaced: spaced[0].replace(" ", ""), answer)
    numbers = _numbers(answer)
    if not numbers or (marked and _hedges(answer, r"[\d.,]+")):
        return False
    said, right = numbers[0 if marked else -1], [_numbers(each)[0] for each in accepted]
    return any(math.isclose(said, each, rel_tol=0 if each.is_integer() else 1e-6) for each in right)


def chosen_letter(reply: str, choices: Sequence[str]) -> str | None:
    """The letter after "Answer:", or the one that opens the reply, or that of a choice's own text."""
    answer, marked = final(reply)
    letters = ascii_uppercase[: len(choices) or 26]
    by_text = {plain(text): letter for letter, text in zip(letters, choices, strict=False)}
    said = plain(answer)
    if len(said) > 1 and said in by_text:
        return by_text[said]
    if _hedges(answer, f"[{letters}]"):
        return None
    # "A" and "I" can open a sentence, so a letter counts only where no word follows it.
    ending = r"(?![\w'’-])(?!(?<=[AI]) [a-z])" if marked else r"(?![\w'’-])(?! [a-z])"
    if found := re.match(rf"(?:[Oo]ption |[Cc]hoice |[\s*(\[$`\"])*([{letters}]){ending}", answer):
        return found[1]
    by_letter = {letter.lower(): letter for letter in letters}
    bracketed = set(re.findall(rf"\(([{letters}])\)", answer))
    lone = bracketed.pop() if len(bracketed) == 1 else None
    return by_text.get(said) or by_letter.get(said.strip("()")) or lone

"""Finding the answer in a model's reply. The endpoint runner and `run-plan` both grade with these."""

import math
import re
import unicodedata
from collections.abc import Sequence
from string import ascii_uppercase

_TAG = r"(?:\w+:)?(?:think|thinking|thought|reasoning|scratchpad)\s*"
_OPENS = re.compile(
    rf"(?i)<{_TAG}>|\[THINK\]|◁think▷|<\|(?:begin_of_thought|start_thinking)\|>|<\|channel\|>analysis"
)
_CLOSES = re.compile(
    rf"(?i)</{_TAG}>|\[/THINK\]|◁/think▷|<\|(?:end_of_thought|end_thinking)\|>"
    r"|<\|channel\|>final<\|message\|>"
)
# "This answer is correct" comments on an answer, and gives none.
_COMMENT = r"(?!\s+(?:clear|correct|boxed|based|consistent|supported|reasonable)\b)"
_MARKER = re.compile(
    r"(?im)(?:\banswer\b|\bcorrect (?:option|choice)\b|答案)[*_\"]*"
    rf"(?:\s+(?:is|would be)\b{_COMMENT}:?|[ \t]*[:=：])|^[#* ]{{0,9}}(?:final )?answer\**[ \t]*$"
    r"|<answer>|<\|begin_of_box\|>|\\(?:boxed|fbox)\s*\{|(?<!#)####(?!#)"
)
_WRAPPER = re.compile(
    r"\\(?:text(?:bf|it|rm|tt|sf|normal)?|math(?:bf|rm|it|sf)|boxed|fbox|mbox|emph|underline)\s*\{([^{}]*)\}"
)
_DECORATION = re.compile(r"\\[()\[\]]|\\displaystyle|\\(?=[$%&_#])|<\|\w+\|>|</?(?:b|i|em|strong)>")
_LOOKALIKES = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | str.maketrans("−–’。", "--'.")
_THIN_SPACE = re.compile(r"(?<=\d)(?:\\[,;: ]|\\thinspace ?|[~\u00a0\u202f\u2009'_])(?=\d{3}(?!\d))")
_NUMBER = re.compile(
    r"(?<![A-Za-z\d_.])-?\$?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,3}(?!\d))?"
    r"(?:/\d+)?"
)
_FORMULA_BEFORE = ("sqrt{", "√", "^", "^{", "frac{", "}{")
_FORMULA_AFTER = re.compile(r"\s*(?:\\(?:sqrt|pi)|[√π]|\^\{?-?\d)| ?[+*×] ?\d|,\d\d?(?![\d,])")
# Chinese and Japanese put no spaces between words.
_LETTER = r"[^\W\u3040-\u30ff\u4e00-\u9fff]"
_LONGEST = 1_000


def without_reasoning(reply: str) -> str:
    """The reply without its reasoning, even if the prompt opened that or a token limit left it unclosed."""
    *closed, last = _CLOSES.split(reply)
    before = [opening[0] for part in closed if len(opening := _OPENS.split(part, maxsplit=1)) > 1]
    return "".join([*before, _OPENS.split(last, maxsplit=1)[0]]).strip()


def _is_heading(rest: str) -> bool:
    """Whether what follows #### is a Markdown heading, and not an answer as GSM8K marks it."""
    line, _, below = rest.partition("\n")
    if re.fullmatch(r"\W*\d[\d,./ ]*[^\w):]*", line):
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
    text = unicodedata.normalize("NFC", text).translate(_LOOKALIKES)
    text = _THIN_SPACE.sub("", re.sub(r" ?\\! ?", "", text).replace("{,}", ","))
    text = re.sub(r"(?<!\w)(__?)([^_\n]+)\1(?!\w)", r"\2", _DECORATION.sub("", text))
    return re.sub(r"\\[,;: ]", " ", text).strip()


def final(reply: str) -> tuple[str, bool]:
    """What follows the last "Answer:" or the like, and whether there is one. Otherwise the whole reply."""
    reply = without_reasoning(reply)
    for mark in reversed(list(_MARKER.finditer(reply))):
        rest = reply[mark.end() :]
        if mark[0] != "####" or not _is_heading(rest):
            return _without_markup(
                _in_braces(rest) if mark[0][-1] == "{" else re.split(r"</answer>|<\|end_of_box", rest)[0]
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
    said |= {re.sub(r"^[(\[{]([^,]+)[)\]}]$|(?<=[^\W\d]{2})!$", r"\1", each) for each in said}
    return any(plain(each) in said or each.strip() == reply.strip() for each in accepted)


def mentions(reply: str, accepted: Sequence[str]) -> bool:
    said = plain(without_reasoning(reply))
    # A sign, a point, a comma or a slash is part of a number, so that 5 is not found in -5, 3.5 or 1/5.
    before = rf"(?<!{_LETTER})(?<!\d[.,/](?=\d))(?<!(?<!\w)-(?=\d))"
    after = rf"(?!{_LETTER}|(?<=\d)[.,/]\d)"
    return any(re.search(before + re.escape(plain(each) or each) + after, said) for each in accepted)


def is_numeric(answer: str) -> bool:
    return bool(_NUMBER.fullmatch(answer.strip()))


def _improper_fraction(mixed: re.Match[str]) -> str:
    whole, above, below = map(int, mixed.groups())
    return f"{whole * below + above}/{below}" if above < below else mixed[0]


def _numbers(text: str) -> list[float]:
    """NaN stands for a number that is only part of a formula, such as the 2 of 2π."""
    text = re.sub(r"(?<=\d)(?=\\[dt]?frac)", " ", text)
    text = re.sub(r"\\[dt]?frac\s*(?:\{(-?\d+)\}|(\d))\s*(?:\{(\d+)\}|(\d))", r"\1\2/\3\4", text)
    text = re.sub(r"(?<![\d.])(\d{1,9}) +(\d{1,9})/(\d{1,9})\b", _improper_fraction, text)
    text = re.sub(r"(?<=\d) ?(?:\\times|\\cdot|[×x*]) ?10\^\{?([-+]?\d+)\}?", r"e\1", text)
    numbers = []
    for found in _NUMBER.finditer(text):
        above, _, below = re.sub("[,$]", "", found[0])[:_LONGEST].partition("/")
        inside = text.endswith(_FORMULA_BEFORE, 0, found.start())
        whole = float(below or 1) and not inside and not _FORMULA_AFTER.match(text, found.end())
        numbers.append(float(above) / float(below or 1) if whole else math.nan)
    return numbers


def _hedges(answer: str, item: str, joints: str) -> bool:
    """Whether the answer opens with a denial, or with two items that `joints` or a word joins."""
    joined = rf"(?:[^\w\n]* (?:or|and|to)[^\w\n]+|\)?(?:{joints})\(?)"
    return bool(re.match(rf"\W*(?:not\b|{item}{joined}{item}(?![\w'’]| [a-z]))", answer))


def same_number(reply: str, accepted: Sequence[str]) -> bool:
    """The number after "Answer:", or else the reply's last. Only a fraction gets a tolerance, of 1e-6."""
    answer, marked = final(reply)
    if marked:
        # Only the first clause is the answer: a check with its own "=" may follow.
        line = re.split(r"\n|(?<=\d)[*$]*[.,;] [A-Za-z]", answer, maxsplit=1)[0]
        answer = line.rpartition("=")[2] if "=" in line else answer
        answer = re.sub(r"^\W*\d{1,3}(?: \d{3})+(?!\d)", lambda spaced: spaced[0].replace(" ", ""), answer)
    numbers = _numbers(answer)
    if not numbers or (marked and _hedges(answer, r"\d[\d.,]*", "-|, ")):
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
    if _hedges(answer, f"[{letters}]", " ?[/&,] ?"):
        return None
    # "A" and "I" can open a sentence, so a letter counts only where no word follows it.
    ending = r"(?![\w-]|'\w|(?<=[AI]) [a-z])" if marked else r"(?![\w-]|'\w| (?!is (?:correct|right))[a-z])"
    if found := re.match(rf"(?:[Oo]ption |[Cc]hoice |[\s*(\[{{<$`\"'])*([{letters}]){ending}", answer):
        return found[1]
    by_letter = {letter.lower(): letter for letter in letters}
    bracketed = set(re.findall(rf"(?<!not )\(([{letters}])\)", answer))
    lone = bracketed.pop() if len(bracketed) == 1 else None
    return by_text.get(said) or by_letter.get(said.lstrip("(").partition(")")[0]) or lone

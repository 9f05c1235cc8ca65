"""Answers that are one of several choices: which letter a reply gives."""

import re
from collections.abc import Sequence
from fractions import Fraction
from string import ascii_uppercase

from faqserve_client._llm.answers.quantities import quantities
from faqserve_client._llm.answers.statements import LONGEST, Statement
from faqserve_client._llm.answers.words import plain, readings, without_markup

SEVERAL = "several"
"""What a reply chose if it names two choices, or denies one."""

_OPENING = r"(?i:option|choice|letter|[\s*(\[{}<$`\"':-])*"
# "A" and "I" are words too, but not before one of these.
_AFTER_A_LETTER = (
    r"(?:because|since|as|is|was|which|and|but|given|due|for|with|here|so|based|in|on|if|the|it|seems|only"
    r"|although|though|according|considering|assuming|by|from|that|this|therefore|once|while"
    r"|whereas|after|not|despite|when|where|at|per|unless|rather|instead|of|to|we|its|they|has|would)\b"
)


def chosen_letter(reply: str, stated: Sequence[Statement], choices: Sequence[str]) -> str | None:
    """Return the letter that the reply gives as its answer, `SEVERAL`, or None if it gives none."""
    letters = ascii_uppercase[: len(choices) or 26]
    texts = {plain(text): letter for letter, text in reversed(list(zip(letters, choices, strict=False)))}
    for each in stated:
        text = without_markup(each.text)
        # A box is as likely to hold a formula that begins with a capital.
        if each.kind == "box" and re.match(r"[A-Z]\s*[=+^_]", text):
            continue
        if letter := _opening(text, letters, texts, marked=True) or _named(_first_sentence(text), letters):
            return letter
        if len(named := {texts[words] for words in readings(text) if words in texts}) == 1:
            return named.pop()
        # In the middle of a sentence, the article would be a small "a".
        if re.search("[a-z] $", reply[each.start : each.end]) and each.text.startswith("A "):
            return "A"
    return None if not reply else _unmarked(reply, letters, texts)


def _first_sentence(text: str) -> str:
    return re.split(r"\n|\. ", text.lstrip("*:\n "))[0]


def _unmarked(reply: str, letters: str, texts: dict[str, str]) -> str | None:
    lines = [line for line in without_markup(reply[-LONGEST:]).splitlines() if line.strip()] or [""]
    whole = without_markup(reply[:LONGEST])
    # A reply that goes through the choices opens with the first, whichever it then picks.
    if len(set(re.findall(rf"(?m)^\W{{0,4}}([{letters}])[.):]", reply))) < 2:
        found = _opening(whole, letters, texts, marked=False) or _opening(lines[-1], letters, texts, False)
        if found:
            return found
    elif alone := re.fullmatch(rf"\W*([{letters}])\W*", lines[-1]) or re.match(
        rf"\W*([{letters}])\W*\n", whole
    ):
        return alone[1]
    called_right = re.findall(rf"\b([{letters}])[)*]* is (?:the )?(?:correct|right|best|answer)\b", reply)
    if len(set(called_right)) == 1:
        return str(called_right[0])
    return None if re.match(rf"\W*[{letters}][.):]", lines[-1]) else _named(lines[-1], letters)


def _opening(text: str, letters: str, texts: dict[str, str], marked: bool) -> str | None:
    """The choice with which the text begins, by its letter or by its own words."""
    said = plain(text.lstrip("*:\n ").partition("\n")[0])
    if len(said) > 1 and said in texts:
        return texts[said]
    one = f"[{letters}]"
    joint = r"(?:[^\w\n]* (?:or|and)[^\w\n]+|\)? ?[/&,] ?\(?)"
    if re.match(rf"{_OPENING}(?:not \W*{one}\b|{one}{joint}{one}(?![\w'’]| [a-z]))", text):
        return SEVERAL
    if found := re.match(rf"{_OPENING}({one})(?![\w]|-\w|'\w|\.\w\.)", text):
        letter, rest = found[1], text[found.end() :]
        goes_on = re.match(" [a-z]", rest) and not any(
            its_letter == letter and plain(rest).startswith(words) for words, its_letter in texts.items()
        )
        if not goes_on or re.match(" is (?:the )?(?:correct|right)", rest):
            return letter
        if marked and (letter not in "AI" or re.match(f" {_AFTER_A_LETTER}", rest)):
            return letter
    # Working that has parts opens with (a) too.
    small = re.match(r"[(\[]?([a-z])(?:[)\]]?$|[)\].](?!\w))" if marked else r"\(?([a-z])\)?$", said)
    if small and small[1].upper() in letters:
        return texts.get(said) or small[1].upper()
    clause = plain(re.split(r"[.,;] | \(| because | since ", said)[0]) if marked else said
    return texts.get(clause) or (_by_value(said, texts) if marked else None)


def _by_value(said: str, texts: dict[str, str]) -> str | None:
    """The one choice that is the same number, however it is written."""

    def value(text: str) -> Fraction | None:
        found = quantities(text)
        return found[0].number if len(found) == 1 and not found[0].before else None

    same = [
        letter for text, letter in texts.items() if value(said) is not None and value(text) == value(said)
    ]
    return same[0] if len(same) == 1 else None


def _named(sentence: str, letters: str) -> str | None:
    """The one letter that stands in brackets, in bold or after "option" in the sentence."""
    verb = rf"(?:\bis|'s|\bchoose|\bpick|\bselect|\bgo with) (?=[{letters}](?:[.)]|$))"
    before = rf"(?<!not )(?:(?<!\w)\(|\*\*\(?|\b[Oo]ption |\b[Cc]hoice |{verb})"
    pattern = rf"{before}([{letters}])(?:[).:,*]|$|(?<![AI]) )"
    named = set(re.findall(pattern, sentence))
    return None if not named else str(named.pop()) if len(named) == 1 else SEVERAL

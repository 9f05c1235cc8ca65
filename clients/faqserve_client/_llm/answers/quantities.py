"""Finding the numbers and formulas in a line of text, each with its unit."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

from faqserve_client._llm.answers.words import without_markup

_UNITS = {
    spelling: names.split()[0]
    for names in (
        *("% percent pct", "° degree deg", "rad radian", "$ dollar usd", "€ euro eur", "£ gbp", "¢ cent"),
        *("mm millimeter millimetre", "cm centimeter centimetre", "m meter metre", "km kilometer kilometre"),
        *("inch inche", "ft foot feet", "yd yard", "mi mile mph", "mg milligram", "g gram", "kg kilogram"),
        *("lb pound", "oz ounce", "ml milliliter millilitre", "l liter litre", "gal gallon"),
        *("s sec second", "min minute", "h hr hour", "day", "week", "month", "yr year", "am", "pm"),
    )
    for spelling in names.split()
}
_SCALES = {
    "hundred": 100,
    "thousand": 10**3,
    "million": 10**6,
    "billion": 10**9,
    "trillion": 10**12,
    "万": 10**4,
    "亿": 10**8,
}
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBER_WORDS = {word: n for n, word in enumerate(f"{_SMALL} sixteen seventeen eighteen nineteen".split())}
_NUMBER_WORDS |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_FUNCTIONS = r"sqrt|pi|(?:arc)?(?:sin|cos|tan|cot|sec|csc)(?=[ (^\\]*[\d(a-z]\b|\()|ln|log|exp"
_SYMBOLS = {"√": r"\sqrt", "π": r"\pi ", "∞": r"\infty ", "×": r"\times ", "·": r"\cdot ", "÷": "/", "⁄": "/"}
_SYMBOLS |= {"±": r"\pm ", "≤": r"\le ", "≥": r"\ge ", "≈": r"\approx ", "∪": r"\cup ", "²": "^2", "³": "^3"}
_SYMBOLS |= {"½": " 1/2", "¼": " 1/4", "¾": " 3/4", "⅓": " 1/3", "⅔": " 2/3", "θ": r"\theta ", "`": ""}
_IN_WORDS = {
    r"(?i)\b(?:negative|minus) +(?=[\d\\])": "-",
    r"(?<=\d) plus (?=\d)": " + ",
    r"(?<=\d) times (?=\d)": " * ",
    r"(?<=\d) (?:divided by|over) (?=\d+(?! ?[\da-z]))": "/",
    r"(?<=\d) squared\b": "^2",
    r"(?<=\d) cubed\b": "^3",
    r"(?<=\d) and a half\b": " 1/2",
    r"(?<=\d) root (?=\d)|\b(?:the )?square root of ": r"\\sqrt ",
    r"\b(?:less|fewer|more|greater) than (?=\d)": "< ",
    r"(?i)(?<=\d) ?([ap])\.m\b": r" \1m",
    r"(?<=[)\]]) ?U ?(?=[(\[])": r" \\cup ",
    r"\^ ?\{ *(st|nd|rd|th) *\}": r"\1",
    # Ticks, stars and other pictures.
    r"[\u2600-\u27bf\u2b50\ufe0f\U0001f300-\U0001faff]": " ",
    # AMC's solutions put the choice's letter before the number.
    r"^\W*\([A-E]\) +(?=[-\d\\])|^<(?=[^<>]*>$)": "",
}
_SHORT_WORDS = re.compile(
    r"(?i)is|or|to|of|in|at|so|be|as|if|it|we|he|by|on|no|an|my|do|up|st|nd|rd|th|am|pm|and|the|are|was|has"
    r"|had|get|got|for|per|not|she|her|his|you|all|but|its|can|old|men"
)
_TOKEN = re.compile(
    r"\\(?:begin|end)\{\w+\}|\\\\|\\[A-Za-z]+|(?<=\d)[eE][-+]?\d+"
    r"|(?P<word>[^\W\d_]+(?:'[a-z]+)?)|(?P<sign>[%°¢€£])|(?P<stop>[.;:!?](?=[\s*]|$)|\*\*(?!(?<=[\w)]..)\d)|[\"“”—\n])"
)
_WHOLE = r"\d{1,3}(?:(?:,\d{3})+|(?: \d{3})+)|\d+"
_DECIMAL = rf"(?:(?:{_WHOLE})(?:\.\d*)?|\.\d+)"
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?) ?(?:(?P<whole>\d+) (?=\d+ ?/))?(?P<above>{_DECIMAL})"
    rf"(?:[eE](?P<power>[-+]?\d{{1,3}})| ?/ ?(?P<below>{_DECIMAL}))?"
)


@dataclass(frozen=True)
class Quantity:
    """A number or a formula in a text, with its unit and the words around it."""

    text: str
    """A number or a formula, in LaTeX or typed plainly."""
    unit: str | None = None
    """The unit in a standard spelling, if it is a common one."""
    scale: int = 1
    """The factor that a word adds, such as a million in "1.2 million"."""
    before: tuple[str, ...] = ()
    """The words and the punctuation since the quantity before."""
    after: tuple[str, ...] = ()

    @property
    def number(self) -> Fraction | None:
        """The exact value, or None if it is not a single number."""
        return number_in(self.text)


def number_in(text: str) -> Fraction | None:
    """Return the exact value of a text that is one number: 1,250.5, 1 1/2, \\frac{3}{4} or 7e4."""
    text = re.sub(
        r"\\[dtc]?frac ?(?:\{ ?(-?[\d.,]+) ?\}|(\d)) ?(?:\{ ?([\d.,]+) ?\}|(\d))", r" \1\2/\3\4", text
    )
    text = re.sub(r"(?<=\d) ?(?:\\times|\\cdot|[x*]) *10 ?\^ ?[{(]?([-+]?\d+)[})]?", r"e\1", text)
    if not (found := _NUMBER.fullmatch(" ".join(text.split()))):
        return None
    above, below = (Fraction(re.sub("[, ]", "", found[part] or "1")) for part in ("above", "below"))
    if not below or (found["whole"] and above >= below):
        return None
    value = int(found["whole"] or 0) + above / below * Fraction(10) ** int(found["power"] or 0)
    return -value if found["sign"] == "-" else value


def quantities(text: str) -> list[Quantity]:
    """Return the stretches of mathematics between the text's words, in order."""
    found: list[Quantity] = []
    words: list[str] = []
    for is_word, part in _parts(_normalised(text)):
        if is_word:
            words.append(part)
        elif formula := _trimmed(part):
            if found:
                found[-1] = _with_unit(found[-1], words)
            found.append(Quantity(formula, "$" if "\0" in part else None, before=tuple(words)))
            words = []
    return [*found[:-1], _with_unit(found[-1], words)] if found else []


def spelt_out(text: str) -> Quantity | None:
    """Return the whole number in English words with which the text begins, if there is one."""
    total, group, is_a_number = 0, 0, False
    for word in re.findall("[a-z]+|[^\\sa-z-]", text[:100].lower().lstrip("*:\n ")):
        if word in _NUMBER_WORDS:
            group, is_a_number = group + _NUMBER_WORDS[word], True
        elif word == "hundred":
            group *= 100
        elif word in _SCALES:
            total, group = total + group * _SCALES[word], 0
        elif re.fullmatch("of|a|half|point|or|(?:third|quarter|fourth|fifth|tenth)s?", word):
            return None
        elif word != "and" or (total + group) % 100:
            return Quantity(str(total + group)) if is_a_number and word != "and" else None
    return Quantity(str(total + group)) if is_a_number else None


def _normalised(text: str) -> str:
    text = re.sub(r"<<[^<>]*>>", "", text)
    text = re.sub(r"(?:\^ ?\{? ?\\circ ?\}?|\\(?:text)?degree\b|°)(?: ?[CF]\b)?", "°", text)
    # A dollar sign that is money, and no delimiter, is kept as a character that no formula has.
    text = re.sub(r"\\\$", "\0", text.replace("\0", " "))
    text = without_markup(text, padding=" ").translate(str.maketrans(_SYMBOLS))
    text = re.sub(r"\\(?:left|right|[bB]igg?[lr]?)(?![a-z])\.?|\\q?quad|\$|~|&(?= ?=)", " ", text)
    for words, symbol in _IN_WORDS.items():
        text = re.sub(words, symbol, text)
    text = re.sub(r"\\(?:begin|end)\{(?:align|equation|gather)\w*\*?\}", " ", text)
    text = re.sub(rf"(?<![\\A-Za-z])({_FUNCTIONS})(?![A-Za-z])", r"\\\1", text)
    return re.sub(r"\bper cent\b", "percent", re.sub(r"\b[Ii]nfinity\b", r"\\infty ", text))


def _parts(text: str) -> Iterator[tuple[bool, str]]:
    """Words and punctuation, each with True, and what stands between them."""
    position = 0
    for token in _TOKEN.finditer(text):
        start, end = token.span()
        if token["stop"] == "!" and text[start - 1 : start].isdigit() and not re.search("[a-z]{3}", text):
            continue
        if token["sign"] or token["stop"] or (token["word"] and _is_word(token[0], text[:start], text[end:])):
            yield False, text[position:start]
            yield True, token[0].lower()
            # The power of a unit, as in m^2, is no number of its own.
            power = re.match(r" *\^ ?(?:\d|\{ ?-?\d ?\})", text[end:]) if token["word"] else None
            position = end + (power.end() if power else 0)
    yield False, text[max(position, 0) :]


def _is_word(letters: str, before: str, after: str) -> bool:
    """Whether the letters are a word or a unit, and not variables such as x or ab."""
    if len(letters) > 3 or _SHORT_WORDS.fullmatch(letters) or (not letters.isascii() and letters > "\u0400"):
        return True
    follows_a_number = re.search(r"[\d})] +$|\\pi +$" if len(letters) == 1 else r"[\d})] *$", before[-9:])
    if follows_a_number and _unit(letters.lower()) and not re.match(r" *[-+*=]", after):
        return True
    if len(letters) == 1:
        if follows_a_number and letters in "ACFJKNVWΩ" and not re.match(r" *[-+*=\d]", after):
            return True
        per_unit = re.search(r"[a-z]/$", before[-2:]) and re.search(r"\d +[a-z]+/$", before[-12:])
        return bool(per_unit or (letters in "aAI" and re.match(" [A-Za-z]{2}", after)))
    return not (re.search(r"[-+=^_{] *$|[\d}]$", before[-3:]) or re.match(r" *[-+=^_}]", after))


def _unit(word: str) -> str | None:
    return _UNITS.get(word) or (_UNITS.get(word.removesuffix("s")) if len(word) > 2 else None)


def _trimmed(part: str) -> str:
    """Without the punctuation and the brackets that belong to the sentence around it."""
    part = re.sub(r"^[\s,:;*/)\]>#]+|(?:[\s,:*/(\[#>-]|\\(?=\s|$))+$", "", part.replace("\0", ""))
    opened, closed = (sum(map(part.count, brackets)) for brackets in ("([", ")]"))
    if opened > closed:
        part = part[1:] if part[0] in "([" else re.sub(r" \([^()]*$", "", part)
    elif closed > opened:
        part = re.sub(r"[)\]][\s,]*$", "", part)
    return " ".join(part.split()) if re.search(r"[^\W_]", part) else ""


def _with_unit(quantity: Quantity, words: list[str]) -> Quantity:
    named = [word for word in words if word not in ("square", "sq", "cubic", "**")]
    scale = _SCALES.get(named[0], 1) if named else 1
    unit = _unit(named[scale > 1]) if len(named) > (scale > 1) else None
    return replace(quantity, unit=unit or quantity.unit, scale=scale, after=tuple(words))

"""How people and spreadsheets spell a score, and which sheet of a workbook holds the table."""

import decimal
import json
import math
import re
from collections.abc import Sequence
from typing import Any

HOLES = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "(null)", "none", "nil", "\\n"}
    | {"-", "--", "–", "—", ".", "?", "missing", "(blank)"}
)
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "correct", "pass", "wahr", "vrai", "verdadero", "✓"), 1.0)
_TRUTHS |= dict.fromkeys(
    ("false", "f", "no", "n", "incorrect", "wrong", "fail", "falsch", "faux", "falso", "✗"), 0.0
)
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_PLAIN = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?")
_GROUPED = {mark: re.compile(rf"[+-]?[1-9][0-9]{{0,2}}(\{mark}[0-9]{{3}})+") for mark in ".,"}
_SPACE_IN_NUMBER = re.compile(r"(?<=[0-9])[ \u00a0\u202f\u2009'’](?=[0-9]{3}(?![0-9]))")


class Misspelt(ValueError):
    """One of several texts cannot be read as a number. `position` says which."""

    def __init__(self, position: int, cause: str):
        super().__init__(cause)
        self.position = position
        self.cause = cause


def quote(text: str) -> str:
    """Quote a text for a message, cut short if it is long."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def as_text(value: Any) -> str:
    """Return a typed cell as a text file would hold it, so that the id 7 is the same in every format."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        if math.isnan(value):
            return ""
        return str(int(value)) if value.is_integer() and abs(value) < 1e16 else repr(float(value))
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return str(value)


def sheets_by_size(workbook: Any) -> list[Any]:
    """Return a python-calamine workbook's visible sheets that hold anything, the largest first.

    The first in the file is often a cover or notes.
    """
    names = [each.name for each in workbook.sheets_metadata if each.visible == type(each.visible).Visible]
    sheets = [sheet for sheet in map(workbook.get_sheet_by_name, names) if sheet.height]
    return sorted(sheets, key=lambda sheet: -sheet.height * sheet.width)


def _readings(text: str) -> dict[str, float]:
    """The value under each decimal mark that gives the text a meaning."""
    text = text.translate(_FULL_WIDTH).strip().lstrip("'").casefold()
    if text in HOLES or text in _TRUTHS:
        return dict.fromkeys(".,", _TRUTHS.get(text, math.nan))
    text = _SPACE_IN_NUMBER.sub("", text).replace("−", "-")
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    divisor = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").rstrip()
    readings = {}
    for mark, grouping in (".,", ",."):
        whole, found, fraction = text.partition(mark)
        if _GROUPED[grouping].fullmatch(whole):
            whole = whole.replace(grouping, "")
        plain = f"{whole}.{fraction}" if found else whole
        if grouping not in whole and _PLAIN.fullmatch(plain) and math.isfinite(float(plain)):
            readings[mark] = float(plain) if divisor == 1 else float(decimal.Decimal(plain) / divisor)
    return readings


def is_number(text: str) -> bool:
    """Whether the text is a number, a truth value, or a way to write a missing value."""
    return bool(_readings(text))


def decimal_marks(text: str) -> str:
    """Return the decimal marks that a text may have: ".," for 1.351, "," for 1,5, and "" for 15."""
    readings = _readings(text)
    return "".join(readings) if len(readings) == 1 or "." in text or "," in text else ""


def loose_number(text: str) -> float | None:
    """Return the text's likeliest value without raising: NaN if it is missing, None if it is no number."""
    readings = _readings(text)
    return readings.get("," if "," in text else ".", next(iter(readings.values()), None))


def parse_numbers(texts: Sequence[str], decimal_mark: str | None = None) -> list[float]:
    """Read the texts of one column as numbers, with NaN for missing ones. Raises `Misspelt`.

    The unambiguous ones decide what "1,234" means. Failing that, `decimal_mark` does.
    """
    readings = [_readings(text) for text in texts]
    marks = {next(iter(reading)) for reading in readings if len(reading) == 1}
    mark = next(iter(marks)) if len(marks) == 1 else None if marks else decimal_mark
    numbers = []
    for position, (text, reading) in enumerate(zip(texts, readings, strict=True)):
        if not reading:
            raise Misspelt(position, f"{quote(text)} is not a number")
        values = list(reading.values())
        if len(values) == 1 or values[0] == values[1] or math.isnan(values[0]):
            numbers.append(values[0])
        elif mark is None and "," in text:
            cause = f"{quote(text)} may mean {values[0]:g} or {values[1]:g}: write it with a decimal point"
            raise Misspelt(position, cause)
        else:
            numbers.append(reading[mark or "."])
    return numbers

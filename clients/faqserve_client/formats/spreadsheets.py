"""Users' text in files that a spreadsheet will open, where it must stay text."""

import csv
import re
from collections.abc import Iterable, Iterator
from types import SimpleNamespace
from typing import Any

LONGEST_CELL = 32_767
"""The most characters in one cell of a workbook."""
WARNING_COLUMN = "faqserve_warning"
"""In an export of questions that a session chose, it says on every row that their mean is biased."""

_FORMULA = re.compile(r"'*([\t\r]|\s*[=+@＝＋＠－-])")
_NUMBER = re.compile(r"'* *[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?")

_ID_PREFIX = "id:"
# A spreadsheet would turn other ids into numbers, dates or truth values, as with 007, 1-2 and MAR1.
_SURVIVES = re.compile(
    r"(?i)0|[1-9]\d{0,9}|(?!id:|true$|false$|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z](.*\S)?"
)


def id_cell(id: str) -> str:
    """Return an id in a form that a spreadsheet will save unchanged."""
    return id if _SURVIVES.fullmatch(id) else _ID_PREFIX + id


def id_in(cell: str) -> str:
    """Return the id that `id_cell` wrote."""
    return cell.removeprefix(_ID_PREFIX)


def guard_formula(text: str) -> str:
    """Return text for a CSV cell, with an apostrophe in front if a spreadsheet would run it."""
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unguard(text: str) -> str:
    """Remove the apostrophe that `guard_formula` added, if it added one."""
    return text[1:] if text.startswith("'") and guard_formula(text[1:]) == text else text


def csv_lines(rows: Iterable[Iterable[object]], ending: str = "\r\n") -> Iterator[str]:
    """Yield the lines of a CSV file in which no text is a formula, or starts a row of its own."""
    # The writer quotes only the line breaks that its own ending has, so that ending has both.
    writer = csv.writer(SimpleNamespace(write=str), lineterminator="\r\n")
    for cells in rows:
        yield writer.writerow([guard_formula(c) if isinstance(c, str) else c for c in cells])[:-2] + ending


def write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> None:
    """Write text to one cell of an XlsxWriter sheet, so that it is never taken for a formula."""
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would take this for its own markup, unless it comes in pieces.
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:], *style)
    else:
        sheet.write_string(row, column, text, *style)

"""Tables that people open in a spreadsheet: plans, their replies, and questions to grade."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from faqserve_client.commands import check_writable, note
from faqserve_client.errors import InputError
from faqserve_client.formats.cells import Misspelt, as_text, parse_numbers, sheets_by_size
from faqserve_client.formats.spreadsheets import LONGEST_CELL, csv_lines, unguard, write_text
from faqserve_client.models import Json, Question

Row = dict[str, str]

_PREFIX = "id:"
# A spreadsheet would turn other ids into numbers, dates or truth values, as with 007, 1-2 and MAR1.
_SURVIVES = re.compile(
    r"(?i)0|[1-9]\d{0,9}|(?!id:|true$|false$|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z](.*\S)?"
)
_SCORES = ("score", "baseline_score")


def read_text(path: Path) -> str:
    try:
        content = path.read_bytes()
        return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot be opened: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text. In a spreadsheet, save it as CSV UTF-8") from None


def read_rows(
    path: Path, key: str = "run", advice: str = "Write plans with `faqserve factorial-plan`"
) -> list[Row]:
    """The rows under the header, which is the first row with the cell `key`."""
    grids = _workbook_cells(path) if path.suffix.lower() == ".xlsx" else _text_cells(read_text(path))
    for grid in grids:
        for position, cells in enumerate(grid[:20]):
            if len(cells) > 1 and key in (cell.strip().casefold() for cell in cells):
                return _under_header(path, [cell.strip() for cell in cells], grid[position + 1 :])
    raise InputError(f"{path}: there is no column `{key}`. {advice}")


def _under_header(path: Path, header: list[str], grid: list[list[str]]) -> list[Row]:
    rows = []
    for cells in grid:
        if any(cells[len(header) :]):
            raise InputError(f"{path}: the row starting {cells[0]!r} has more cells than the header")
        if any(cell.strip() for cell in cells):
            padded = [*cells, *[""] * len(header)]
            rows.append({name: cell for name, cell in zip(header, padded, strict=False) if name})
    return rows


def _text_cells(text: str) -> Iterable[list[list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    for separator in ",;\t":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        yield [[unguard(cell) for cell in cells] for cells in reader]


def _workbook_cells(path: Path) -> Iterable[list[list[str]]]:
    try:
        from python_calamine import CalamineError, CalamineWorkbook
    except ImportError:
        raise InputError("reading xlsx needs another package: pip install python-calamine") from None
    try:
        sheets = sheets_by_size(CalamineWorkbook.from_path(path))
    except (CalamineError, OSError) as error:
        raise InputError(f"{path}: cannot be read as a workbook ({error})") from None
    return ([list(map(as_text, cells)) for cells in sheet.to_python()] for sheet in sheets)


def cell(row: Row, name: str) -> str:
    """A cell by its column's name, whatever the letter case, and with - for _. Empty if there is none."""
    return next((text for column, text in row.items() if column.casefold().replace("-", "_") == name), "")


def write_rows(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    """Whole or not at all, since the old file may hold scores that people typed."""
    draft = path.with_name(path.name + ".draft")
    with draft.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        file.writelines(csv_lines([columns, *([row.get(name, "") for name in columns] for row in rows)]))
    draft.replace(path)


def check_new_sheet(path: Path) -> None:
    check_writable(path)
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"{path}: the name must end in .xlsx or .csv")
    if path.exists():
        raise InputError(f"{path} exists, and may hold someone's grades: choose another name")
    if path.suffix.lower() == ".xlsx" and find_spec("xlsxwriter") is None:
        raise InputError("writing xlsx needs the client's `sheets` extra. A .csv needs nothing")


def _row(question: Question, further: Sequence[str]) -> Row:
    id = question.id if _SURVIVES.fullmatch(question.id) else _PREFIX + question.id
    own = {"id": id} | ({"draw": str(question.draw)} if "draw" in further else {})
    own |= {"group": question.group or "", "text": question.text or ""}
    return own | {
        f"data.{name}" if name.strip().casefold().replace("-", "_") in (*own, *_SCORES, *further) else name: (
            value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        )
        for name, value in question.data.items()
    }


def _fits(text: str) -> bool:
    """Spreadsheets count an emoji as two characters."""
    return len(text.encode("utf-16-le", errors="replace")) <= 2 * LONGEST_CELL


def _continued(row: Row) -> Row:
    """The row with each text that is too long spread over several cells."""
    spread = {}
    for name, text in row.items():
        size = len(text) + 1 if _fits(text) else LONGEST_CELL // 2
        for part, start in enumerate(range(0, len(text) or 1, size), 1):
            spread[name if part == 1 else f"{name} (part {part})"] = text[start : start + size]
    return spread


def write_sheet(path: Path, questions: Sequence[Question], paired: bool, further: Sequence[str] = ()) -> None:
    """`further` are the columns that the session needs beside the scores: `draw`, or amounts to fill in."""
    rows = [_row(question, further) for question in questions]
    if long := [row["id"] for row in rows if not all(map(_fits, row.values()))]:
        advice = "A spreadsheet may cut them: write .xlsx instead"
        if path.suffix.lower() != ".csv":
            rows, advice = list(map(_continued, rows)), "They go on in further columns"
        limit = f"the {LONGEST_CELL:,} characters of a cell"
        note(f"{len(long):,} questions, such as {long[0]!r}, pass {limit}. {advice}")
    columns = [
        *dict.fromkeys(name for row in rows for name, text in row.items() if text),
        *_SCORES[: 1 + paired],
        *(name for name in further if name != "draw"),
    ]
    if path.suffix.lower() == ".csv":
        write_rows(path, columns, rows)
        return
    import xlsxwriter

    with path.open("wb") as file, xlsxwriter.Workbook(file) as book:
        sheet, wrapped = book.add_worksheet(), book.add_format({"text_wrap": True, "valign": "top"})
        sheet.freeze_panes(1, 0)
        for across, name in enumerate(columns):
            sheet.set_column(across, across, 80 if name.startswith("text") else 18, wrapped)
            write_text(sheet, 0, across, name, book.add_format({"bold": True}))
            for down, row in enumerate(rows, 1):
                if row.get(name):
                    write_text(sheet, down, across, row[name], wrapped)


def read_sheet(path: Path, further: Sequence[str] = ()) -> Iterator[tuple[str, Json]]:
    """The rows that have a score. The others stay out until they are told or taken back."""
    rows = read_rows(path, "id", "Write sheets with `faqserve-client ask --sheet`")
    ids = [cell(row, "id").removeprefix(_PREFIX) for row in rows]
    places = [f"{path}, the row of {id!r}" for id in ids]
    try:
        columns = {name: parse_numbers([cell(row, name) for row in rows]) for name in (*_SCORES, *further)}
    except Misspelt as error:
        raise InputError(f"{places[error.position]}: {error.cause}") from None
    empty = 0
    for n, id in enumerate(ids):
        filled = {name: column[n] for name, column in columns.items() if not math.isnan(column[n])}
        if filled.keys() & _SCORES:
            yield places[n], {"id": id, **filled}
        else:
            empty += 1
    if empty == len(rows):
        raise InputError(f"{path}: no row has anything in a column `score`")
    if empty:
        note(f"{empty:,} rows have no score yet. Fill them in and tell the sheet again")

"""A sheet of questions for people to grade."""

import json
import math
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from faqserve_client._runner.flags import check_writable
from faqserve_client._tables import Row, cell, read_rows, write_rows
from faqserve_client._views.messages import note
from faqserve_client.errors import InputError
from faqserve_client.formats.cells import Misspelt, parse_numbers
from faqserve_client.formats.spreadsheets import LONGEST_CELL, id_cell, id_in, write_text
from faqserve_client.types import Json, Question

SCORES = ("score", "baseline_score")


def check_new_sheet(path: Path) -> None:
    """Refuse a path at which a new sheet cannot be written, or where a file exists."""
    check_writable(path)
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"{path}: the name must end in .xlsx or .csv")
    if path.exists():
        raise InputError(f"{path} exists, and may hold someone's grades: choose another name")
    if path.suffix.lower() == ".xlsx" and find_spec("xlsxwriter") is None:
        raise InputError("a .csv needs nothing, and xlsx needs: pip install xlsxwriter python-calamine")


def _row(question: Question, further: Sequence[str]) -> Row:
    cells = {"id": id_cell(question.id)} | ({"draw": str(question.draw)} if "draw" in further else {})
    cells |= {"group": question.group or "", "text": question.text or ""}
    return cells | {
        f"data.{name}"
        if name.strip().casefold().replace("-", "_") in (*cells, *SCORES, *further)
        else name: (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
        for name, value in question.data.items()
    }


def _fits(text: str) -> bool:
    """Whether the text fits in one cell. Spreadsheets count an emoji as two characters."""
    return len(text.encode("utf-16-le", errors="replace")) <= 2 * LONGEST_CELL


def _continued(row: Row) -> Row:
    """The row with each text that is too long spread over several cells."""
    spread = {}
    for name, text in row.items():
        size = len(text) + 1 if _fits(text) else LONGEST_CELL // 2
        for part, start in enumerate(range(0, len(text) or 1, size), 1):
            spread[name if part == 1 else f"{name} (part {part})"] = text[start : start + size]
    return spread


def write_sheet(
    path: Path, questions: Sequence[Question], scores: Sequence[str], further: Sequence[str] = ()
) -> None:
    """Write the questions to a .csv or .xlsx file, with the empty columns `scores`.

    `further` are the columns that the session needs beside the scores: `draw`, or amounts to fill in.
    """
    rows = [_row(question, further) for question in questions]
    if long := [row["id"] for row in rows if not all(map(_fits, row.values()))]:
        advice = "A spreadsheet may cut them: write .xlsx instead"
        if path.suffix.lower() != ".csv":
            rows, advice = list(map(_continued, rows)), "They go on in further columns"
        limit = f"the {LONGEST_CELL:,} characters of a cell"
        note(f"{len(long):,} questions, such as {long[0]!r}, pass {limit}. {advice}")
    columns = [
        *dict.fromkeys(name for row in rows for name, text in row.items() if text),
        *scores,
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
            sheet.set_column(
                across, across, 80 if name.startswith(("text", "reply", "rubric")) else 18, wrapped
            )
            write_text(sheet, 0, across, name, book.add_format({"bold": True}))
            for down, row in enumerate(rows, 1):
                if row.get(name):
                    write_text(sheet, down, across, row[name], wrapped)


def read_sheet(path: Path, further: Sequence[str] = ()) -> Iterator[tuple[str, Json]]:
    """Yield the place and the values of each row that has a score. The other questions stay pending."""
    rows = read_rows(path, "id", "Write sheets with `faqserve-client ask --sheet`")
    ids = [id_in(cell(row, "id")) for row in rows]
    places = [f"{path}, the row of {id!r}" for id in ids]
    try:
        columns = {name: parse_numbers([cell(row, name) for row in rows]) for name in (*SCORES, *further)}
    except Misspelt as error:
        raise InputError(f"{places[error.position]}: {error.cause}") from None
    empty = 0
    for n, id in enumerate(ids):
        filled = {name: column[n] for name, column in columns.items() if not math.isnan(column[n])}
        if filled.keys() & SCORES:
            yield places[n], {"id": id, **filled}
        else:
            empty += 1
    if empty == len(rows):
        raise InputError(f"{path}: no row has anything in a column `score`")
    if empty:
        note(f"{empty:,} rows have no score yet. Fill them in and tell the sheet again")

"""Reading and writing the tables that people open in a spreadsheet, such as a plan and its replies."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from faqserve_client.errors import InputError
from faqserve_client.formats.cells import as_text, sheets_by_size
from faqserve_client.formats.spreadsheets import csv_lines, unguard

Row = dict[str, str]


def read_text(path: Path) -> str:
    """Read a file in UTF-8 or UTF-16. Raises `InputError` if that fails."""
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
    """Read the rows of a CSV or xlsx file. Its header is the first row with the cell `key`.

    `advice` ends the error for a file that has no such row.
    """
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
    """Return a cell by its column's name, ignoring letter case and taking - for _. Empty if there is none."""
    return next((text for column, text in row.items() if column.casefold().replace("-", "_") == name), "")


def write_rows(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    """Write a CSV file whole or not at all, since the old file may hold scores that people typed."""
    draft = path.with_name(path.name + ".draft")
    with draft.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        file.writelines(csv_lines([columns, *([row.get(name, "") for name in columns] for row in rows)]))
    draft.replace(path)

"""Excel workbooks."""

import io
import re
from dataclasses import replace

import numpy as np
from python_calamine import CalamineWorkbook

from faqserve.errors import TableError
from faqserve.tables import limits
from faqserve.tables.grid import table_from_rows
from faqserve.tables.sources import Upload, reading, unzip
from faqserve.tables.table import Table
from faqserve_client.formats.cells import as_text, sheets_by_size

_ERROR_CELL = re.compile(rb' t="e"')
_CELL_LETTERS = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]+)""")
_ROW_DIGITS = re.compile(rb"""\sr\s*=\s*["'][A-Za-z]*([0-9]{1,18})""")
_SHARED_REFERENCE = re.compile(rb"""\st\s*=\s*["']s["'][^<>]{0,200}>\s*<(?:\w+:)?v>\s*([0-9]{1,9})""")


def read_workbook(upload: Upload) -> Table:
    """Read the visible sheet with the most cells, since a cover or notes often come first."""
    parts = unzip(upload, limits.MAX_WORKBOOK_BYTES)
    _refuse_bombs(upload, parts)
    errors = sum(len(_ERROR_CELL.findall(part)) for part in parts.values())
    del parts
    with reading(upload.name, "workbook"):
        sheets = sheets_by_size(CalamineWorkbook.from_filelike(io.BytesIO(upload.content)))
        if not sheets:
            raise TableError(upload.name, cause="the workbook is empty")
        sheet = sheets[0]
        grid = sheet.to_python(skip_empty_area=False)
    rows = ((line, [as_text(cell) for cell in cells]) for line, cells in enumerate(grid, start=1))
    table = table_from_rows(upload.name, rows, {"format": "xlsx", "sheet": sheet.name})
    warnings = list(table.warnings)
    if len(sheets) > 1:
        warnings.append(f"{upload.name}: of {len(sheets)} sheets, only the largest was read, {sheet.name!r}")
    if errors:
        warnings.append(
            f"{upload.name}: cells with an error such as #DIV/0! count as empty ({errors:,} in all)"
        )
    return replace(table, warnings=tuple(warnings))


def _refuse_bombs(upload: Upload, parts: dict[str, bytes]) -> None:
    """The parser fills a sheet's whole rectangle and copies shared texts, so both are measured first."""
    shared = b"".join(part for name, part in parts.items() if "sharedstrings" in name.lower())
    lengths = np.array([len(item) for item in re.split(rb"<(?:\w+:)?si\b", shared)[1:]] + [0])
    cells = copied = 0
    for part in parts.values():
        if b"sheetData" not in part:
            continue
        height = max((int(digits) for digits in set(_ROW_DIGITS.findall(part))), default=0)
        width = max((_column_number(letters) for letters in set(_CELL_LETTERS.findall(part))), default=1)
        cells += height * width
        limits.check_limit(upload.name, cells, limits.MAX_WORKBOOK_CELLS, "cells in a workbook")
        references = np.array([int(digits) for digits in _SHARED_REFERENCE.findall(part)], dtype=np.int64)
        copied += int(lengths.take(references, mode="clip").sum())
        limits.check_limit(upload.name, copied, limits.MAX_UNPACKED_BYTES, "bytes when unpacked")


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters[:12].upper():
        number = 26 * number + letter - ord("A") + 1
    return number

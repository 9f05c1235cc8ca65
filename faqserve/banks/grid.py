"""From a grid of cells to a table: find the header, and leave out what stands around the data."""

import re
import statistics
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from faqserve.banks import limits
from faqserve.banks.spelling import is_number, quote, valid_text
from faqserve.banks.table import Table, is_text
from faqserve.errors import TableError

Row = tuple[int, list[str]]
"""A line number and the cells that start on it."""

HEAD_ROWS = 60
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum:|average:?|avg:?|mean:?", re.IGNORECASE)
_LONGEST_FOOTER = 8


def is_blank(cells: Sequence[str]) -> bool:
    return not any(cell.strip() for cell in cells)


def _is_comment(cells: Sequence[str]) -> bool:
    return cells[0].startswith(("# ", "// "))


def find_header(head: Sequence[Row]) -> int:
    """The position of the header among the first rows that are not blank. Titles are narrower than data."""
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in head]
    candidates = [position for position, (_, cells) in enumerate(head) if not _is_comment(cells)]
    if not candidates:
        return 0
    wide = [filled[position] for position in candidates if filled[position] > 1]
    usual = statistics.median_high(wide) if len(wide) > 1 or len(candidates) < 4 * len(wide) else 1
    full = next(position for position in candidates if filled[position] >= usual)
    if full == candidates[0]:
        return full
    above = candidates[candidates.index(full) - 1]
    # A header may leave a column unnamed, as pandas and R do for row names.
    nearly_full = filled[above] >= 2 and (2 * filled[above] > usual or not head[above][1][0].strip())
    adjacent = head[above][0] + 1 == head[full][0]
    holds_data = any(cell.strip() and is_number(cell) for cell in head[full][1][:50])
    corner_is_empty = not head[above][1][0].strip() and filled[above] == usual - 1
    return above if corner_is_empty or (nearly_full and adjacent and holds_data) else full


def table_from_rows(source: str, rows: Iterable[Row], format: Mapping[str, str]) -> Table:
    rows = (row for row in rows if not is_blank(row[1]))
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        raise TableError(source, cause="the file is empty")
    start = find_header(head)
    header = head[start][1]
    width = len(header)
    limits.check_shape(source, 1, width)
    lines: list[int] = []
    blocks, cells = [], []
    for line, row in chain(head[start + 1 :], rows):
        if len(row) != width:
            if _is_comment(row):
                continue
            if not is_blank(row[width:]):
                cause = f"{len(row)} cells under a header of {width}: is a separator not quoted?"
                raise TableError(source, line, cause=cause)
            row = row[:width] + [""] * (width - len(row))
        lines.append(line)
        cells += row
        if len(cells) > 1_000_000:
            limits.check_shape(source, len(lines), width)
            blocks.append(text_array(cells))
            cells = []
    flat = pa.concat_arrays([*blocks, text_array(cells)])
    arrays = [flat.take(np.arange(position, len(flat), width)) for position in range(width)]
    table = build_table(source, header, arrays, np.array(lines, dtype=np.int64), format)
    return without_margins(table)


def text_array(texts: Sequence[str]) -> Any:
    try:
        return pa.array(texts, pa.large_string())
    except UnicodeError:
        return pa.array([valid_text(text) for text in texts], pa.large_string())


def _empty(array: Any) -> NDArray[np.bool_]:
    if is_text(array):
        empty = pc.equal(pc.utf8_trim_whitespace(array), "").fill_null(True)
    else:
        empty = pc.is_null(array, nan_is_null=True)
    return np.asarray(empty.to_numpy(zero_copy_only=False))


def unnamed(position: int) -> str:
    return f"(column {position + 1})"


def is_unnamed(name: str) -> bool:
    return bool(re.fullmatch(r"\(column \d+\)|Unnamed: \d+|__index_level_\d+__", name))


def _clean(name: str) -> str:
    return valid_text(name).strip().strip("\ufeff\u200b")


def build_table(
    source: str,
    header: Sequence[str],
    arrays: Sequence[Any],
    lines: NDArray[np.int64],
    format: Mapping[str, str],
    typed: Mapping[str, Sequence[Any]] | None = None,
) -> Table:
    """A table within the limits, with distinct column names, and with no blank row or blank margin."""
    limits.check_shape(source, len(lines), len(header))
    columns: list[tuple[str, Any]] = []
    for name, array in zip(header, arrays, strict=True):
        limits.check_limit(source, len(name), limits.MAX_NAME_LENGTH, "characters in a column's name")
        if is_text(array) and array.nbytes > limits.MAX_TEXT_LENGTH:
            longest = pc.max(pc.utf8_length(array)).as_py() or 0
            limits.check_limit(source, longest, limits.MAX_TEXT_LENGTH, f"characters in a cell of {name!r}")
        name = _clean(name)
        if name or not _empty(array).all():
            columns.append((name or unnamed(len(columns)), array))
    names = tuple(name for name, _ in columns)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise TableError(source, column=repeated[0], cause="the header has a duplicate of this column")
    typed = {_clean(name): values for name, values in (typed or {}).items()}
    table = Table(source, names, tuple(array for _, array in columns), lines, format, typed=typed)
    if not len(table):
        raise table.error("the table has no rows under its header")
    blank = np.arange(len(table))
    for array in table.arrays:
        blank = blank[_empty(array if len(blank) == len(table) else array.take(blank))]
        if not len(blank):
            return table
    if len(blank) == len(table):
        raise table.error("the table has no rows under its header")
    return table.take(np.delete(np.arange(len(table)), blank))


def without_margins(table: Table) -> Table:
    """Leave out headers repeated by joining files, and a sheet's closing totals and notes."""
    repeats = np.arange(len(table) if len(table.columns) > 1 else 0)
    for name, array in zip(table.columns, table.arrays, strict=True):
        if len(repeats) and not is_unnamed(name):
            cells = pc.utf8_trim(array.take(repeats), " \ufeff")
            repeats = repeats[pc.equal(cells, name).to_numpy(zero_copy_only=False)]
    footer = _footer(table)
    dropped = sorted({*repeats.tolist(), *footer})
    if not dropped:
        return table
    if len(dropped) == len(table):
        raise table.error("the table has no rows under its header")
    warnings = tuple(
        f"{table.source}, line {table.lines[row]}: left out {quote(text)} as a total or a note"
        for row, text in footer.items()
    )
    return replace(table.take(np.delete(np.arange(len(table)), dropped)), warnings=warnings)


def _footer(table: Table) -> dict[int, str]:
    """The closing rows that are no data, each with its first cell."""
    footer: dict[int, str] = {}
    notes: dict[int, str] = {}
    if len(table.columns) < 2:
        return footer
    for row in range(len(table) - 1, max(0, len(table) - 1 - _LONGEST_FOOTER), -1):
        first = table.arrays[0][row].as_py().strip()
        others = (array[row].as_py().strip() for array in table.arrays[1:])
        if _SUMMARY.fullmatch(first) and pc.sum(pc.equal(table.arrays[0], first)).as_py() <= 1:
            footer |= notes | {row: first}
        elif not any(others):
            notes[row] = first
            # A lone cell is a note if a gap sets it apart, or if it reads as a sentence.
            if table.lines[row] - table.lines[row - 1] > 1 or first.count(" ") >= 2:
                footer |= notes
        else:
            break
    return footer

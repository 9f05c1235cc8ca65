"""From a grid of cells to a table: find the header, and leave out what stands around the data."""

import statistics
from array import array as int_array
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from faqserve.errors import TableError
from faqserve.tables import limits
from faqserve.tables.bookkeeping.names import is_percentile, wording
from faqserve.tables.bookkeeping.summaries import left_out
from faqserve.tables.spelling import valid_text
from faqserve.tables.table import Table, empty_cells, is_text, is_unnamed, unnamed
from faqserve_client.formats.cells import is_number, quote

Row = tuple[int, list[str]]
"""A line number and the cells that start on it."""

HEAD_ROWS = 60
_LONGEST_FOOTER = 8


def is_blank(cells: Sequence[str]) -> bool:
    """Whether every cell of a row is empty or white space."""
    return not any(cell.strip() for cell in cells)


def _is_comment(cells: Sequence[str]) -> bool:
    return cells[0].startswith(("# ", "// "))


def _summaries_above(head: Sequence[Row]) -> list[int]:
    """The rows of statistics that stand above the header, which is the first row of words."""
    found: list[int] = []
    for position, (_, cells) in enumerate(head):
        label, *rest = [cell for cell in cells[:50] if cell.strip()] or [""]
        if not rest:
            continue
        if not any(map(is_number, rest)):
            return found
        named = wording(label) or (found and is_percentile(label))
        if not named or not all(map(is_number, rest)):
            break
        found.append(position)
    return []


def find_header(head: Sequence[Row]) -> int:
    """The position of the header among the first rows that are not blank. Titles are narrower than data."""
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in head]
    summaries = _summaries_above(head)
    candidates = [n for n, (_, cells) in enumerate(head) if not _is_comment(cells) and n not in summaries]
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


def first_rows(rows: Iterable[Row]) -> list[Row]:
    """Enough rows to find the header among, and fewer of very wide ones."""
    head, cells = [], 0
    for row in islice(rows, HEAD_ROWS):
        head.append(row)
        if (cells := cells + len(row[1])) > 4 * limits.MAX_COLUMNS:
            break
    return head


def table_from_rows(source: str, rows: Iterable[Row], format: Mapping[str, str]) -> Table:
    """Make a table from rows of cells: find the header, and skip titles, comments and blank rows."""
    rows = (row for row in rows if not is_blank(row[1]))
    head = first_rows(rows)
    if not head:
        raise TableError(source, cause="the file is empty")
    start = find_header(head)
    header = head[start][1]
    width = len(header)
    limits.check_shape(source, 1, width)
    lines = int_array("q")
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
            blocks.append(text_array(cells).cast(pa.string()))
            cells = []
    limits.check_shape(source, len(lines), width)
    blocks.append(text_array(cells).cast(pa.string()))
    flat = pa.concat_arrays(blocks)
    blocks.clear()
    pa.default_memory_pool().release_unused()
    arrays = _columns_of(flat, width)
    del flat
    return without_headings(
        build_table(source, header, arrays, np.array(lines, dtype=np.int64), format), head
    )


def _columns_of(flat: Any, width: int) -> list[Any]:
    """Cells that lie row by row, as columns. Short columns are taken together, since each call costs."""
    height = len(flat) // width
    step, columns = max(1, 1_000_000 // max(1, height)), []
    for first in range(0, width, step):
        positions = np.arange(first, min(first + step, width))
        block = flat.take((positions[:, None] + width * np.arange(height)).ravel())
        columns += [block.slice(number * height, height) for number in range(len(positions))]
    return columns


def text_array(texts: Sequence[str]) -> Any:
    """Make an Arrow array of texts, replacing what UTF-8 cannot hold."""
    try:
        return pa.array(texts, pa.large_string())
    except UnicodeError:
        return pa.array([valid_text(text) for text in texts], pa.large_string())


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
        if name or not empty_cells(array).all():
            columns.append((name or unnamed(len(columns)), array))
    names = tuple(name for name, _ in columns)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise TableError(source, column=repeated[0], cause="the header has a duplicate of this column")
    typed = {_clean(name): values for name, values in (typed or {}).items()}
    table = Table(source, names, tuple(array for _, array in columns), lines, format, typed=typed)
    blank = np.arange(len(table))
    for array in table.arrays:
        blank = blank[empty_cells(array if len(blank) == len(table) else array.take(blank))]
        if not len(blank):
            return table
    return table.take(np.delete(np.arange(len(table)), blank))


def without_headings(table: Table, head: Sequence[Row]) -> Table:
    """Warn of the summaries above the header, and leave out its repeats, which joined files have."""
    above = ((head[n][0], next(filter(str.strip, head[n][1]))) for n in _summaries_above(head))
    warnings = (f"{table.source}, line {line}: {left_out(label, 'row')}" for line, label in above)
    table = replace(table, warnings=tuple(warnings))
    repeats = np.arange(len(table) if len(table.columns) > 1 else 0)
    for name, array in zip(table.columns, table.arrays, strict=True):
        if len(repeats) and not is_unnamed(name):
            cells = pc.utf8_trim(array if len(repeats) == len(table) else array.take(repeats), " \ufeff")
            repeats = repeats[pc.equal(cells, name).to_numpy(zero_copy_only=False)]
    return table.take(np.delete(np.arange(len(table)), repeats)) if len(repeats) else table


def without_notes(table: Table) -> Table:
    """Leave out the closing rows of a sheet that hold one cell of text each."""
    notes: dict[int, str] = {}
    lone: dict[int, str] = {}
    last = len(table) - 1 if len(table.columns) > 1 else 0
    for row in range(last, max(0, last - _LONGEST_FOOTER), -1):
        if any(table.cell(name, row) for name in table.columns[1:]):
            break
        first = lone[row] = table.cell(table.columns[0], row)
        # A lone cell is a note if a gap sets it apart, or if it reads as a sentence.
        if table.lines[row] - table.lines[row - 1] > 1 or first.count(" ") >= 2:
            notes |= lone
    if not notes:
        return table
    warnings = (
        f"{table.source}, line {table.lines[row]}: left out {quote(text)} as a note"
        for row, text in notes.items()
    )
    return replace(table.take(np.arange(min(notes))), warnings=(*table.warnings, *warnings))

"""CSV with any separator, from its text in UTF-8."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from faqserve.errors import LimitError, TableError
from faqserve.tables import grid, limits
from faqserve.tables.table import Table
from faqserve_client.formats.spreadsheets import unguard

_SEPARATORS = "\t;,|"
_LARGE = 2**20
_GUARD = re.compile(rb"""="|'(?:\s*[=+@-]|[\t\r]|\s*\xef\xbc)""")
_BLANK = f' \r\n"{_SEPARATORS}'
_ARROW_BYTES_PER_COLUMN = 9_000
_SAMPLE_CHARACTERS = 2**24


def read_delimited(name: str, text: bytes, encoding: str) -> Table:
    """Read CSV text in UTF-8, with any separator. `encoding` is the file's own, for the account."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_TEXT_LENGTH))
    if b"\r" in text:
        text = text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n")
        # Where it does not end the lines, a lone carriage return is part of a quoted text.
        if text.count(b"\r") > text.count(b"\n"):
            text = text.replace(b"\r", b"\n")
    if declared := re.match(rb'"?sep=([\t -!#-~])"?[,;\t]*(?=\n)', text, re.IGNORECASE):
        separator, text = declared[1].decode(), text[declared.end() :]
    else:
        separator = _guess_separator(name, text)
    format = {"format": "tsv" if separator == "\t" else "csv", "encoding": encoding, "separator": separator}
    if len(text) > _LARGE and (table := _read_regular(name, text, format)) is not None:
        return table
    try:
        return grid.table_from_rows(name, _rows(name, text, separator), format)
    except TableError:
        # Tab-separated files are often written with no quoting, so that a quote is just a character.
        if separator != "\t" or b'"' not in text:
            raise
    return grid.table_from_rows(name, _rows(name, text, separator, quoted=False), format)


def _lines(name: str, text: bytes) -> Iterator[str]:
    stream = io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")
    blank = 0
    while line := stream.readline(limits.MAX_LINE_LENGTH + 1):
        if len(line) > limits.MAX_LINE_LENGTH:
            limits.check_limit(name, len(line), limits.MAX_LINE_LENGTH, "characters in a line")
        if not line.lstrip(_BLANK) and (blank := blank + 1) > limits.MAX_BLANK_LINES:
            limits.check_limit(name, blank, limits.MAX_BLANK_LINES, "blank lines")
        yield line


def _guess_separator(name: str, text: bytes) -> str:
    """The separator that splits most of the first lines into the same number of cells."""
    sample, size = [], 0
    for line in islice(filter(str.strip, _lines(name, text)), grid.HEAD_ROWS):
        sample.append(line[:_SAMPLE_CHARACTERS])
        if (size := size + len(line)) > _SAMPLE_CHARACTERS:
            break

    def agreement(separator: str) -> tuple[int, int]:
        try:
            widths = Counter(map(len, csv.reader(sample, delimiter=separator, skipinitialspace=True)))
        except csv.Error:
            return 0, 0
        return max(((rows, width) for width, rows in widths.items() if width > 1), default=(0, 0))

    best = max(_SEPARATORS, key=agreement)
    return best if agreement(best)[0] else ","


def _is_padded(text: bytes, separator: str) -> bool:
    """Whether a space follows each separator, as in a file typed by hand."""
    start, mark = text[: 2**20], separator.encode()
    header = start.partition(b"\n")[0]
    every = 0 < header.count(mark) == header.count(mark + b" ")
    return separator != " " and (every or mark + b' "' in start)


def _has_guards(text: bytes) -> bool:
    return (b"'" in text or b'"' in text) and bool(_GUARD.search(text))


def _plain(cell: str) -> str:
    """A cell without what kept it from being a formula or a number: '=1 and ="007"."""
    forced = re.fullmatch(r'="([^"]*)"', cell) if cell.startswith("=") else None
    return forced[1] if forced else unguard(cell)


def _rows(name: str, text: bytes, separator: str, quoted: bool = True) -> Iterator[grid.Row]:
    ended = False

    def lines() -> Iterator[str]:
        nonlocal ended
        for line in _lines(name, text):
            if len(line) > limits.MAX_COLUMNS:
                separators = line.count(separator)
                limits.check_limit(name, separators, 4 * limits.MAX_COLUMNS, "separators in a line")
            yield line
        ended = True

    reader = csv.reader(
        lines(),
        delimiter=separator,
        skipinitialspace=_is_padded(text, separator),
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    guarded = _has_guards(text)
    line = 1
    try:
        for cells in reader:
            if ended:
                raise TableError(name, line, cause="a quote opens here and never closes")
            yield line, [_plain(cell) for cell in cells] if guarded else cells
            line = reader.line_num + 1
    except csv.Error:
        cause = f"a cell has more than {limits.MAX_TEXT_LENGTH:,} characters, which is the limit"
        raise LimitError(f"{name}, line {line}: {cause}") from None


def _read_regular(name: str, text: bytes, format: Mapping[str, str]) -> Table | None:
    """Arrow's much quicker reading of a file with one full row on each line, or None for any other."""
    separator = format["separator"]
    if b"\r" in text or _has_guards(text) or _is_padded(text, separator) or text.count(b'"') % 2:
        return None
    head = grid.first_rows(row for row in _rows(name, text, separator) if not grid.is_blank(row[1]))
    if not head:
        return None
    header_line, header = head[grid.find_header(head)]
    count = text.count(b"\n") + (not text.endswith(b"\n")) - header_line
    if len(header) * _ARROW_BYTES_PER_COLUMN > 10 * max(len(text), 2**20):
        return None
    limits.check_shape(name, count, len(header))
    names = [str(position) for position in range(len(header))]
    try:
        parsed = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(
                column_names=names, skip_rows=header_line, block_size=2**27, use_threads=False
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    if parsed.num_rows != count:
        return None
    arrays = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in parsed]
    lines = np.arange(count, dtype=np.int64) + header_line + 1
    return grid.without_headings(grid.build_table(name, header, arrays, lines, format), head)

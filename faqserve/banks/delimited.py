"""Text files: their encoding, and CSV with any separator."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from faqserve.banks import limits
from faqserve.banks.grid import (
    HEAD_ROWS,
    Row,
    build_table,
    find_header,
    is_blank,
    table_from_rows,
    warnings_above,
    without_repeated_headers,
)
from faqserve.banks.sources import Upload
from faqserve.banks.spelling import unguard
from faqserve.banks.table import Table
from faqserve.errors import LimitError, TableError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SEPARATORS = "\t;,|"
_LARGE = 2**20
_GUARDS = ('="', "'=", "'+", "'-", "'@")


def decode(upload: Upload) -> tuple[str, str]:
    """The file's text, and its encoding."""
    content = upload.content
    encoding = next((name for mark, name in _MARKS if content.startswith(mark)), "utf-8")
    if encoding == "utf-8" and content[:200].count(0) > len(content[:200]) / 3:
        encoding = "utf-16-be" if content[0] == 0 else "utf-16-le"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        # Earlier characters of several bytes show that the file is UTF-8, and damaged here.
        if encoding != "utf-8" or not content[: error.start].isascii():
            line = content.count(b"\n", 0, error.start) + 1
            raise TableError(upload.name, line, cause=f"a byte is not valid {encoding}") from None
        encoding = _guess_encoding(content[max(0, error.start - 1000) :][:100_000])
        text = content.decode(encoding, errors="replace")
    text = text.lstrip("\ufeff").rstrip("\x00\x1a")
    if "\x00" in text:
        line = text.count("\n", 0, text.index("\x00")) + 1
        cause = "it holds a NUL byte, so it is damaged, or not CSV, TSV, JSON Lines, Parquet or xlsx"
        raise TableError(upload.name, line, cause=cause)
    return text, encoding


def _guess_encoding(sample: bytes) -> str:
    # Accents that stand singly among ASCII letters are too few to detect, and nearly always Windows'.
    if not re.search(rb"[\x80-\xff]{3}", sample):
        return "cp1252" if not re.search(rb"[a-z][\x81\x87-\x90\x9d\x9f]", sample) else "mac_roman"
    import charset_normalizer

    best = charset_normalizer.from_bytes(sample).best()
    return best.encoding if best else "cp1252"


def read_delimited(name: str, text: str, encoding: str) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_TEXT_LENGTH))
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if declared := re.match(r'"?sep=([^\n"])"?[,;\t]*(?=\n)', text, re.IGNORECASE):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = _guess_separator(text)
    format = {"format": "tsv" if separator == "\t" else "csv", "encoding": encoding, "separator": separator}
    if len(text) > _LARGE and (table := _read_regular(name, text, format)) is not None:
        return table
    try:
        return table_from_rows(name, _rows(name, text, separator), format)
    except TableError:
        # Tab-separated files are often written with no quoting, so that a quote is just a character.
        if separator != "\t" or '"' not in text:
            raise
        return table_from_rows(name, _rows(name, text, separator, quoted=False), format)


def _lines(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = text.find("\n", start) + 1 or len(text)
        yield text[start:end]
        start = end


def _guess_separator(text: str) -> str:
    """The separator that splits most of the first lines into the same number of cells."""
    sample = list(islice((line for line in _lines(text) if line.strip()), HEAD_ROWS))

    def agreement(separator: str) -> tuple[int, int]:
        try:
            widths = Counter(map(len, csv.reader(sample, delimiter=separator, skipinitialspace=True)))
        except csv.Error:
            return 0, 0
        return max(((rows, width) for width, rows in widths.items() if width > 1), default=(0, 0))

    best = max(_SEPARATORS, key=agreement)
    return best if agreement(best)[0] else ","


def _is_padded(text: str, separator: str) -> bool:
    """Whether a space follows each separator, as in a file typed by hand."""
    header = next(_lines(text), "")
    every = 0 < header.count(separator) == header.count(f"{separator} ")
    return separator != " " and (every or f'{separator} "' in text[:_LARGE])


def _has_guards(text: str) -> bool:
    return ("'" in text or '"' in text) and any(guard in text for guard in _GUARDS)


def _rows(name: str, text: str, separator: str, quoted: bool = True) -> Iterator[Row]:
    ended = False

    def lines() -> Iterator[str]:
        nonlocal ended
        for line in _lines(text):
            if len(line) > limits.MAX_COLUMNS:
                limits.check_limit(
                    name, line.count(separator), 4 * limits.MAX_COLUMNS, "separators in a line"
                )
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
            yield line, [unguard(cell) for cell in cells] if guarded else cells
            line = reader.line_num + 1
    except csv.Error:
        cause = f"a cell has more than {limits.MAX_TEXT_LENGTH:,} characters, which is the limit"
        raise LimitError(f"{name}, line {line}: {cause}") from None


def _read_regular(name: str, text: str, format: Mapping[str, str]) -> Table | None:
    """Arrow's much quicker reading of a file with one full row on each line, or None for any other."""
    separator = format["separator"]
    if not separator.isascii() or _has_guards(text) or _is_padded(text, separator) or text.count('"') % 2:
        return None
    head = list(islice((row for row in _rows(name, text, separator) if not is_blank(row[1])), HEAD_ROWS))
    if not head:
        return None
    header_line, header = head[find_header(head)]
    count = text.count("\n") + (not text.endswith("\n")) - header_line
    limits.check_shape(name, count, len(header))
    names = [str(position) for position in range(len(header))]
    try:
        parsed = pyarrow.csv.read_csv(
            io.BytesIO(text.encode()),
            pyarrow.csv.ReadOptions(
                column_names=names, skip_rows=header_line, block_size=2**27, use_threads=False
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowException:
        return None
    if parsed.num_rows != count:
        return None
    arrays = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in parsed]
    lines = np.arange(count, dtype=np.int64) + header_line + 1
    table = build_table(name, header, arrays, lines, format)
    return without_repeated_headers(replace(table, warnings=warnings_above(name, head)))

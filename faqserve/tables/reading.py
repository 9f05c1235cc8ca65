"""The one table reader, for banks and analyses alike. Content decides the format, never the name."""

import re
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, TypeAlias

import pyarrow as pa

from faqserve.errors import InputError, TableError
from faqserve.tables import limits
from faqserve.tables.bookkeeping.rows import without_summary_rows
from faqserve.tables.delimited import read_delimited
from faqserve.tables.grid import without_notes
from faqserve.tables.records import looks_like_json, read_records
from faqserve.tables.sources import Source, Upload, load, unzip, zip_names
from faqserve.tables.table import NO_ROWS, Table
from faqserve.tables.text import NOT_A_TABLE, to_utf8
from faqserve_client.formats.spreadsheets import WARNING_COLUMN

if TYPE_CHECKING:
    import pandas as pd

TableSource: TypeAlias = "Source | Table | pd.DataFrame"

_OTHER_FILES = {
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    b"GIF89a": "a GIF image",
    b"%PDF-": "a PDF document",
    b"SQLite format 3": "an SQLite database",
    b"\x93NUMPY": "a NumPy array",
    b"ARROW1": "an Arrow file",
}


def read_table(source: TableSource, *, header_is_enough: bool = False, holds_scores: bool = True) -> Table:
    """Read CSV, TSV, JSON Lines, Parquet or xlsx, packed or not, or take a DataFrame.

    Summary rows and closing notes are left out, and `warnings` says so.
    """
    if isinstance(source, Table):
        return source
    table = without_summary_rows(_fair(_read(source)), holds_scores)
    # Arrow would keep what the parsing took, which a server needs back.
    pa.default_memory_pool().release_unused()
    if table.format["format"] in ("csv", "tsv", "xlsx"):
        table = without_notes(table)
    if not len(table) and not header_is_enough:
        raise table.error(NO_ROWS)
    return table


def _fair(table: Table) -> Table:
    if WARNING_COLUMN in table.columns and any(table.texts(WARNING_COLUMN)):
        raise table.error(
            "a session chose these questions, so the plain mean of their scores is biased. Quote its "
            "estimate, and to keep its scores as history, run it with --add-to-history"
        )
    return table


def _read(source: TableSource) -> Table:
    if isinstance(source, str | Upload) or hasattr(source, "__fspath__"):
        return _read_bytes(load(source))  # type: ignore[arg-type]
    import pandas as pd

    from faqserve.tables.columnar import read_frame

    if not isinstance(source, pd.DataFrame):
        raise InputError(f"a table must be a path or a DataFrame, not {type(source).__name__}")
    return read_frame(source)


def _read_bytes(upload: Upload, zipped: bool = False) -> Table:
    if upload.content.startswith(b"PAR1"):
        from faqserve.tables.columnar import read_parquet

        return read_parquet(upload)
    if upload.content.startswith(b"\xd0\xcf\x11\xe0"):
        raise TableError(upload.name, cause="this is an old or a locked workbook: save it as xlsx or CSV")
    if members := zip_names(upload):
        if "xl/workbook.xml" in members:
            from faqserve.tables.workbooks import read_workbook

            return read_workbook(upload)
        files = [m for m in members if not m.endswith("/") and not PurePosixPath(m).name.startswith(".")]
        if zipped or len(files) != 1:
            raise TableError(upload.name, cause="a zip file must be an xlsx workbook, or hold one table")
        return _read_bytes(Upload(upload.name, unzip(upload, limits.MAX_UNPACKED_BYTES)[files[0]]), True)
    for magic, kind in _OTHER_FILES.items():
        if upload.content.startswith(magic):
            raise TableError(upload.name, cause=f"this is {kind}, and {NOT_A_TABLE}")
    breaks = max(upload.content.count(b"\n"), upload.content.count(b"\r") // 2)
    limits.check_limit(upload.name, breaks, limits.MAX_ROWS, "lines")
    text, encoding = to_utf8(upload)
    if text.startswith(b"```"):
        # Copied from a chat or a page. The fences' lines stay, so that line numbers hold.
        text = re.sub(rb"\A```[^\r\n]*", b"", text).rstrip().removesuffix(b"```")
    reader = read_records if looks_like_json(text) else read_delimited
    return reader(upload.name, text, encoding)

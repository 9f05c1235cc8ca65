"""What the readers refuse. Each limit lies well above the largest published histories."""

from faqserve.errors import LimitError

MAX_FILE_BYTES = 2**30
MAX_UNPACKED_BYTES = 2**30
MAX_WORKBOOK_BYTES = 2**28
"""Unpacked. A sheet is read whole, at several times its size in memory."""
MAX_JSON_BYTES = 2**29
MAX_CELLS = 200_000_000
MAX_WORKBOOK_CELLS = 30_000_000
MAX_OBJECTS = 30_000_000
"""Values that each become a Python object: those in JSON, and Parquet's lists, records and dates."""
MAX_COLUMNS = 250_000
MAX_PARQUET_COLUMNS = 100_000
MAX_ROWS = 40_000_000
MAX_NAMES = 2_000_000
"""Distinct texts in a column of models, questions or other labels."""
MAX_BLANK_LINES = 5_000_000
MAX_LINE_LENGTH = 2**26
MAX_JSON_DEPTH = 64
MAX_TEXT_LENGTH = 4_000_000
"""Characters in one cell: room for a long-context prompt."""
MAX_NAME_LENGTH = 1_000
"""Characters in a question id, a model's name or a column's name."""


def check_limit(source: str, amount: int, limit: int, what: str) -> None:
    """Raise `LimitError` if the amount is past the limit. `what` says what is counted."""
    if amount > limit:
        raise LimitError(f"{source}: more than {limit:,} {what}, which is the limit")


def check_shape(source: str, rows: int, columns: int) -> None:
    """Raise `LimitError` if a table has too many rows, columns or cells."""
    check_limit(source, columns, MAX_COLUMNS, "columns")
    check_limit(source, rows, MAX_ROWS, "rows")
    check_limit(source, rows * columns, MAX_CELLS, "cells (rows times columns)")

"""What the readers refuse. Each limit lies well above the largest published histories."""

from faqserve.errors import LimitError

MAX_FILE_BYTES = 2**30
MAX_UNPACKED_BYTES = 2**30
MAX_WORKBOOK_BYTES = 2**28
"""Unpacked. A sheet is read whole, at several times its size in memory."""
MAX_CELLS = 200_000_000
MAX_WORKBOOK_CELLS = 30_000_000
MAX_COLUMNS = 250_000
MAX_JSON_DEPTH = 64
MAX_TEXT_LENGTH = 4_000_000
"""Characters in one cell: room for a long-context prompt."""
MAX_NAME_LENGTH = 1_000
"""Characters in a question id, a model's name or a column's name."""


def check_limit(source: str, amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise LimitError(f"{source}: more than {limit:,} {what}, which is the limit")


def check_shape(source: str, rows: int, columns: int) -> None:
    check_limit(source, columns, MAX_COLUMNS, "columns")
    check_limit(source, rows * columns, MAX_CELLS, "cells (rows times columns)")

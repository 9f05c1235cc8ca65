"""JSON Lines, or one JSON array, of flat records."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from faqserve.errors import TableError
from faqserve.tables import limits
from faqserve.tables.grid import build_table, text_array
from faqserve.tables.spelling import as_json
from faqserve.tables.strict_json import check_depth, check_json_size, distinct_keys, json_error
from faqserve.tables.table import Table
from faqserve_client.formats.cells import as_text

_BETWEEN_RECORDS = re.compile(r"(?:[\s,\x1e\ufeff]+|(?:#|//)[^\n]*)*+")


def looks_like_json(text: bytes) -> bool:
    """Whether the text starts as JSON Lines or a JSON array of objects does."""
    return bool(re.match(rb'(?:[\s\x1e]+|(?:#|//)[^\n]*\n)*+(\[\s*)?\{\s*["\'}]', text))


def _records(name: str, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object with its first line. Objects may span lines, and may stand in one array."""
    decoder = json.JSONDecoder(object_pairs_hook=distinct_keys)

    def skip(position: int) -> int:
        match = _BETWEEN_RECORDS.match(text, position)
        return match.end() if match else position

    position, end = skip(0), len(text.rstrip())
    if text.startswith("[", position):
        if not text.endswith("]", 0, end):
            raise TableError(name, cause="the JSON array never closes: is the file cut short?")
        position, end = skip(position + 1), end - 1
    line, counted = 1, 0
    while position < end:
        line, counted = line + text.count("\n", counted, position), position
        try:
            record, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            raise json_error(name, getattr(error, "lineno", line), error) from None
        if not isinstance(record, dict):
            raise TableError(name, line, cause="each record must be a JSON object")
        yield line, record
        position = skip(position)


def read_records(name: str, text: bytes, encoding: str) -> Table:
    """Read JSON objects in UTF-8 as a table, with a column for each key."""
    check_json_size(name, text, limits.MAX_JSON_BYTES)
    columns: dict[str, list[Any]] = {}
    lines: list[int] = []
    for line, record in _records(name, text.decode()):
        if record.keys() != columns.keys():
            cells = (len(lines) + 1) * len(columns.keys() | record.keys())
            limits.check_limit(name, cells, limits.MAX_OBJECTS, "cells in JSON (records times keys)")
            limits.check_shape(name, len(lines) + 1, len(columns.keys() | record.keys()))
            columns |= {field: [None] * len(lines) for field in record if field not in columns}
        for field, values in columns.items():
            values.append(record.get(field))
        lines.append(line)
    typed, arrays = {}, []
    for field, values in columns.items():
        arrays.append(text_array([as_text(value) for value in values]))
        # Arrow holds a column of texts already.
        if not all(value is None or type(value) is str for value in values):
            typed[field] = json_column(name, values)
        values.clear()
    format = {"format": "jsonl", "encoding": encoding}
    return build_table(name, list(columns), arrays, np.array(lines, dtype=np.int64), format, typed)


def json_column(source: str, values: list[Any]) -> list[Any]:
    """Turn a column's typed values into plain JSON, and refuse any that are nested too deeply."""
    check_depth(source, values)
    return [as_json(value) for value in values]

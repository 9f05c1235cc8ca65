"""JSON Lines, or one JSON array, of flat records."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from faqserve.errors import LimitError, TableError
from faqserve.tables import limits
from faqserve.tables.grid import build_table, text_array
from faqserve.tables.spelling import as_json
from faqserve.tables.table import Table
from faqserve_client.formats.cells import as_text

_BETWEEN_RECORDS = re.compile(r"(?:[\s,\x1e\ufeff]+|(?:#|//)[^\n]*)*+")


def looks_like_json(text: bytes) -> bool:
    return bool(re.match(rb'(?:[\s\x1e]+|(?:#|//)[^\n]*\n)*+(\[\s*)?\{\s*["\'}]', text))


def check_json_size(source: str, text: bytes, most_bytes: int) -> None:
    """Before parsing, since `[],` takes 3 bytes in a file and 64 in memory."""
    limits.check_limit(source, len(text), most_bytes, "bytes of JSON")
    values = sum(map(text.count, (b",", b"[", b"{", b":")))
    limits.check_limit(source, values, limits.MAX_OBJECTS, "keys and values in JSON")


def check_depth(source: str, value: Any) -> None:
    level = [value]
    for _ in range(limits.MAX_JSON_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list | tuple)]
        if not containers:
            return
        level = [item for held in containers for item in (held.values() if isinstance(held, dict) else held)]
    raise _too_deep(source)


def _too_deep(source: str) -> LimitError:
    return LimitError(f"{source}: values nest more than {limits.MAX_JSON_DEPTH} deep, which is the limit")


def _distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        seen: set[str] = set()
        for name, _ in pairs:
            if name in seen:
                raise ValueError(f"duplicate key {name!r}")
            seen.add(name)
    return record


def _records(name: str, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object with its first line. Objects may span lines, and may stand in one array."""
    decoder = json.JSONDecoder(object_pairs_hook=_distinct_keys)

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
        except json.JSONDecodeError as error:
            raise TableError(name, error.lineno, cause=f"this is not valid JSON: {error.msg}") from None
        except ValueError as error:
            raise TableError(name, line, cause=str(error)) from None
        except RecursionError:
            raise _too_deep(f"{name}, line {line}") from None
        if not isinstance(record, dict):
            raise TableError(name, line, cause="each record must be a JSON object")
        yield line, record
        position = skip(position)


def read_records(name: str, text: bytes, encoding: str) -> Table:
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
    check_depth(source, values)
    return [as_json(value) for value in values]

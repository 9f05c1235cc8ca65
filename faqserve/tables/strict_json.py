"""The rules for JSON that tables, logs, archives and the API's bodies share."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from faqserve.errors import InputError, LimitError, TableError
from faqserve.tables import limits
from faqserve.tables.sources import load


def distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook`. Without it, the parser keeps the last value of a repeated key."""
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"duplicate key {key!r}: no key may come more than once")
    return members


def count_values(text: bytes) -> int:
    """Count the values in JSON text without parsing it.

    At least as many as there are. Count before parsing: `[],` takes 3 bytes as text and 64 in memory.
    """
    return sum(map(text.count, (b",", b"[", b"{")))


def check_json_size(source: str, text: bytes, most_bytes: int) -> None:
    """Raise `LimitError` if JSON text has too many bytes, or too many keys and values."""
    limits.check_limit(source, len(text), most_bytes, "bytes of JSON")
    values = count_values(text) + text.count(b":")
    limits.check_limit(source, values, limits.MAX_OBJECTS, "keys and values in JSON")


def check_depth(source: str, value: Any) -> None:
    """Raise `LimitError` if a value is nested too deeply."""
    level = [value]
    for _ in range(limits.MAX_JSON_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list | tuple)]
        if not containers:
            return
        level = [item for held in containers for item in (held.values() if isinstance(held, dict) else held)]
    raise too_deep(source)


def too_deep(source: str, most: int = limits.MAX_JSON_DEPTH) -> LimitError:
    """Make the error for values that are nested too deeply."""
    return LimitError(f"{source}: values are nested more than {most} deep, which is the limit")


def json_error(source: str, line: int | None, error: ValueError | RecursionError) -> InputError:
    """What the parser raised, as an error that names the place."""
    if isinstance(error, RecursionError):
        return too_deep(source if line is None else f"{source}, line {line}")
    if isinstance(error, json.JSONDecodeError):
        cause = f"this is not valid JSON, or is cut short: {error.msg}"
        return TableError(source, line or error.lineno, cause=cause)
    cause = "this is not UTF-8 text" if isinstance(error, UnicodeError) else str(error)
    return TableError(source, line, cause=cause)


def parse_json(source: str, text: bytes, line: int | None = None) -> Any:
    """Parse JSON, with an error that names the place."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise json_error(source, line, error) from None


def read_json(path: Path) -> Any:
    """Read and parse a JSON file, which may be packed."""
    return parse_json(str(path), load(path).content)

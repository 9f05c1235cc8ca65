"""The fields inside a column of records, by dotted names such as `metric.acc`."""

from collections.abc import Iterator
from typing import Any

ABSENT = object()
"""What `field_at` gives for a path that leads nowhere. A field that is there may hold None."""


def field_at(value: Any, path: str) -> Any:
    """The field at a dotted path. A number picks from a list, and a key may itself hold dots."""
    if isinstance(value, list):
        value = {str(position): item for position, item in enumerate(value)}
    if not isinstance(value, dict):
        return ABSENT
    if path in value:
        return value[path]
    inner = (field_at(value[key], path[len(key) + 1 :]) for key in value if path.startswith(f"{key}."))
    return next((found for found in inner if found is not ABSENT), ABSENT)


def dotted_names(name: str, value: Any) -> Iterator[str]:
    """The names of all the fields in a record, at any depth, that are no records themselves."""
    for key, inner in value.items() if isinstance(value, dict) else ():
        yield from dotted_names(f"{name}.{key}", inner) if isinstance(inner, dict) else [f"{name}.{key}"]

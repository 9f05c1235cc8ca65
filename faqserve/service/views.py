"""What the answers of all use cases share."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, TypeVar

from faqserve_client.formats.spreadsheets import csv_lines

T = TypeVar("T")
View = dict[str, Any]
_FIRST_COLUMNS = ("index", "question", "group", "score", "baseline_score", "late")


@lru_cache(1024)
def timestamp(seconds: float | None) -> str | None:
    """Seconds since the epoch as ISO 8601 in UTC. None stays None."""
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def page(rows: Sequence[T], limit: int, view: Callable[[T], View], cursor: Callable[[T], object]) -> View:
    """A page of a list, from a query for one row more than `limit`."""
    following = str(cursor(rows[limit - 1])) if len(rows) > limit else None
    return {"items": [view(row) for row in rows[:limit]], "next": following}


def page_at(rows: Sequence[T], start: int, limit: int, view: Callable[[T], View]) -> View:
    """A page of a list that is at hand whole. Its cursor is a position."""
    end = start + limit
    following = str(end) if end < len(rows) else None
    return {"items": [view(row) for row in rows[start:end]], "next": following, "total": len(rows)}


def draws_csv(draws: Sequence[View]) -> bytes:
    """A session's draws without their sweeps, metrics and sums by group, which only JSON has room for."""
    columns = [
        name
        for name in dict.fromkeys([*_FIRST_COLUMNS, *(draws[0] if draws else ())])
        if name not in ("groups", "group_chances", "sweep", "metrics")
    ]
    rows = ([draw.get(name) for name in columns] for draw in draws)
    return "".join(csv_lines([columns, *rows])).encode()


def describe_errors(errors: Sequence[Mapping[str, Any]], *prefix: str) -> str:
    """Pydantic's findings as one message, which names each place and never repeats the input."""
    described = []
    for error in errors[:5]:
        place = ".".join(str(part) for part in (*prefix, *error["loc"]))
        described.append(f"{place}: {error['msg'].removeprefix('Value error, ')}")
    more = f"; and {len(errors) - 5} more" if len(errors) > 5 else ""
    return "; ".join(described) + more

"""Opening a result file, and taking values of the expected kinds from it."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from faqserve_client.formats.identity import storable

Load = Callable[[Path], Any]
"""Reads and parses a JSON file. It raises a `ValueError` that names the file if it cannot."""


class ResultsError(ValueError):
    """A harness's result file cannot be read. `source` names the file, and `cause` says why."""

    def __init__(self, source: object, cause: str):
        super().__init__(str(source), cause)
        self.source = str(source)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.source}: {self.cause}"


def load_json(path: Path) -> Any:
    """Read and parse a JSON file."""
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise ResultsError(path, f"cannot be opened: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise ResultsError(path, f"this is not valid JSON, or is cut short: {error}") from None


@contextmanager
def understanding(path: Path, harness: str) -> Iterator[None]:
    """Report a field that is missing, or is of another kind than the harness writes, as a `ResultsError`."""
    try:
        yield
    except KeyError as error:
        raise ResultsError(path, f"it lacks the field {error}, which {harness} writes") from None
    except (TypeError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        raise ResultsError(path, f"this is not as {harness} writes it: {error}") from None


def name(value: Any) -> str:
    """Check that an id or a name is text, and return it as a database can store it, without outer spaces."""
    if not isinstance(value, str) or not (text := storable(value).strip()):
        raise TypeError("an id or a name is empty, or is no text")
    return text


def number(value: Any) -> float:
    """Check that a score or a count is a finite number, and return it."""
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise TypeError(f"{value!r:.30} stands for a score or a count, and is not a finite number")
    return float(value)


def truth(value: Any) -> float:
    """Return 1 for true and 0 for false. The text "false" would pass for true, so all else is refused."""
    if value not in (True, False):
        raise TypeError("a verdict is neither true nor false")
    return float(value)


def total(*amounts: Any) -> float | None:
    """Add up the costs or the counts of tokens that are stated. None means that none is."""
    stated = [number(amount) for amount in amounts if amount is not None]
    return math.fsum(stated) if stated else None


def token_total(*counts: Any) -> int | None:
    """`total`, as a whole number."""
    return None if (found := total(*counts)) is None else round(found)


def earliest(*times: Any) -> str | None:
    """Return the earliest of some ISO 8601 times, in UTC. A time without a zone is taken to be in UTC."""
    found = []
    for time in filter(None, times):
        try:
            parsed = datetime.fromisoformat(time)
        except ValueError:
            continue
        found.append(parsed.replace(tzinfo=parsed.tzinfo or UTC).astimezone(UTC))
    return min(found).isoformat() if found else None


def agree(ours: float, theirs: float) -> bool:
    """Whether a figure is the one that the harness reported, but for rounding."""
    return math.isclose(ours, theirs, rel_tol=1e-6, abs_tol=1e-6)

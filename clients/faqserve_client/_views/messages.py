"""What commands print: results on standard output, and notes and warnings on standard error."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from faqserve_client._views.formatting import printable
from faqserve_client.formats.redaction import scrub


def print_json(value: Any) -> None:
    """Print a value as JSON on standard output."""
    print(json.dumps(value, indent=2, allow_nan=False))


def print_result(as_json: bool, value: Any, *lines: str) -> None:
    """Print the value as JSON if `as_json`, and else the lines for people."""
    if as_json:
        print_json(value)
    elif lines:
        print(*lines, sep="\n")


_subject = ContextVar("subject", default="")


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Begin each note and warning during the block with `subject`, such as a task's name."""
    token = _subject.set(f"{subject}: ")
    try:
        yield
    finally:
        _subject.reset(token)


def note(message: str) -> None:
    """Print a note on standard error, without API keys or control characters."""
    print(printable(scrub(f"{_subject.get()}{message}")), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    """Print a warning on standard error, without API keys or control characters."""
    print(printable(scrub(f"warning: {_subject.get()}{message}")), file=sys.stderr, flush=True)

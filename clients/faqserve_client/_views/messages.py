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
    print(json.dumps(value, indent=2, allow_nan=False))


def print_result(as_json: bool, value: Any, *lines: str) -> None:
    """The value for programs, or else the lines for people."""
    if as_json:
        print_json(value)
    elif lines:
        print(*lines, sep="\n")


_subject = ContextVar("subject", default="")


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Notes and warnings in the block name the task that they are about."""
    token = _subject.set(f"{subject}: ")
    try:
        yield
    finally:
        _subject.reset(token)


def note(message: str) -> None:
    print(printable(scrub(f"{_subject.get()}{message}")), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    print(printable(scrub(f"warning: {_subject.get()}{message}")), file=sys.stderr, flush=True)

"""What commands print: results on standard output, and notes and warnings on standard error."""

import json
import os
import shutil
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from faqserve_client._views.formatting import printable
from faqserve_client.formats.redaction import scrub


def print_json(value: Any) -> None:
    """Print a value as JSON on standard output."""
    screen.draw([])
    print(json.dumps(value, indent=2, allow_nan=False))


def print_result(as_json: bool, value: Any, *lines: str) -> None:
    """Print the value as JSON if `as_json`, and else the lines for people."""
    if as_json:
        print_json(value)
    elif lines:
        screen.draw([])
        print(*lines, sep="\n")


class _Screen:
    """Standard error. On a terminal, its last lines are a display that is drawn anew under each message."""

    def __init__(self) -> None:
        self._lines: Sequence[str] = ()
        self._lock = threading.Lock()

    @property
    def is_live(self) -> bool:
        """Whether standard error is a terminal that can redraw lines."""
        return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"

    def draw(self, lines: Sequence[str]) -> None:
        """Put these lines in the place of the display, if there can be one."""
        if self.is_live:
            room = shutil.get_terminal_size().columns - 1
            self._write("", [printable(line)[:room] for line in lines])

    def print(self, text: str) -> None:
        """Write a line that stays."""
        self._write(f"{text}\n", self._lines if self.is_live else ())

    def _write(self, text: str, lines: Sequence[str]) -> None:
        with self._lock:
            up = f"\x1b[{len(self._lines) - 1}A" * (len(self._lines) > 1)
            erased = f"\r{up}\x1b[J" if self._lines and self.is_live else ""
            self._lines = lines
            print(erased, text, "\n".join(lines), sep="", end="", file=sys.stderr, flush=True)


screen = _Screen()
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
    screen.print(printable(scrub(f"{_subject.get()}{message}")))


def status(message: str) -> None:
    """Say what is being done. On a terminal the next status replaces it, and a log keeps it as a note."""
    if screen.is_live:
        screen.draw([scrub(f"{_subject.get()}{message}")])
    else:
        note(message)


def warn(message: str) -> None:
    """Print a warning on standard error, without API keys or control characters."""
    screen.print(printable(scrub(f"warning: {_subject.get()}{message}")))

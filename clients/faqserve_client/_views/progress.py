"""The live line on standard error that shows how a run stands."""

import shutil
import sys
import time
from collections.abc import Callable
from typing import Any

from faqserve_client._views.formatting import printable

Progress = bool | Callable[[Any], None]
"""Whether to show the line on standard error, or a function that is given each result instead."""


class LiveLine:
    """A line that redraws itself on a terminal. A log gets a new one every few seconds."""

    def __init__(self, shown: bool, title: str) -> None:
        self._shown, self._terminal = shown, sys.stderr.isatty()
        self._shown_at = time.monotonic()
        if shown:
            print(printable(title), file=sys.stderr, flush=True)

    def update(self, text: str) -> None:
        """Show the text, unless the last one was shown only just now."""
        if self._shown and time.monotonic() - self._shown_at >= (0.1 if self._terminal else 10):
            self._shown_at, text = time.monotonic(), printable(text)
            self._write(text[: shutil.get_terminal_size().columns - 1] if self._terminal else f"{text}\n")

    def close(self, text: str) -> None:
        """Show the final text, and end the line."""
        if self._shown:
            self._write(f"{printable(text)}\n")

    def _write(self, text: str) -> None:
        print(f"\r\x1b[K{text}" if self._terminal else text, end="", file=sys.stderr, flush=True)

"""The live progress line."""

import math
import shutil
import sys
import time
from collections.abc import Callable

from faqserve_client.models import Result

Progress = bool | Callable[[Result], None]
"""Whether to show the line on standard error, or a function that is given each result instead."""

_ENDINGS = {
    "budget": "budget spent",
    "width": "width reached",
    "exhausted": "every question asked",
    "stopped": "stopped by hand",
}


def describe(result: Result) -> str:
    """One line: labels, estimate, interval and labels saved."""
    if result.estimate is None:
        parts = ["no labels yet"]
    else:
        kind = " anytime" if result.interval == "anytime" else ""
        # Rounded outwards, so that the printed interval contains the real one.
        low, high = math.floor(result.low * 1e4 + 1e-7) / 1e4, math.ceil(result.high * 1e4 - 1e-7) / 1e4
        parts = [
            f"{result.scored:,} labels",
            f"{result.estimate:.4f}, {result.level * 100:g}%{kind} interval [{low:.4f}, {high:.4f}]",
            f"{result.labels_saved:,} saved",
        ]
    if result.stop_reason == "decided":
        parts.append(f"{result.verdict} the threshold")
    elif result.stop_reason is not None:
        parts.append(_ENDINGS.get(result.stop_reason, result.stop_reason))
    elif result.labels_needed:
        parts.append(f"about {result.labels_needed:,} to go")
    return " | ".join(parts)


class ProgressLine:
    """Redraws itself on a terminal. A log gets a line every few seconds."""

    def __init__(self, progress: Progress, session_id: str) -> None:
        self._progress = progress
        self._terminal = sys.stderr.isatty()
        self._shown_at = time.monotonic()
        if progress is True:
            print(f"session {session_id}", file=sys.stderr, flush=True)

    def update(self, result: Result) -> None:
        if callable(self._progress):
            self._progress(result)
        elif self._progress and time.monotonic() - self._shown_at >= (0.1 if self._terminal else 10):
            self._shown_at = time.monotonic()
            if self._terminal:
                self._write(describe(result)[: shutil.get_terminal_size().columns - 1])
            else:
                self._write(f"{describe(result)}\n")

    def close(self, result: Result) -> None:
        if self._progress is True:
            self._write(f"{describe(result)}\n")

    def _write(self, text: str) -> None:
        print(f"\r\x1b[K{text}" if self._terminal else text, end="", file=sys.stderr, flush=True)

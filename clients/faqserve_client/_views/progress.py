"""The live display on standard error that shows how a run stands."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from faqserve_client._views.formatting import format_cost, printable
from faqserve_client._views.messages import screen, status

Progress = bool | Callable[[Any], None]
"""Whether to show the display on standard error, or a function that is given each result instead."""

_SECONDS_ON_A_TERMINAL, _SECONDS_IN_A_LOG = 0.1, 10
_result_follows = ContextVar("result_follows", default=False)


@contextmanager
def before_the_result() -> Iterator[None]:
    """During the block, a run that finishes leaves no last line, since the caller prints its result."""
    token = _result_follows.set(True)
    try:
        yield
    finally:
        _result_follows.reset(token)


class LiveDisplay:
    """A few lines that redraw themselves on a terminal. A log gets one plain line every few seconds."""

    def __init__(self, shown: bool, title: str) -> None:
        self._shown, self._title, self._shown_at = shown, title, time.monotonic()
        if shown:
            status(title)

    @property
    def is_due(self) -> bool:
        """Whether `update` would show anything now."""
        wait = _SECONDS_ON_A_TERMINAL if screen.is_live else _SECONDS_IN_A_LOG
        return self._shown and time.monotonic() - self._shown_at >= wait

    def update(self, *pieces: str) -> None:
        """Show these pieces of a line, unless the last were shown only just now."""
        if not self.is_due:
            return
        self._shown_at = time.monotonic()
        if screen.is_live:
            screen.draw([self._title, *_packed(" | ".join(pieces).split(" | "))])
        else:
            screen.print(printable(" | ".join(pieces)))

    def close(self, text: str = "", is_finished: bool = True) -> None:
        """End the display with this text, or with nothing if a finished run's result is about to follow."""
        if not self._shown:
            return
        screen.draw([])
        if text and not (is_finished and _result_follows.get()):
            screen.print(printable(f"{self._title}: {text}" if screen.is_live else text))


def _packed(pieces: Sequence[str]) -> list[str]:
    """Join the pieces into as few lines as fit the terminal."""
    lines, width = list[str](), shutil.get_terminal_size().columns
    for piece in pieces:
        if lines and len(lines[-1]) + len(piece) + 3 < width:
            lines[-1] += f" | {piece}"
        else:
            lines.append(piece)
    return lines


class Outlook:
    """Says what is in flight, and what the rest of a run will take at its pace so far."""

    def __init__(self, scored: int) -> None:
        """`scored` are the scores that the run had when this process took it up."""
        self._began, self._first = time.monotonic(), scored

    def pieces(self, in_flight: int, scored: int, left: float | None, cost: float | None = None) -> list[str]:
        """Return the display's words. `left` are the scores still needed, and `cost` that of `scored`."""
        pieces = [f"{in_flight:,} in flight"]
        if left and scored > self._first:
            seconds = left * (time.monotonic() - self._began) / (scored - self._first)
            money = f" and {format_cost(cost * left / scored)}" if cost else ""
            pieces.append(f"about {_duration(seconds)}{money} left")
        return pieces


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"

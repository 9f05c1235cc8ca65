"""How long computations report on themselves without knowing who listens."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called with the fraction done, from 0 to 1, and a few words on the current step."""


def silent(fraction: float, step: str) -> None:
    """The listener for callers who want no reports."""


def portion(progress: Progress, start: float, end: float) -> Progress:
    """A listener for one stage, whose 0 to 1 becomes `start` to `end` of the whole."""
    return lambda fraction, step: progress(start + (end - start) * fraction, step)

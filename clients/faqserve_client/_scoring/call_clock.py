"""Timing calls, to tell a stuck one from a slow one, and to size a study's rounds by what a load costs."""

import time
from statistics import median

from faqserve_client._scoring.batches import Batch

SHORTEST_LOAD_SECONDS = 5.0
"""Anything shorter is taken for noise, so that a seed gives the same race whenever nothing is loaded."""
LEAST_PATIENCE_SECONDS = 30.0
# A call that takes this many times as long as the others is no longer just a slow one.
_UNUSUAL = 4


class CallClock:
    """Times a run's calls, and the loading of its models."""

    def __init__(self) -> None:
        self._started: dict[Batch, float] = {}
        self._calls, self._seconds, self._longest = 0, 0.0, 0.0
        self._turns: list[tuple[float, float]] = []
        """For each turn to another model, the seconds that readying it took, and those of its first call."""
        self._readying: float | None = None

    @property
    def awaits_first_answer(self) -> bool:
        """Whether the very first call, which may be loading a model, has yet to show how long that takes."""
        return self._readying is not None and not self._turns

    def turned(self, seconds: float) -> None:
        """Note that readying another model took `seconds`. Its first call may still have to load it."""
        self._readying = seconds

    def started(self, batch: Batch) -> None:
        """Note that the batch's call has begun."""
        self._started[batch] = time.monotonic()

    def ended(self, batch: Batch) -> None:
        """Note that the batch's call has ended. Only one that gave a score is timed."""
        if (start := self._started.pop(batch, None)) is None or not any(batch.observations.values()):
            return
        seconds = time.monotonic() - start
        if self._readying is None:
            self._calls, self._seconds = self._calls + 1, self._seconds + seconds
            self._longest = max(self._longest, seconds)
        else:
            self._turns.append((self._readying, seconds))
            # The calls that began with this one have waited for the load too.
            self._readying, self._started = None, {}

    @property
    def patience(self) -> float | None:
        """The seconds without any answer after which the open calls count as stuck. None until known."""
        return max(LEAST_PATIENCE_SECONDS, _UNUSUAL * self._longest) if self._calls else None

    def load_calls(self, concurrency: int) -> float | None:
        """Return how many questions could be answered while a model loads, or None until known."""
        if not self._turns:
            return None
        usual = self._seconds / self._calls if self._calls else min(first for _, first in self._turns)
        load = median(
            readying + (first - usual if first > _UNUSUAL * usual else 0.0) for readying, first in self._turns
        )
        return round(concurrency * load / max(usual, 1e-6)) if load >= SHORTEST_LOAD_SECONDS else 0.0

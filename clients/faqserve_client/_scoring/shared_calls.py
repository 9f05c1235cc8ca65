"""Running several members' loops at once, so that they share the calls in flight. No I/O happens here."""

from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from faqserve_client._http.steps import Steps
from faqserve_client._scoring.batches import Batch
from faqserve_client._scoring.call_clock import CallClock
from faqserve_client._scoring.session_loop import SessionLoop, Work
from faqserve_client.errors import ClientError, ModelError, ScoringError


@dataclass
class _Running:
    steps: Steps[None]
    timeout: float | None = None
    """The seconds after which the loop wants to ask its session again."""


class SharedCalls:
    """Stands between the loops and the driver. It queues their batches, and starts them as there is room."""

    def __init__(self, clock: CallClock) -> None:
        self._clock = clock
        self._running: dict[SessionLoop, _Running] = {}
        self._queued: deque[tuple[Batch, SessionLoop]] = deque()
        self._open: dict[Batch, SessionLoop] = {}
        self._stuck: set[Batch] = set()
        self.failed: dict[SessionLoop, ScoringError | ModelError] = {}
        """The loops that have ended because their calls failed."""

    @property
    def is_stuck(self) -> bool:
        """Whether some call has taken so long that it counts as stuck."""
        return bool(self._stuck)

    @property
    def is_busy(self) -> bool:
        """Whether any loop has more to do than to wait for stuck calls."""
        waiting = {self._open[batch] for batch in self._stuck}
        return bool(self._queued or self._open.keys() - self._stuck or self._running.keys() - waiting)

    def has_room_for(self, loop: SessionLoop) -> bool:
        """Whether the loop could start a call now."""
        return len(self._open) + len(self._queued) < loop.scoring.calls_at_once() or not self.is_busy

    def join(self, loop: SessionLoop) -> Steps[None]:
        """Start the loop or, if it still waits for a stuck call, let it look for new questions."""
        if loop not in self._running:
            self._running[loop] = _Running(loop.steps())
            yield from self._resume(loop, None)
        else:
            yield from self._resume(loop, [])

    def work(self, patience: float | None) -> Steps[None]:
        """Start the batches that there is room for, and pass the next that end to their loops.

        If none ends within `patience` seconds, the open ones count as stuck.
        """
        starting = self._start()
        polling = {loop: one.timeout for loop, one in self._running.items() if one.timeout is not None}
        done = yield Work(starting, min(polling.values()) if polling else patience)
        ended: dict[SessionLoop, list[Batch]] = defaultdict(list)
        for batch in done:
            self._clock.ended(batch)
            self._stuck.discard(batch)
            if batch in self._open:
                ended[self._open.pop(batch)].append(batch)
        if not done and not polling:
            self._stuck = set(self._open)
        for loop in ended or polling:
            yield from self._resume(loop, ended.get(loop, []))

    def _start(self) -> list[Batch]:
        starting = []
        while self._queued:
            batch, loop = self._queued[0]
            most = 1 if self._clock.awaits_first_answer else loop._most_open()
            if len(self._open) >= most:
                break
            self._queued.popleft()
            self._open[batch], batch.scoring = loop, loop.scoring
            self._clock.started(batch)
            starting.append(batch)
        return starting

    def dismiss(self, cause: BaseException) -> Steps[None]:
        """Interrupt every loop, which then cancels its calls and tells the scores that it has."""
        for loop in list(self._running):
            with suppress(type(cause), ClientError):
                yield from self._resume(loop, None, cause)

    def _resume(self, loop: SessionLoop, value: Any, error: BaseException | None = None) -> Steps[None]:
        """Runs the loop until it waits for calls. Its requests go to the driver."""
        running = self._running[loop]
        try:
            step = running.steps.send(value) if error is None else running.steps.throw(error)
            while not isinstance(step, Work):
                try:
                    value = yield step
                except GeneratorExit:
                    raise
                except BaseException as raised:
                    step = running.steps.throw(raised)
                else:
                    step = running.steps.send(value)
        except BaseException as ending:
            self._drop(loop)
            if isinstance(ending, ScoringError | ModelError):
                self.failed[loop] = ending
            elif not isinstance(ending, StopIteration):
                raise
        else:
            running.timeout = step.timeout
            self._queued += ((batch, loop) for batch in step.batches)

    def _drop(self, loop: SessionLoop) -> None:
        del self._running[loop]
        self._queued = deque(entry for entry in self._queued if entry[1] is not loop)
        self._open = {batch: owner for batch, owner in self._open.items() if owner is not loop}
        self._stuck &= self._open.keys()
